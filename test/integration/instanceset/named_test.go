package instanceset_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

func named(names ...string) func(*spec) {
	return func(s *spec) { s.ScaleStrategy.InstanceToDelete = names }
}

func TestNamedInstanceIsReplacedUnlessReplicasFellToo(t *testing.T) {
	f := newFixture(t)
	f.start(3)
	before := f.instanceNames(t)
	f.edit(named(before[1]), replicas(2))
	f.settle(images{"app:1": 2})
	assert.Equal(t, []string{before[0], before[2]}, f.instanceNames(t))

	f.editInstance(before[0], func(in *workloads.Instance) { in.Labels[workloads.SpecifiedDeleteLabel] = "true" })
	f.eventually(func(c *assert.CollectT) {
		now := f.instanceNames(c)
		assert.Len(c, now, 2)
		assert.NotContains(c, now, before[0])
		assert.Contains(c, now, before[2])
	})
}

func TestSurgeReplacesANamedInstanceFirst(t *testing.T) {
	f := newFixture(t)
	f.start(2, surgeOnly)
	victim, stop := f.instanceNames(t)[0], f.watchPods()
	f.edit(named(victim))
	f.settle(images{"app:1": 2})
	assert.NotContains(t, f.instanceNames(t), victim)
	assert.Equal(t, bounds{leastServing: 2, mostExisting: 3}, stop())
}
