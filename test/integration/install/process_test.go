package install_test

import (
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fedset/fedset/config"
	"github.com/fedset/fedset/internal/names"
	"github.com/fedset/fedset/test/sandbox"
)

// process is a running hub or agent, under the RBAC that we ship.
type process struct{ *sandbox.Process }

func start(t *testing.T, c *sandbox.Cluster, command string, args ...string) process {
	t.Helper()
	args = append(args, "--log-format=json", "--health-probe-bind-address=127.0.0.1:0")
	p, err := c.StartController(t.Context(), command+"-"+rand.Text(), command, args...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, p.Stop()) })
	return process{p}
}

func (p process) logs(t require.TestingT) string {
	logs, err := p.Logs()
	require.NoError(t, err)
	return logs
}

type logEntry struct{ Level, Msg, Name, Addr string }

// entries requires every line of the log to be JSON.
func (p process) entries(t require.TestingT) []logEntry {
	var entries []logEntry
	for line := range strings.Lines(p.logs(t)) {
		var entry logEntry
		require.NoError(t, json.Unmarshal([]byte(line), &entry), line)
		entries = append(entries, entry)
	}
	return entries
}

func (p process) requireProbesPass(t *testing.T) {
	t.Helper()
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		var address string
		for _, entry := range p.entries(collect) {
			if entry.Name == "health probe" {
				address = entry.Addr
			}
		}
		require.NotEmpty(collect, address, p.logs(collect))
		for _, path := range []string{"/healthz", "/readyz"} {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+path, nil)
			require.NoError(collect, err)
			response, err := http.DefaultClient.Do(request)
			require.NoError(collect, err)
			body, err := io.ReadAll(response.Body)
			require.NoError(collect, err)
			require.NoError(collect, response.Body.Close())
			require.Equal(collect, http.StatusOK, response.StatusCode, string(body))
		}
	}, patience, tick)
}

func (p process) requireCleanStop(t *testing.T) {
	t.Helper()
	require.NoError(t, p.Stop())
	assert.Contains(t, p.entries(t), logEntry{Level: "INFO", Msg: "Stopped"})
	assert.NotContains(t, p.logs(t), "is forbidden", "the RBAC that we ship is enough")
}

func TestLeadershipIsHandedOver(t *testing.T) {
	forgetMembers(t)
	require.NoError(t, join(t, bare, "elected"))
	for _, tc := range []struct {
		command, name string
		cluster       *sandbox.Cluster
	}{{"hub", config.HubName, hub}, {"agent", config.AgentName, bare}} {
		t.Run(tc.command, func(t *testing.T) {
			leader := func(collect require.TestingT) string {
				var lease coordinationv1.Lease
				err := tc.cluster.Client.Get(t.Context(), client.ObjectKey{Namespace: names.SystemNamespace, Name: tc.name}, &lease)
				require.NoError(collect, client.IgnoreNotFound(err))
				return ptr.Deref(lease.Spec.HolderIdentity, "")
			}
			leaderOtherThan := func(old string) string {
				require.EventuallyWithT(t, func(collect *assert.CollectT) {
					assert.NotContains(collect, []string{"", old}, leader(collect))
				}, patience, tick)
				return leader(t)
			}

			previous := leader(t)
			first := start(t, tc.cluster, tc.command)
			firstID := leaderOtherThan(previous)
			first.requireProbesPass(t)
			standby := start(t, tc.cluster, tc.command)
			standby.requireProbesPass(t)
			assert.Equal(t, firstID, leader(t))
			assert.NotContains(t, standby.logs(t), "Starting workers")

			first.requireCleanStop(t)
			assert.NotEqual(t, firstID, leader(t), "the Lease is released, not left to expire")
			leaderOtherThan(firstID)
			require.EventuallyWithT(t, func(collect *assert.CollectT) {
				assert.Contains(collect, standby.logs(collect), "Starting workers")
			}, patience, tick)
			standby.requireCleanStop(t)
			assert.Empty(t, leader(t))
		})
	}
}

func TestAgentIsReadyWhileTheHubIsDown(t *testing.T) {
	forgetMembers(t)
	require.NoError(t, join(t, bare, "patient"))
	require.NoError(t, hub.StopAPIServer())
	restart := sync.OnceFunc(func() { require.NoError(t, hub.StartAPIServer(t.Context())) })
	defer restart()

	agent := start(t, bare, "agent", "--leader-elect=false", "--heartbeat-interval=1s")
	agent.requireProbesPass(t)

	restart()
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		assert.NotNil(collect, renewTime(collect, "patient"))
	}, patience, tick)
	require.NoError(t, agent.Stop())
}
