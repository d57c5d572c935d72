package federation_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/test/story"
)

func TestOverrideRollsOnlyTheClustersThatItTouches(t *testing.T) {
	t.Parallel()
	const registry = `{selector: {matchLabels: {tier: cloud}}, imageRegistry: mirror.example}`
	s := running(t, `{}`, story.Split{"a": 1, "b": 1, "c": 1}, budget(1, 0))
	recording := s.Record("chat")

	s.Policy("chat", `{overrides: [`+registry+`, {names: [c], patch: {spec: {containers: [{name: server, args: [--fast]}]}}}]}`)
	s.RunsImages("chat", map[string]int{"a server:v1": 1, "b mirror.example/library/server:v1": 1, "c mirror.example/library/server:v1": 1})
	s.Ready("chat")
	pods := s.Pods(t, "chat")
	assert.Empty(t, pods["b"][0].Spec.Containers[0].Args)
	assert.Equal(t, []string{"--fast"}, pods["c"][0].Spec.Containers[0].Args)
	assert.Equal(t, story.Extremes{FewestAvailable: 2, MostRunning: 3, Created: 2, Deleted: 2}, recording.Extremes())

	before := s.Assignments(t, "chat")
	s.Policy("chat", `{overrides: [{names: [c], patch: {spec: {containers: [{name: sever, args: [--fast]}]}}}]}`)
	s.Condition("chat", workloads.ConditionStalled, "OverrideFailed", "cluster c", "spec.overrides[0].patch", `"sever"`)
	s.Scale("chat", 1)
	s.Condition("chat", workloads.ConditionStalled, "OverrideFailed")
	for i, a := range s.Assignments(t, "chat") {
		assert.Equal(t, before[i].Spec, a.Spec)
	}
	assert.Equal(t, 2, recording.Extremes().Deleted)
}
