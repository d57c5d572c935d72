package instanceset_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestPartitionSurvivesDeletionAndScaling(t *testing.T) {
	f := newFixture(t)
	f.start(2, partition("50%"))
	f.edit(image("app:2"))
	f.settle(images{"app:1": 1, "app:2": 1})

	for _, victim := range []string{"app:1", "app:2"} {
		for _, in := range f.instances(t) {
			if in.Spec.Components[0].Template.Spec.Containers[0].Image == victim {
				require.NoError(t, cluster.Client.Delete(t.Context(), &in))
			}
		}
		f.eventually(func(c *assert.CollectT) { assert.Len(c, f.instances(c), 2) })
		f.settle(images{"app:1": 1, "app:2": 1})
	}
	f.edit(replicas(4))
	f.settle(images{"app:1": 2, "app:2": 2})
	assert.EqualValues(t, 2, f.set(t).Status.ExpectedUpdatedReplicas)
}

func TestRaisingThePartitionRollsBack(t *testing.T) {
	f := newFixture(t)
	f.start(3, inPlace, partition("1"))
	f.edit(image("app:2"))
	f.settle(images{"app:1": 1, "app:2": 2})
	f.edit(partition("100%"))
	f.settle(images{"app:1": 3})
}
