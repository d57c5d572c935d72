package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDashboardStaysOnLoopback(t *testing.T) {
	for _, address := range []string{"127.0.0.1:8470", "127.0.0.1:0", "[::1]:8470"} {
		assert.NoError(t, (&Dashboard{Address: address}).Validate(), address)
	}
	for _, address := range []string{"", ":8470", "0.0.0.0:8470", "[::]:8470", "192.0.2.1:8470", "hub.example:8470", "127.0.0.1"} {
		assert.ErrorContains(t, (&Dashboard{Address: address}).Validate(), "loopback", address)
	}
}
