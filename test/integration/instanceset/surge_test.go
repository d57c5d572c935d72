package instanceset_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

func surgeOnly(s *spec) {
	s.UpdateStrategy.MaxSurge, s.UpdateStrategy.MaxUnavailable = amount("1"), amount("0")
}

func TestSurgeKeepsAllReplicasAvailable(t *testing.T) {
	for _, strategy := range []workloads.UpdateStrategyType{workloads.UpdateRecreate, workloads.UpdateInPlaceIfPossible} {
		t.Run(string(strategy), func(t *testing.T) {
			f := newFixture(t)
			f.start(3, surgeOnly, func(s *spec) { s.UpdateStrategy.Type = strategy })
			stop := f.watchPods()
			f.edit(image("app:2"))
			f.settle(images{"app:2": 3})
			assert.Equal(t, bounds{leastServing: 3, mostExisting: 4}, stop())
		})
	}
}

func TestScaleCountLeavesOutTheSurge(t *testing.T) {
	f := newFixture(t)
	f.start(1, surgeOnly)
	f.edit(image("app:never-ready"))
	f.eventually(func(c *assert.CollectT) { assert.EqualValues(c, 2, f.set(c).Status.Replicas) })
	assert.EqualValues(t, 1, f.set(t).Status.ScaleReplicas)
}
