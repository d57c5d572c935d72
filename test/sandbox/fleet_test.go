package sandbox_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fedset/fedset/test/sandbox"
)

func TestFleetTakesALateMemberAndSurvivesFaults(t *testing.T) {
	fleet, err := sandbox.StartFleet(t.Context(), sandbox.FleetOptions{
		HubArgs:   []string{"--leader-elect=false", "--member-timeout=6s"},
		AgentArgs: []string{"--leader-elect=false", "--heartbeat-interval=1s"},
		Audit:     true,
	})
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			fleet.Keep()
			t.Log("logs are in", fleet.Dir)
		}
		assert.NoError(t, fleet.Stop())
	})
	member, err := fleet.AddMember(t.Context(), sandbox.MemberOptions{Name: "late", Labels: map[string]string{"tier": "edge"}})
	require.NoError(t, err)
	require.NoError(t, member.Join(t.Context()))

	member.Link.Cut()
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		ready, err := fleet.Hub.Kubectl("get", "memberclusters", "-l", "tier=edge", "-o", `jsonpath={..conditions[?(@.type=="Ready")].status}`)
		require.NoError(t, err)
		assert.Contains(t, []string{"False", "Unknown"}, ready)
	}, patience, 20*tick)
	require.NoError(t, fleet.HubProcess.Restart())
	require.NoError(t, member.Agent.Restart())
	member.Link.Heal()
	require.NoError(t, member.WaitReady(t.Context()))

	writes, err := fleet.Hub.Writes()
	require.NoError(t, err)
	assert.Positive(t, writes.Count(sandbox.WriteFilter{User: sandbox.HubUser}), "%s", writes)

	result, err := fleet.Fedset(t.Context(), "version", "--no-such-flag")
	require.NoError(t, err)
	assert.NotZero(t, result.ExitCode)
	assert.Contains(t, result.Stderr, "no-such-flag")
}
