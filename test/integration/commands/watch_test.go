package commands_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fedset/fedset/cmd/operate"
	"github.com/fedset/fedset/internal/scheme"
	"github.com/fedset/fedset/test/story"
)

func TestWaitSurvivesABrokenConnection(t *testing.T) {
	t.Parallel()
	u := running(t, `{}`)
	u.does("rollout pause chat -n NS", "paused")
	u.SetImage("chat", "server:v2")

	var down atomic.Bool
	dialer := connrotation.NewDialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		if down.Load() {
			return nil, errors.New("the link is down")
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	})
	cfg := rest.CopyConfig(fleet.Hub.Config)
	cfg.Dial = dialer.DialContext
	c, err := client.NewWithWatch(cfg, client.Options{Scheme: scheme.New()})
	require.NoError(t, err)

	var cut, healed bool
	o := operate.Operator{Client: c, Progress: func(line string) {
		switch {
		case strings.HasPrefix(line, "Paused") && !cut:
			cut = true
			down.Store(true)
			dialer.CloseAll()
		case strings.Contains(line, "the link is down") && !healed:
			healed = true
			u.does("rollout resume chat -n NS", "resumed")
			down.Store(false)
		}
	}}
	ctx, cancel := context.WithTimeout(t.Context(), story.Patience)
	defer cancel()
	_, err = o.AwaitReady(ctx, client.ObjectKeyFromObject(u.Ref("chat")))
	require.NoError(t, err)
	assert.True(t, healed)
	u.serves(map[string]int{"server:v2": 2})
}
