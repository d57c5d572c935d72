package instanceset_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/revision"
)

// order grants old Instances of app:1, and fresh ones of the set's template.
func order(sequence int64, old, fresh, floor int32) func(*spec) {
	template := workloads.InstanceSpec{Components: []workloads.Component{component("server", "app:1")}}
	return func(s *spec) {
		s.Grant = &workloads.Grant{Sequence: sequence, ID: "id", MinAvailable: floor, Revisions: []workloads.GrantedRevision{
			{Name: "old", Replicas: old, Template: &runtime.RawExtension{Raw: revision.Canonical(template)}},
			{Name: "fresh", Replicas: fresh},
		}}
	}
}

func (f *fixture) waitGrant(sequence int64, want ...workloads.RevisionStatus) {
	f.t.Helper()
	f.eventually(func(c *assert.CollectT) {
		assert.Equal(c, &workloads.GrantStatus{Sequence: sequence, Revisions: want}, f.set(c).Status.Grant)
	})
}

func up(name string, n int32) workloads.RevisionStatus {
	return workloads.RevisionStatus{Name: name, Replicas: n, Ready: n, Available: n}
}

func TestGrantDrivesExactCountsInBothDirections(t *testing.T) {
	f := newFixture(t)
	f.start(9, image("app:2"), surgeOnly, func(s *spec) { s.UpdateStrategy.Paused = true }, order(1, 3, 0, 0))
	f.waitGrant(1, up("old", 3))
	stop := f.watchPods()

	f.edit(order(2, 1, 2, 2))
	f.settle(images{"app:1": 1, "app:2": 2})
	f.waitGrant(2, up("old", 1), up("fresh", 2))
	f.edit(order(3, 3, 0, 2))
	f.settle(images{"app:1": 3})
	assert.Equal(t, bounds{leastServing: 2, mostExisting: 3}, stop())
}

func TestFloorHoldsAScaleIn(t *testing.T) {
	f := newFixture(t)
	f.start(0, image("app:2"), order(1, 3, 0, 0))
	w, err := cluster.Client.Watch(t.Context(), &workloads.InstanceSetList{}, client.InNamespace(f.key.Namespace))
	require.NoError(t, err)
	defer w.Stop()

	f.edit(order(2, 0, 0, 2))
	f.waitGrant(2, up("old", 2))
	f.waitImages(images{"app:1": 2})
	for {
		set, ok := (<-w.ResultChan()).Object.(*workloads.InstanceSet)
		require.True(t, ok)
		if set.Status.Grant.Sequence == 2 {
			assert.Equal(t, []workloads.RevisionStatus{up("old", 2)}, set.Status.Grant.Revisions, "the first answer must include the takedown")
			break
		}
	}
}

func TestHeldNamesAreCountedThenDeleted(t *testing.T) {
	f := newFixture(t)
	f.start(0, image("app:2"), order(1, 2, 0, 2))
	all := f.instanceNames(t)
	f.edit(named(all[0]), order(2, 2, 0, 2), func(s *spec) { s.Grant.HoldNamed = true })
	f.waitGrant(2, workloads.RevisionStatus{Name: "old", Replicas: 2, Ready: 2, Available: 2, Named: 1})
	assert.Equal(t, all, f.instanceNames(t))

	f.edit(order(3, 1, 0, 2))
	f.waitGrant(3, up("old", 1))
	assert.Equal(t, all[1:], f.instanceNames(t))
}

func TestDetachedCopyFollowsItsOwnSpec(t *testing.T) {
	f := newFixture(t)
	f.start(2, image("app:2"), order(1, 0, 1, 0))
	change(f, "chat", &workloads.InstanceSet{}, func(s *workloads.InstanceSet) {
		s.Annotations = map[string]string{federation.DetachAnnotation: "true"}
		order(2, 0, 0, 0)(&s.Spec)
		image("app:3")(&s.Spec)
		partition("100%")(&s.Spec)
		s.Spec.Grant.Revisions = s.Spec.Grant.Revisions[1:]
	})
	f.settle(images{"app:2": 2})
	f.waitGrant(1, up(revision.Hash(&f.instances(t)[0].Spec), 2))

	change(f, "chat", &workloads.InstanceSet{}, func(s *workloads.InstanceSet) { s.Annotations = nil })
	f.waitGrant(2)
	f.waitImages(images{})
}

func TestGrantWithAnUnknownFieldIsNotFollowed(t *testing.T) {
	f := newFixture(t)
	f.start(0, image("app:2"), order(1, 1, 0, 0))
	before := f.podUIDs()
	f.edit(order(2, 1, 0, 0), func(s *spec) {
		s.Grant.Revisions[0].Template.Raw = []byte(`{"components":[{"name":"server","template":{"spec":{"fromTheFuture":1}}}]}`)
	})
	assert.Contains(t, f.waitCondition(workloads.ConditionStalled, "InvalidSpec"), "fromTheFuture")
	status := f.set(t).Status.Grant
	assert.EqualValues(t, 1, status.Sequence)
	assert.Equal(t, "InvalidSpec", status.StalledReason)
	assert.Equal(t, before, f.podUIDs())
}

func TestUnschedulableInstanceIsReportedAsStuck(t *testing.T) {
	f := newFixture(t)
	f.create(f.newSet(0, order(1, 0, 1, 0), func(s *spec) {
		s.Grant.StuckAfterSeconds, s.ProgressDeadlineSeconds = 4, new(int32(1))
		s.InstanceTemplate.Components[0].Template.Spec.NodeSelector = map[string]string{"pool": "absent"}
	}))
	f.eventually(func(c *assert.CollectT) {
		status := f.set(c).Status.Grant
		require.NotNil(c, status)
		assert.EqualValues(c, 1, status.StuckReplicas)
		assert.Contains(c, status.Trouble, "node")
		assert.Empty(c, status.StalledReason)
	})
}
