package federation_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/test/sandbox"
	"github.com/fedset/fedset/test/story"
)

func TestHubAndAgentKilledInAScaleOutDoubleAndLoseNothing(t *testing.T) {
	s := running(t, threeTwoOne, story.Split{"a": 3, "b": 2, "c": 1})
	recording := s.Record("chat")
	// The limit and the delay stretch the scale-out over several orders.
	for _, m := range fleet.Members() {
		m.Kubelet.SetStartDelay(time.Second)
		t.Cleanup(func() { m.Kubelet.SetStartDelay(0) })
	}
	s.Patch(fleet.Hub, s.Ref("chat"), `{"spec":{"replicas":36,"scaleStrategy":{"maxUnavailable":6}}}`)

	for _, started := range []int{7, 16} {
		s.Eventually(func(c *assert.CollectT) { assert.GreaterOrEqual(c, s.Images(c, "chat")["server:v1"], started) })
		require.NoError(t, fleet.HubProcess.Kill())
		require.NoError(t, fleet.Member("a").Agent.Kill())
		require.Less(t, len(s.UIDs("chat")), 36, "the scale-out was over before the kill")
		require.NoError(t, fleet.HubProcess.Start())
		require.NoError(t, fleet.Member("a").Agent.Start())
	}

	s.Ready("chat")
	s.Runs("chat", story.Split{"a": 18, "b": 12, "c": 6})
	assert.Equal(t, story.Extremes{FewestAvailable: 6, MostRunning: 36, Created: 30}, recording.Extremes())
	s.Kubectl("delete", "instanceset/chat", "--timeout=3m")
}

func TestAgentStartsAndHealsPodsWhileTheHubIsDown(t *testing.T) {
	s := running(t, `{clusters: [{names: [a]}]}`, story.Split{"a": 2})
	a := fleet.Member("a")
	s.Cut("a")
	require.NoError(t, a.Agent.Restart())

	lost := s.Pods(t, "chat")["a"][0]
	require.NoError(t, a.Client.Delete(t.Context(), &lost))
	s.Runs("chat", story.Split{"a": 2})
	assert.NotContains(t, s.UIDs("chat"), lost.UID)

	s.Status("chat", func(c *assert.CollectT, status *workloads.InstanceSetStatus) {
		assert.Equal(c, []int32{0, 2}, []int32{status.ReadyReplicas, status.UnknownReplicas}, "a silent member's replicas are unknown, not ready")
	})
	s.Heal("a")
	s.Ready("chat")
	s.Kubectl("delete", "instanceset/chat", "--timeout=3m")
}

func TestSettledFleetWritesOnlyLeasesEvenAcrossRestarts(t *testing.T) {
	s := running(t, threeTwoOne, story.Split{"a": 3, "b": 2, "c": 1})
	clusters := []*sandbox.Cluster{fleet.Hub}
	for _, m := range fleet.Members() {
		clusters = append(clusters, m.Cluster)
	}
	ours := func(c require.TestingT) (writes sandbox.Writes) {
		for _, cluster := range clusters {
			all, err := cluster.Writes()
			require.NoError(c, err)
			for _, user := range []string{sandbox.AdminUser, sandbox.KubeletUser, sandbox.SchedulerUser, sandbox.ControllerManagerUser} {
				all = all.Except(sandbox.WriteFilter{User: user})
			}
			writes = append(writes, all...)
		}
		return writes
	}
	leases := sandbox.WriteFilter{Resource: "leases"}
	// Heartbeats are the clock: each is about a second of one agent's life.
	heartbeats := func(n int) sandbox.Writes {
		start := ours(t).Count(leases)
		s.Eventually(func(c *assert.CollectT) { assert.GreaterOrEqual(c, ours(c).Count(leases), start+3*n) })
		return ours(t).Except(leases)
	}

	before := heartbeats(12)
	require.NoError(t, fleet.HubProcess.Restart())
	require.NoError(t, fleet.Member("b").Agent.Restart())
	assert.Equal(t, before.String(), heartbeats(15).String())
}
