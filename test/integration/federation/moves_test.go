package federation_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/test/story"
)

func TestNewWeightsMoveReplicasWithNoneDown(t *testing.T) {
	t.Parallel()
	s := running(t, `{clusters: [{names: [a], weight: 10}, {}]}`, story.Split{"a": 10, "b": 1, "c": 1})
	recording := s.Record("chat")
	s.Policy("chat", `{clusters: [{names: [c], weight: 10}, {}]}`)
	s.Runs("chat", story.Split{"a": 1, "b": 1, "c": 10})
	s.Ready("chat")
	assert.Equal(t, story.Extremes{FewestAvailable: 12, MostRunning: 15, Created: 9, Deleted: 9}, recording.Extremes())
}

func TestManualRebalanceWaitsToBeAsked(t *testing.T) {
	t.Parallel()
	s := running(t, `{rebalance: Manual, clusters: [{names: [a]}]}`, story.Split{"a": 2})
	recording := s.Record("chat")
	inputs := s.Ready("chat").Status.Fleet.Inputs
	s.Policy("chat", `{rebalance: Manual, clusters: [{names: [a, b]}]}`)
	s.Status("chat", func(c *assert.CollectT, status *workloads.InstanceSetStatus) {
		assert.NotEqual(c, inputs, status.Fleet.Inputs, "the hub has not seen the new policy")
	})
	assert.Len(t, s.Ready("chat").Status.Clusters, 1)
	assert.Equal(t, untouched(2), recording.Extremes())

	s.Annotate("chat", federation.RebalanceAnnotation, "2026-01-01T00:00:00Z")
	s.Runs("chat", story.Split{"a": 1, "b": 1})
	assert.Equal(t, story.Extremes{FewestAvailable: 2, MostRunning: 3, Created: 1, Deleted: 1}, recording.Extremes())
}

func TestDrainMovesWhatItCanAndSaysWhatItCannot(t *testing.T) {
	s := story.New(t, fleet)
	launch(s, "chat", 2, `{clusters: [{names: [a, b]}]}`)
	launch(s, "pinned", 1, `{clusters: [{names: [a]}]}`)
	s.Ready("chat")
	s.Ready("pinned")
	chat, pinned := s.Record("chat"), s.Record("pinned")

	undo := drain(s, "a")
	s.Runs("chat", story.Split{"b": 2})
	s.Condition("pinned", workloads.ConditionStalled, "NoRoom", "the drain of a is blocked")
	undo()
	s.Runs("chat", story.Split{"a": 1, "b": 1})
	s.Ready("pinned")
	assert.Equal(t, story.Extremes{FewestAvailable: 2, MostRunning: 3, Created: 2, Deleted: 2}, chat.Extremes())
	assert.Equal(t, untouched(1), pinned.Extremes())
}
