package instanceset_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

func (f *fixture) restartAgent() {
	f.t.Helper()
	require.NoError(f.t, stopAgent())
	require.NoError(f.t, startAgent())
}

func TestARolloutKeepsItsBoundsAcrossAgentRestarts(t *testing.T) {
	for name, tc := range map[string]struct {
		strategy func(*spec)
		want     bounds
		creates  int
	}{
		"recreate": {func(*spec) {}, bounds{leastServing: 2, mostExisting: 3}, 6},
		"surge":    {surgeOnly, bounds{leastServing: 3, mostExisting: 4}, 6},
		"in place": {inPlace, bounds{leastServing: 2, mostExisting: 3}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			f := alone(t)
			f.start(3, tc.strategy)
			stop := f.watchPods()

			// Without a kubelet the rollout cannot get past its first step.
			cluster.Kubelet.Pause()
			resume := sync.OnceFunc(cluster.Kubelet.Resume)
			defer resume()
			f.edit(image("app:2"))
			f.waitCondition(workloads.ConditionReconciling, "Updating")
			f.restartAgent()
			resume()

			f.eventually(func(c *assert.CollectT) {
				updated := 0
				for _, in := range f.instances(c) {
					if in.Spec.Components[0].Template.Spec.Containers[0].Image == "app:2" {
						updated++
					}
				}
				assert.GreaterOrEqual(c, updated, 2)
			})
			f.restartAgent()

			f.settle(images{"app:2": 3})
			assert.Equal(t, tc.want, stop())
			assert.Equal(t, tc.creates, f.agentWrites(t, "create", "instances"))
		})
	}
}
