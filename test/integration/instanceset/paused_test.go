package instanceset_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

func TestPauseStopsUpdatesButNotScaling(t *testing.T) {
	f := newFixture(t)
	f.start(2)
	f.edit(image("app:2"), replicas(3), func(s *spec) { s.UpdateStrategy.Paused = true })
	f.waitCondition(workloads.ConditionReconciling, "Paused")
	f.waitImages(images{"app:1": 3})
	assert.Nil(t, f.set(t).Status.LastProgressTime)

	f.edit(func(s *spec) { s.UpdateStrategy.Paused = false })
	f.settle(images{"app:2": 3})
}
