package instanceset_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

func TestImageChangeKeepsPods(t *testing.T) {
	f := newFixture(t)
	f.start(3, inPlace, func(s *spec) {
		s.UpdateStrategy.InPlaceUpdateStrategy = &workloads.InPlaceUpdateStrategy{GracePeriodSeconds: 1}
	})
	before, stop := f.podUIDs(), f.watchPods()
	f.edit(image("app:2"))
	f.settle(images{"app:2": 3})
	assert.Equal(t, bounds{leastServing: 2, mostExisting: 3}, stop())
	assert.Equal(t, before, f.podUIDs())
	assert.Equal(t, "1", f.instances(t)[0].Annotations[workloads.GracePeriodAnnotation])
	f.waitEvents(3, "updated in place")
}

func TestLabelChangeTakesNoPodOutOfService(t *testing.T) {
	f := newFixture(t)
	f.start(2, inPlace)
	stop := f.watchPods()
	f.edit(func(s *spec) { s.InstanceTemplate.Components[0].Template.Labels = map[string]string{"tier": "gold"} })
	f.waitReady()
	assert.Equal(t, bounds{leastServing: 2, mostExisting: 2}, stop())
	for _, pod := range f.pods(t) {
		assert.Equal(t, "gold", pod.Labels["tier"])
	}
}

func addEnv(s *spec) { container(s).Env = []corev1.EnvVar{{Name: "A", Value: "b"}} }

func TestEventNamesTheFieldThatForcedARecreation(t *testing.T) {
	f := newFixture(t)
	f.start(1, inPlace)
	instances, pods := f.instanceNames(t), f.podUIDs()
	f.edit(addEnv)
	f.settle(images{"app:1": 1})
	assert.Equal(t, instances, f.instanceNames(t))
	assert.NotEqual(t, pods, f.podUIDs())
	f.waitEvents(1, "containers[main].env")

	f.edit(func(s *spec) { s.InstanceTemplate.Components[0].Size = new(int32(2)) })
	f.settle(images{"app:1": 2})
	assert.NotEqual(t, instances, f.instanceNames(t))
	f.waitEvents(1, "size")
}

func TestInPlaceOnlyStallsAndNamesTheField(t *testing.T) {
	f := newFixture(t)
	f.start(2, func(s *spec) {
		s.UpdateStrategy.Type, s.UpdateStrategy.MaxSurge = workloads.UpdateInPlaceOnly, amount("1")
	})
	before := f.podUIDs()
	f.edit(addEnv)
	assert.Contains(t, f.waitCondition(workloads.ConditionStalled, "InPlaceUpdateImpossible"), "containers[main].env")
	assert.Equal(t, before, f.podUIDs())
	assert.Len(t, f.instances(t), 2)
}
