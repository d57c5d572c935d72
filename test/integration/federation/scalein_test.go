package federation_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/test/story"
)

func TestScaleInFallsOnTheNamedInstance(t *testing.T) {
	t.Parallel()
	// Unasked, the scale-in would take from b, the lower priority.
	s := running(t, `{clusters: [{names: [a], priority: 1, maxReplicas: 2}, {names: [b]}]}`, story.Split{"a": 2, "b": 1})
	recording := s.Record("chat")
	named := s.Pods(t, "chat")["a"][0]
	s.Patch(fleet.Hub, s.Ref("chat"), `{"spec":{"replicas":2,"scaleStrategy":{"instanceToDelete":[%q]}}}`, named.Labels[workloads.InstanceNameLabel])
	s.Ready("chat")
	s.Runs("chat", story.Split{"a": 1, "b": 1})
	assert.NotContains(t, s.UIDs("chat"), named.UID)
	assert.Equal(t, story.Extremes{FewestAvailable: 2, MostRunning: 3, Deleted: 1}, recording.Extremes())
}
