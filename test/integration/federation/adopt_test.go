package federation_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/test/story"
)

func TestOrphanedSetIsAdoptedWhenAppliedAgain(t *testing.T) {
	t.Parallel()
	s := running(t, `{clusters: [{names: [a, b]}]}`, story.Split{"a": 1, "b": 1})
	recording := s.Record("chat")
	s.Annotate("chat", federation.DeletionPolicyAnnotation, "Orphan")
	s.Kubectl("delete", "instanceset/chat", "--timeout=3m")
	assert.Nil(t, s.Get(t, fleet.Member("a").Cluster, "chat").Spec.Grant)

	s.Create(s.Set("chat", 2))
	s.Ready("chat")
	assert.Equal(t, untouched(2), recording.Extremes())
	s.Kubectl("delete", "instanceset/chat", "--timeout=3m")
	assert.Empty(t, s.Pods(t, "chat"))
}

func TestMembersOwnSetIsAdoptedOnceAnnotated(t *testing.T) {
	t.Parallel()
	s := story.New(t, fleet)
	own := s.Set("chat", 2)
	own.Labels = nil
	require.NoError(t, fleet.Member("b").Client.Create(t.Context(), own))
	s.Runs("chat", story.Split{"b": 2})
	recording := s.Record("chat")
	launch(s, "chat", 2, `{clusters: [{names: [b]}]}`)
	s.Condition("chat", workloads.ConditionStalled, "Conflict")

	s.Patch(fleet.Member("b").Cluster, own, `{"metadata":{"annotations":{%q:"true"}}}`, federation.AdoptAnnotation)
	s.Ready("chat")
	s.Scale("chat", 3)
	s.Runs("chat", story.Split{"b": 3})
	assert.Equal(t, story.Extremes{FewestAvailable: 2, MostRunning: 3, Created: 1}, recording.Extremes())
}
