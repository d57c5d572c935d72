package pace

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAFewGoAtOnceAndNoneWaitsLong(t *testing.T) {
	f, now := NewFirstStatuses(), time.Unix(1000, 0)
	for range burst {
		assert.Zero(t, f.Wait(now, now))
	}
	assert.Equal(t, tryAgain, f.Wait(now, now))
	assert.Equal(t, time.Second, f.Wait(now.Add(time.Second-maxHold), now))
	assert.Zero(t, f.Wait(now.Add(-maxHold), now))
	assert.Zero(t, f.Wait(now, now.Add(time.Second)))
}
