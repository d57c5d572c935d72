package placement_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/fedset/fedset/test/sandbox"
	"github.com/fedset/fedset/test/story"
)

func TestOneMoreReplicaLowersNoCluster(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.Policy("chat", `{clusters: [{names: [a], weight: 170}, {names: [b], weight: 110}, {names: [c], weight: 60}]}`)
	s.Create(s.Set("chat", 5))
	s.placed("chat", story.Split{"a": 2, "b": 2, "c": 1}, 0)
	before := s.UIDs("chat")
	s.Scale("chat", 6)
	s.placed("chat", story.Split{"a": 3, "b": 2, "c": 1}, 0)
	assert.Subset(t, s.UIDs("chat"), before)
}

func TestClusterThatStopsMatchingInAScaleInEndsEmpty(t *testing.T) {
	s := newScene(t)
	s.Policy("chat", `{clusters: [{selector: {matchExpressions: [{key: retired, operator: DoesNotExist}]}}]}`)
	s.Create(s.Set("chat", 6))
	s.placed("chat", story.Split{"a": 2, "b": 2, "c": 2}, 0)
	recording := s.Record("chat")

	s.editCluster("c", `{"metadata":{"labels":{"retired":"true"}}}`, `{"metadata":{"labels":{"retired":null}}}`)
	s.Scale("chat", 3)
	s.Ready("chat")
	s.Eventually(func(c *assert.CollectT) {
		pods := s.Pods(c, "chat")
		assert.Empty(c, pods["c"])
		assert.ElementsMatch(c, []int{1, 2}, []int{len(pods["a"]), len(pods["b"])})
	})
	assert.GreaterOrEqual(t, recording.Extremes().FewestAvailable, 3)
}

func TestPolicyThatCannotBeMetPlacesWhatItCanAndSaysSo(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		policy string
		want   story.Split
		words  string
	}{
		"minimums above the total": {
			`{clusters: [{names: [a], minReplicas: 3, priority: 1}, {names: [b], minReplicas: 3}]}`,
			story.Split{"a": 3, "b": 1}, "minReplicas is not met in b: the minimums add up to 6 and the set has 4 replicas",
		},
		"impossible spread": {
			`{clusters: [{names: [a], maxReplicas: 1}, {names: [b]}], spread: [{topologyKey: tier, maxSkew: 1}]}`,
			story.Split{"a": 1, "b": 3}, "the spread over tier has a skew of 2, above maxSkew 1",
		},
		"missing topology label": {
			`{clusters: [{names: [a, b]}], spread: [{topologyKey: region, maxSkew: 1}]}`,
			story.Split{"a": 2, "b": 2}, "the spread label region is missing on a, b",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.Policy("chat", c.policy)
			s.Create(s.Set("chat", 4))
			s.placed("chat", c.want, 0, c.words)
		})
	}
}

func TestElasticClusterTakesReplicasBeforeItHasNodes(t *testing.T) {
	s := newScene(t)
	s.Policy("chat", `{clusters: [{names: [b]}]}`)
	s.Create(s.gpuSet("chat", 2, 8))
	s.placed("chat", story.Split{}, 2, "b: room for 0")

	s.editCluster("b", `{"spec":{"elastic":true}}`, `{"spec":{"elastic":null}}`)
	s.Eventually(func(c *assert.CollectT) {
		pods := s.Pods(c, "chat")["b"]
		assert.Len(c, pods, 2)
		for _, pod := range pods {
			assert.Equal(c, corev1.PodPending, pod.Status.Phase, "an autoscaler acts on Pending Pods")
		}
	})
	s.addNodes("b", 2, sandbox.Node{GPUs: 8})
	s.placed("chat", story.Split{"b": 2}, 0)
}

func TestClusterTakesOnlyItsAllowedNamespaces(t *testing.T) {
	allowed, other := newScene(t), newScene(t)
	allowed.editCluster("a", `{"spec":{"allowedNamespaces":["`+allowed.Namespace+`"]}}`, `{"spec":{"allowedNamespaces":null}}`)
	for _, s := range []scene{allowed, other} {
		s.Policy("chat", `{clusters: [{names: [a, b], maxReplicas: 1}]}`)
		s.Create(s.Set("chat", 2))
	}
	allowed.placed("chat", story.Split{"a": 1, "b": 1}, 0)
	other.placed("chat", story.Split{"b": 1}, 1, "a: namespace "+other.Namespace+" is not in its allowedNamespaces")
}

func TestClusterTaintsKeepOutAndDrainWhatDoesNotTolerateThem(t *testing.T) {
	s := newScene(t)
	taint := func(effect string) {
		s.editCluster("a", `{"spec":{"taints":[{"key":"repair","effect":"`+effect+`"}]}}`, `{"spec":{"taints":null}}`)
	}
	s.Policy("chat", `{clusters: [{names: [a, b], maxReplicas: 2}]}`)
	s.Create(s.Set("chat", 2))
	s.placed("chat", story.Split{"a": 1, "b": 1}, 0)

	taint("NoSchedule")
	s.Policy("tolerant", `{clusters: [{names: [a, b]}], tolerations: [{key: repair, operator: Exists}]}`)
	s.Create(s.Set("tolerant", 2))
	s.placed("tolerant", story.Split{"a": 1, "b": 1}, 0)
	s.Scale("chat", 4)
	s.placed("chat", story.Split{"a": 1, "b": 2}, 1, "a: taint repair:NoSchedule is not tolerated")

	recording, tolerant := s.Record("chat"), s.UIDs("tolerant")
	s.Scale("chat", 3)
	s.Policy("chat", `{clusters: [{names: [a, b]}]}`)
	taint("NoExecute")
	s.placed("chat", story.Split{"b": 3}, 0)
	assert.Equal(t, 3, recording.Extremes().FewestAvailable)
	assert.Equal(t, tolerant, s.UIDs("tolerant"))
}
