package instanceset_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

func TestRecreateStaysWithinMaxUnavailable(t *testing.T) {
	f := newFixture(t)
	f.start(5, func(s *spec) { s.UpdateStrategy.Type, s.UpdateStrategy.MaxUnavailable = "ReCreate", amount("2") })
	stop := f.watchPods()
	f.edit(image("app:2"))
	f.settle(images{"app:2": 5})
	b := stop()
	assert.GreaterOrEqual(t, b.leastServing, 3)
	assert.Equal(t, 5, b.mostExisting, "a replacement must wait until the old Pod is gone")
	f.waitEvents(5, "is recreated")
}

func TestGoodTemplateRepairsABadOne(t *testing.T) {
	f := newFixture(t)
	f.start(3)
	stop := f.watchPods()
	f.edit(image("app:missing"))
	f.waitImages(images{"app:1": 2, "app:missing": 1})
	f.eventually(func(c *assert.CollectT) {
		assert.Contains(c, meta.FindStatusCondition(f.set(c).Status.Conditions, workloads.ConditionReady).Message, "app:missing")
	})
	f.edit(image("app:3"))
	f.settle(images{"app:3": 3})
	assert.Equal(t, bounds{leastServing: 2, mostExisting: 3}, stop())
}

func TestRefusedTemplateStallsAndLosesNothing(t *testing.T) {
	f := newFixture(t)
	f.start(2)
	before := f.podUIDs()
	f.edit(func(s *spec) { container(s).VolumeMounts = []corev1.VolumeMount{{Name: "absent", MountPath: "/data"}} })
	assert.Contains(t, f.waitCondition(workloads.ConditionStalled, "InvalidTemplate"), "volumeMounts")
	assert.Equal(t, before, f.podUIDs())

	f.edit(func(s *spec) { container(s).VolumeMounts = nil })
	f.waitReady()
	assert.Equal(t, before, f.podUIDs())
}

func TestNewSetWithARefusedTemplateStalls(t *testing.T) {
	f := newFixture(t)
	f.create(f.newSet(1, func(s *spec) { container(s).Name = "Not_A_Label" }))
	assert.Contains(t, f.waitCondition(workloads.ConditionStalled, "InvalidTemplate"), "containers[0].name")
}

func TestMissingPodGroupCRDStalls(t *testing.T) {
	f := newFixture(t)
	f.create(f.newSet(1, func(s *spec) {
		s.InstanceTemplate.PodGroupPolicy = &workloads.PodGroupPolicy{VolcanoScheduling: &workloads.VolcanoScheduling{}}
	}))
	assert.Contains(t, f.waitCondition(workloads.ConditionStalled, "PodGroupCRDMissing"), "podgroups.scheduling.volcano.sh")
}
