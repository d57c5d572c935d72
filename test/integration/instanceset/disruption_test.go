package instanceset_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

func TestDrainTakesOneWholeInstanceAtATime(t *testing.T) {
	f := newFixture(t)
	f.start(3, func(s *spec) {
		s.InstanceTemplate.Components[0].Size = new(int32(2))
		s.DisruptionBudget = &workloads.DisruptionBudget{MaxUnavailable: *amount("1")}
	})
	var budget policyv1.PodDisruptionBudget
	f.eventually(func(c *assert.CollectT) {
		require.NoError(c, cluster.Client.Get(t.Context(), f.key, &budget))
		assert.EqualValues(c, 6, budget.Status.CurrentHealthy)
	})
	pods := f.pods(t)
	evict := func(i int) error {
		return cluster.Client.SubResource("eviction").Create(t.Context(), &pods[i], &policyv1.Eviction{})
	}
	// A finalizer keeps the first Pod's name taken, so that its Instance stays down.
	change(f, pods[0].Name, &corev1.Pod{}, func(pod *corev1.Pod) { pod.Finalizers = []string{"example.com/hold"} })
	require.NoError(t, evict(0))
	assert.True(t, apierrors.IsTooManyRequests(evict(2)), "a second Instance must be spared")
	f.eventually(func(c *assert.CollectT) { assert.NoError(c, evict(1), "a peer may follow") })
	assert.True(t, apierrors.IsTooManyRequests(evict(2)))

	change(f, pods[0].Name, &corev1.Pod{}, func(pod *corev1.Pod) { pod.Finalizers = nil })
	f.eventually(func(c *assert.CollectT) { assert.NoError(c, evict(2)) })

	f.edit(func(s *spec) { s.DisruptionBudget = nil })
	f.eventually(func(c *assert.CollectT) {
		assert.True(c, apierrors.IsNotFound(cluster.Client.Get(t.Context(), f.key, &budget)))
	})
}

func TestForeignBudgetIsLeftAlone(t *testing.T) {
	f := newFixture(t)
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: f.key.Namespace, Name: "chat"}}
	f.create(budget)
	f.create(f.newSet(1, func(s *spec) { s.DisruptionBudget = &workloads.DisruptionBudget{MaxUnavailable: *amount("1")} }))
	assert.Contains(t, f.waitCondition(workloads.ConditionStalled, "DisruptionBudgetFailed"), "not this set's")
	f.waitImages(images{"app:1": 1})
	require.NoError(t, cluster.Client.Get(t.Context(), f.key, budget))
	assert.EqualValues(t, 1, budget.Generation)
}
