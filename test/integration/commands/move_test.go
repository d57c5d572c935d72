package commands_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fedset/fedset/test/story"
)

func (u user) reopens(member string) {
	u.T.Cleanup(func() {
		result, err := fleet.Fedset(context.Background(), "uncordon", member)
		assert.NoError(u.T, err)
		assert.Zero(u.T, result.ExitCode, result.Stderr)
	})
}

func TestRebalanceMovesWhatAManualPolicyHolds(t *testing.T) {
	t.Parallel()
	u := running(t, `{rebalance: Manual, clusters: [{names: [a]}]}`)
	recording := u.Record("chat")
	u.Policy("chat", `{rebalance: Manual}`)
	u.does("rebalance chat -n NS --timeout 3m", "is ready")
	pods := u.Pods(t, "chat")
	assert.Equal(t, []int{1, 1}, []int{len(pods["a"]), len(pods["b"])})
	assert.Equal(t, 2, recording.Extremes().FewestAvailable)
	u.does("rebalance chat -n NS --wait=false", "asked to rebalance")
}

func TestCordonDrainUncordon(t *testing.T) {
	u := running(t, `{}`)
	u.reopens("a")
	u.does("cordon a", "^membercluster/a cordoned")
	u.does("cordon membercluster/a", "already cordoned")
	u.Scale("chat", 4)
	u.Runs("chat", story.Split{"a": 1, "b": 3})
	u.Policy("pinned", `{clusters: [{names: [a]}]}`)
	u.does("uncordon a", "a uncordoned")
	u.Create(u.Set("pinned", 1))
	u.Runs("pinned", story.Split{"a": 1})
	u.Runs("chat", story.Split{"a": 2, "b": 2})

	recording := u.Record("chat")
	u.does("drain a --wait=false", "being drained")
	u.timesOut("drain a", "pinned: blocked with 1 replica left")
	u.Runs("pinned", story.Split{"a": 1})
	u.Policy("pinned", `{}`)
	u.does("drain a --timeout 3m", "a drained")
	assert.Empty(t, u.Pods(t, "chat")["a"])
	assert.Empty(t, u.Pods(t, "pinned")["a"])
	assert.Equal(t, 4, recording.Extremes().FewestAvailable)

	u.does("uncordon a", "a uncordoned")
	u.does("uncordon a", "not cordoned")
	u.Runs("chat", story.Split{"a": 2, "b": 2})
}

func TestDrainOfASilentMemberSaysWhatMayStillRun(t *testing.T) {
	u := running(t, `{failover: {mode: Manual}}`)
	u.reopens("a")
	u.Cut("a")
	assert.Contains(t, u.does("drain a --timeout 3m", "is silent").Stderr, "chat: up to 1 replica may still run in a")
	pods := u.Pods(t, "chat")
	assert.Equal(t, []int{1, 2}, []int{len(pods["a"]), len(pods["b"])})
}
