package instanceset_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

func TestScaleOutNeverSurgesAndScaleInTakesTheWorst(t *testing.T) {
	f := newFixture(t)
	stop := f.watchPods()
	f.start(2, func(s *spec) { s.UpdateStrategy.MaxSurge = amount("1") })
	_, err := cluster.Kubectl("scale", "instanceset/chat", "-n", f.key.Namespace, "--replicas=4")
	require.NoError(t, err)
	f.settle(images{"app:1": 4})
	assert.Equal(t, 4, stop().mostExisting)
	assert.Equal(t, 4, f.agentWrites(t, "create", "instances"))

	all := f.instanceNames(t)
	f.editInstance(all[0], func(in *workloads.Instance) { in.Annotations[workloads.DeletionCostAnnotation] = "-5" })
	require.NoError(t, cluster.Kubelet.SetUnready(t.Context(), client.ObjectKey{Namespace: f.key.Namespace, Name: all[1] + "-server-0"}))
	f.eventually(func(c *assert.CollectT) { assert.EqualValues(c, 3, f.set(c).Status.ReadyReplicas) })
	f.edit(replicas(2))
	f.settle(images{"app:1": 2})
	assert.Equal(t, all[2:], f.instanceNames(t))
}

func TestScaleOutLimitHoldsBackCreation(t *testing.T) {
	f := newFixture(t)
	f.create(f.newSet(5, image("app:never-ready"), func(s *spec) { s.ScaleStrategy.MaxUnavailable = amount("2") }))
	f.waitCondition(workloads.ConditionReconciling, "Scaling")
	f.waitImages(images{"app:never-ready": 2})
	f.edit(image("app:1"))
	f.settle(images{"app:1": 5})
}

func TestReadyInstancesWaitForMinReadySeconds(t *testing.T) {
	f := newFixture(t)
	f.create(f.newSet(1, func(s *spec) { s.MinReadySeconds = 3600 }))
	f.eventually(func(c *assert.CollectT) { assert.EqualValues(c, 1, f.set(c).Status.ReadyReplicas) })
	assert.Zero(t, f.set(t).Status.AvailableReplicas)

	f.edit(func(s *spec) { s.MinReadySeconds = 5 })
	f.waitReady()
	since := meta.FindStatusCondition(f.instances(t)[0].Status.Conditions, workloads.ConditionInstanceReady).LastTransitionTime
	assert.GreaterOrEqual(t, time.Since(since.Time), 5*time.Second)
}

func TestSetGoesOnWhenInstancesVanishAtOnce(t *testing.T) {
	f := newFixture(t)
	w, err := cluster.Client.Watch(t.Context(), &workloads.InstanceList{}, client.InNamespace(f.key.Namespace))
	require.NoError(t, err)
	defer w.Stop()
	f.create(f.newSet(1))
	for deleted := map[string]bool{}; len(deleted) < 3; {
		in, ok := (<-w.ResultChan()).Object.(*workloads.Instance)
		require.True(t, ok)
		require.NoError(t, client.IgnoreNotFound(cluster.Client.Delete(t.Context(), in)))
		deleted[in.Name] = true
	}
	f.settle(images{"app:1": 1})
}

func TestQuotaShowsInTheConditionAndClears(t *testing.T) {
	for _, limited := range []corev1.ResourceName{corev1.ResourcePods, "count/instances.workloads.x-k8s.io"} {
		t.Run(string(limited), func(t *testing.T) {
			f := newFixture(t)
			quota := &corev1.ResourceQuota{
				ObjectMeta: metav1.ObjectMeta{Namespace: f.key.Namespace, Name: "small"},
				Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{limited: resource.MustParse("1")}},
			}
			f.create(quota)
			f.eventually(func(c *assert.CollectT) {
				require.NoError(c, cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(quota), quota))
				assert.NotEmpty(c, quota.Status.Used)
			})
			f.create(f.newSet(2))
			assert.Contains(t, f.waitCondition(workloads.ConditionFailedScale, ""), "exceeded quota")

			require.NoError(t, cluster.Client.Delete(t.Context(), quota))
			f.settle(images{"app:1": 2})
			assert.Nil(t, meta.FindStatusCondition(f.set(t).Status.Conditions, workloads.ConditionFailedScale))
		})
	}
}
