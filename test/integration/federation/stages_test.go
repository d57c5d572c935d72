package federation_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/test/story"
)

func TestStagesCapSoakAwaitApprovalAndYieldToARollback(t *testing.T) {
	t.Parallel()
	const policy = `{clusters: [{names: [a, b]}], rollout: {stages: [
		{name: canary, names: [a], maxReplicas: 1, soakSeconds: %d}, {name: rest, approval: Manual}]}}`
	canary := map[string]int{"a server:v1": 1, "a server:v2": 1, "b server:v1": 2}
	s := running(t, fmt.Sprintf(policy, 3600), story.Split{"a": 2, "b": 2}, budget(2, 0))
	first := s.Ready("chat").Status.CurrentRevision
	recording := s.Record("chat")

	s.SetImage("chat", "server:v2")
	s.Condition("chat", workloads.ConditionReconciling, "Soaking", "canary")
	s.RunsImages("chat", canary)

	// An approval of another revision opens nothing.
	s.Annotate("chat", federation.ApprovedAnnotation, "rest="+first)
	s.Policy("chat", fmt.Sprintf(policy, 2))
	second := s.Condition("chat", workloads.ConditionReconciling, "AwaitingApproval", "rest").Status.UpdateRevision
	s.RunsImages("chat", canary)

	s.Annotate("chat", federation.ApprovedAnnotation, "rest="+second)
	assert.Equal(t, second, s.Ready("chat").Status.CurrentRevision)
	assert.Equal(t, map[string]int{"server:v2": 4}, s.Images(t, "chat"))
	assert.ElementsMatch(t, []string{first, second}, strings.Fields(s.Kubectl("get", "controllerrevisions", "-o", "jsonpath={.items[*].metadata.name}")))

	s.Policy("chat", fmt.Sprintf(policy, 3600))
	s.SetImage("chat", "server:v1")
	s.Ready("chat")
	assert.Equal(t, map[string]int{"server:v1": 4}, s.Images(t, "chat"))
	extremes := recording.Extremes()
	assert.GreaterOrEqual(t, extremes.FewestAvailable, 2)
	assert.Equal(t, []int{4, 8}, []int{extremes.MostRunning, extremes.Created})
}
