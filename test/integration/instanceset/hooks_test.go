package instanceset_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

const markerLabel, markerFinalizer = "example.com/routed", "example.com/registered"

func twoMarkers() *workloads.LifecycleHook {
	return &workloads.LifecycleHook{
		LabelsHandler: map[string]string{markerLabel: "true"}, FinalizersHandler: []string{markerFinalizer}, MarkPodNotReady: true,
	}
}

func updateHook(s *spec) { s.Lifecycle = &workloads.Lifecycle{InPlaceUpdate: twoMarkers()} }

func deleteHook(s *spec) { s.Lifecycle = &workloads.Lifecycle{PreDelete: twoMarkers()} }

func removeMarkers(in *workloads.Instance) {
	delete(in.Labels, markerLabel)
	in.Finalizers = nil
}

// waitState waits until exactly one Instance is not Normal, and is in this state.
func (f *fixture) waitState(want workloads.LifecycleState) (name string) {
	f.t.Helper()
	f.eventually(func(c *assert.CollectT) {
		var states []string
		for _, in := range f.instances(c) {
			if state := in.Labels[workloads.LifecycleStateLabel]; state != "Normal" {
				name, states = in.Name, append(states, state)
			}
		}
		assert.Equal(c, []string{string(want)}, states)
	})
	return name
}

func (f *fixture) waitServing(want int) {
	f.t.Helper()
	f.eventually(func(c *assert.CollectT) {
		n := 0
		for _, pod := range f.pods(c) {
			if serving(&pod) {
				n++
			}
		}
		assert.Equal(c, want, n)
	})
}

func TestNextInstanceWaitsUntilEveryMarkerIsBack(t *testing.T) {
	f := newFixture(t)
	f.start(2, inPlace, updateHook)
	f.edit(image("app:2"))
	first := f.waitState(workloads.LifecyclePreparingUpdate)
	f.waitServing(1)
	f.waitImages(images{"app:1": 2})

	f.editInstance(first, removeMarkers)
	assert.Equal(t, first, f.waitState(workloads.LifecycleUpdated))
	f.editInstance(first, func(in *workloads.Instance) { in.Labels[markerLabel] = "true" })
	f.edit(func(s *spec) { s.RevisionHistoryLimit = new(int32(9)) }) // Its status proves a later pass.
	assert.Contains(t, f.waitCondition(workloads.ConditionReconciling, "WaitingForHook"), "put back")
	assert.Equal(t, first, f.waitState(workloads.LifecycleUpdated))
	f.waitImages(images{"app:1": 1, "app:2": 1})

	f.editInstance(first, func(in *workloads.Instance) { in.Finalizers = []string{markerFinalizer} })
	assert.NotEqual(t, first, f.waitState(workloads.LifecyclePreparingUpdate))
}

func TestRevertEndsPreparingUpdate(t *testing.T) {
	f := newFixture(t)
	f.start(1, inPlace, updateHook)
	f.edit(image("app:2"))
	f.waitState(workloads.LifecyclePreparingUpdate)
	f.waitServing(0)
	f.edit(image("app:1"))
	f.settle(images{"app:1": 1})
	f.waitServing(1)
}

func TestPreDeleteHoldsAScaleIn(t *testing.T) {
	f := newFixture(t)
	f.start(2, deleteHook)
	before := f.podUIDs()
	f.edit(replicas(1))
	f.waitState(workloads.LifecyclePreparingDelete)
	f.waitServing(1)

	f.edit(replicas(2))
	f.waitReady()
	f.waitServing(2)
	assert.Equal(t, before, f.podUIDs())

	f.edit(replicas(1))
	f.editInstance(f.waitState(workloads.LifecyclePreparingDelete), removeMarkers)
	f.settle(images{"app:1": 1})
}

func TestPreDeleteHoldsUnreadyAnInstanceThatAUserDeleted(t *testing.T) {
	f := newFixture(t)
	f.start(1, deleteHook)
	pod := f.pods(t)[0]
	require.NoError(t, cluster.Client.Delete(t.Context(), &f.instances(t)[0]))
	f.waitState(workloads.LifecyclePreparingDelete)
	f.eventually(func(c *assert.CollectT) {
		require.NoError(c, cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(&pod), &pod))
		assert.False(c, serving(&pod))
		assert.Nil(c, pod.DeletionTimestamp)
	})
}

func TestDeletedSetWaitsOnlyForPreDeleteFinalizers(t *testing.T) {
	for _, propagation := range []metav1.DeletionPropagation{metav1.DeletePropagationForeground, metav1.DeletePropagationBackground} {
		t.Run(string(propagation), func(t *testing.T) {
			f := newFixture(t)
			f.start(1, deleteHook, func(s *spec) {
				s.Lifecycle.InPlaceUpdate = &workloads.LifecycleHook{FinalizersHandler: []string{"example.com/update"}}
			})
			require.NoError(t, cluster.Client.Delete(t.Context(), f.set(t), client.PropagationPolicy(propagation)))
			name := f.waitState(workloads.LifecyclePreparingDelete)
			f.eventually(func(c *assert.CollectT) { assert.Equal(c, []string{markerFinalizer}, f.instances(c)[0].Finalizers) })
			f.editInstance(name, removeMarkers)
			f.waitImages(images{})
			assert.Empty(t, f.instances(t))
		})
	}
}
