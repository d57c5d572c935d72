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

func TestCascadeOrphanLeavesTheCopiesEvenIfTheHubSeesItLate(t *testing.T) {
	s := running(t, `{clusters: [{names: [a]}]}`, story.Split{"a": 1})
	recording := s.Record("chat")
	for _, late := range []bool{false, true} {
		if late {
			require.NoError(t, fleet.HubProcess.Kill())
		}
		s.Kubectl("delete", "instanceset/chat", "--cascade=orphan", "--wait=false")
		if late {
			s.Eventually(func(c *assert.CollectT) {
				assert.Equal(c, []string{federation.Finalizer}, s.Get(c, fleet.Hub, "chat").Finalizers)
			})
			require.NoError(t, fleet.HubProcess.Start())
		}
		s.Eventually(func(c *assert.CollectT) { assert.Empty(c, s.Kubectl("get", "instancesets", "-o", "name")) })
		assert.Nil(t, s.Get(t, fleet.Member("a").Cluster, "chat").Spec.Grant)
		s.Create(s.Set("chat", 1))
		s.Ready("chat")
	}
	assert.Equal(t, untouched(1), recording.Extremes())

	s.Kubectl("delete", "instanceset/chat", "--timeout=3m")
	assert.Empty(t, s.Pods(t, "chat"))
}

func TestOrphanedCanaryIsAdoptedOnlyOnRequestAndStaysACanary(t *testing.T) {
	t.Parallel()
	s := running(t, `{clusters: [{names: [a]}]}`, story.Split{"a": 3}, budget(1, 0))
	s.Patch(fleet.Hub, s.Ref("chat"), `{"spec":{"updateStrategy":{"partition":2}}}`)
	s.SetImage("chat", "server:v2")
	s.Ready("chat")
	// In b the copy starts with both revisions.
	s.Policy("chat", `{clusters: [{names: [b]}]}`)
	canary := map[string]int{"b server:v1": 2, "b server:v2": 1}
	s.RunsImages("chat", canary)
	again := s.Set("chat", 3)
	again.Spec = s.Ready("chat").Spec

	recording := s.Record("chat")
	s.Annotate("chat", federation.DeletionPolicyAnnotation, "Orphan")
	s.Kubectl("delete", "instanceset/chat", "--timeout=3m")
	s.Create(again)
	behind := s.Condition("chat", workloads.ConditionStalled, "HubBehind", "another template")
	s.Annotate("chat", federation.ResumeAnnotation, behind.Status.Fleet.ResumeToken)
	s.Ready("chat")
	s.RunsImages("chat", canary)
	assert.Equal(t, untouched(3), recording.Extremes())
}
