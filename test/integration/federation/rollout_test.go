package federation_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/test/story"
)

func TestBrokenImageCostsTheBudgetStallsAndIsRepaired(t *testing.T) {
	t.Parallel()
	s := running(t, `{}`, story.Split{"a": 1, "b": 1, "c": 1}, budget(1, 0))
	recording := s.Record("chat")
	s.Patch(fleet.Hub, s.Ref("chat"), `{"spec":{"progressDeadlineSeconds":2}}`)
	s.SetImage("chat", "server:missing")
	s.Condition("chat", workloads.ConditionStalled, "ProgressDeadlineExceeded", "server:missing")
	assert.Equal(t, map[string]int{"server:v1": 2, "server:missing": 1}, s.Images(t, "chat"))

	s.SetImage("chat", "server:v2")
	s.Ready("chat")
	assert.Equal(t, map[string]int{"server:v2": 3}, s.Images(t, "chat"))
	assert.Equal(t, story.Extremes{FewestAvailable: 2, MostRunning: 3, Created: 4, Deleted: 4}, recording.Extremes())
}

func TestSurgeIsOneInstanceOfTheFleet(t *testing.T) {
	t.Parallel()
	s := running(t, `{}`, story.Split{"a": 1, "b": 1, "c": 1}, budget(0, 1))
	recording := s.Record("chat")
	s.SetImage("chat", "server:v2")
	s.Ready("chat")
	s.RunsImages("chat", map[string]int{"a server:v2": 1, "b server:v2": 1, "c server:v2": 1})
	assert.Equal(t, story.Extremes{FewestAvailable: 3, MostRunning: 4, Created: 3, Deleted: 3}, recording.Extremes())
}

func TestClusterThatGainsReplicasUnderAPartitionBuildsTheOldRevision(t *testing.T) {
	t.Parallel()
	s := running(t, `{clusters: [{names: [a]}]}`, story.Split{"a": 3}, budget(1, 0))
	recording := s.Record("chat")
	s.Patch(fleet.Hub, s.Ref("chat"), `{"spec":{"updateStrategy":{"partition":2}}}`)
	s.SetImage("chat", "server:v2")
	s.Ready("chat")
	assert.Equal(t, map[string]int{"server:v1": 2, "server:v2": 1}, s.Images(t, "chat"))

	s.Policy("chat", `{clusters: [{names: [b]}]}`)
	s.RunsImages("chat", map[string]int{"b server:v1": 2, "b server:v2": 1})
	s.Ready("chat")
	assert.Equal(t, 2, recording.Extremes().FewestAvailable)
}

func TestPauseHoldsTheUpdateButNotScaling(t *testing.T) {
	t.Parallel()
	s := running(t, `{clusters: [{names: [a]}]}`, story.Split{"a": 1}, budget(1, 0))
	s.Patch(fleet.Hub, s.Ref("chat"), `{"spec":{"updateStrategy":{"paused":true}}}`)
	s.SetImage("chat", "server:v2")
	s.Scale("chat", 2)
	s.Condition("chat", workloads.ConditionReconciling, "Paused")
	assert.Equal(t, map[string]int{"server:v1": 2}, s.Images(t, "chat"))

	s.Patch(fleet.Hub, s.Ref("chat"), `{"spec":{"updateStrategy":{"paused":false}}}`)
	s.Ready("chat")
	assert.Equal(t, map[string]int{"server:v2": 2}, s.Images(t, "chat"))
}
