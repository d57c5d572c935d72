package federation_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/test/story"
)

func TestSetWithoutTheLabelSaysSo(t *testing.T) {
	t.Parallel()
	s := story.New(t, fleet)
	set := s.Set("chat", 2)
	set.Labels = nil
	s.Create(set)
	assert.Empty(t, s.Condition("chat", workloads.ConditionStalled, "NoPolicyLabel", "fedset.io/policy").Finalizers)
	assert.Empty(t, s.Pods(t, "chat"))
}

func TestPolicyThatMatchesNoClusterSaysSo(t *testing.T) {
	t.Parallel()
	s := story.New(t, fleet)
	s.Policy("chat", `{clusters: [{names: [nowhere]}]}`)
	s.Create(s.Set("chat", 2))
	set := s.Condition("chat", workloads.ConditionStalled, "NoEligibleCluster", "a: matches no rule")
	assert.EqualValues(t, 2, set.Status.UnplacedReplicas)
}

func TestBadInputUnderARunningSetRemovesNothing(t *testing.T) {
	t.Parallel()
	s := running(t, `{}`, story.Split{"a": 1, "b": 1, "c": 1})
	recording := s.Record("chat")

	s.Kubectl("delete", "placementpolicy", "chat")
	assert.EqualValues(t, 3, s.Condition("chat", workloads.ConditionStalled, "PolicyNotFound").Status.AvailableReplicas)
	s.Policy("chat", `{clusters: [{names: [nowhere]}]}`)
	s.Condition("chat", workloads.ConditionStalled, "NoEligibleCluster")
	s.Policy("chat", `{clusters: [{selector: {matchExpressions: [{key: tier, operator: Sometimes}]}}]}`)
	s.Condition("chat", workloads.ConditionStalled, "InvalidPolicy", "spec.clusters[0].selector")
	s.Kubectl("label", "instanceset/chat", "fedset.io/policy-")
	s.Condition("chat", workloads.ConditionStalled, "NoPolicyLabel")

	s.Policy("chat", `{}`)
	s.Kubectl("label", "instanceset/chat", "fedset.io/policy=chat")
	s.Ready("chat")
	assert.Equal(t, story.Extremes{FewestAvailable: 3, MostRunning: 3}, recording.Extremes())
}

func TestMembersOwnSetIsAConflictAndIsNeverTouched(t *testing.T) {
	t.Parallel()
	s := story.New(t, fleet)
	own := s.Set("chat", 1)
	own.Labels = nil
	require.NoError(t, fleet.Member("b").Client.Create(t.Context(), own))
	s.Runs("chat", story.Split{"b": 1})
	before := s.UIDs("chat")

	s.Policy("chat", `{}`)
	s.Create(s.Set("chat", 6))
	s.Condition("chat", workloads.ConditionStalled, "Conflict", "in b", "fedset.io/adopt")
	s.Runs("chat", story.Split{"a": 2, "b": 1, "c": 2})

	s.Kubectl("delete", "instanceset/chat", "--timeout=3m")
	assert.Equal(t, before, s.UIDs("chat"))
}
