package instanceset_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/meta"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

func TestDeadlineStallsAndWorkGoesOn(t *testing.T) {
	f := newFixture(t)
	f.create(f.newSet(1, image("app:never-ready"), func(s *spec) { s.ProgressDeadlineSeconds = new(int32(1)) }))
	f.waitCondition(workloads.ConditionStalled, "ProgressDeadlineExceeded")
	assert.True(t, meta.IsStatusConditionFalse(f.set(t).Status.Conditions, workloads.ConditionReconciling))

	f.edit(image("app:1"))
	f.settle(images{"app:1": 1})
	assert.Nil(t, f.set(t).Status.LastProgressTime)
}
