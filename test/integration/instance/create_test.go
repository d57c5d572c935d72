package instance_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/test/sandbox"
)

func TestDefaultsApplyAndEveryPodExists(t *testing.T) {
	f := parallel(t)
	uids := f.start(func(in *workloads.Instance) { in.Spec.Components[1].Size = nil })
	assert.ElementsMatch(t, []string{leader, worker0}, slices.Collect(maps.Keys(uids)))
	assert.Equal(t, workloads.ComponentStatus{
		Name: "worker", Replicas: 1, ReadyReplicas: 1, AvailableReplicas: 1, ScheduledReplicas: 1, UpdatedReplicas: 1, UpdatedReadyReplicas: 1,
	}, f.instance(t).Status.ComponentStatuses[1])
}

func TestANewInstanceCostsFewWritesAndANewAgentNone(t *testing.T) {
	f := parallel(t)
	f.start()
	f.restartAgent()
	// Once the new agent has seen to a later change, it has been through the Instance as it was.
	f.update(annotate(workloads.HoldUnreadyAnnotation, "true"))
	f.waitFor(workloads.ConditionInstanceReady, metav1.ConditionFalse, "HeldUnready")

	f.eventually(func(c *assert.CollectT) {
		writes := f.agentWrites(c)
		assert.Equal(c, 3, writes.Count(sandbox.WriteFilter{Resource: "pods"}), writes)
		assert.Equal(c, 3+3, writes.Count(sandbox.WriteFilter{Resource: "pods/status"}), writes)
		assert.Len(c, writes.Except(sandbox.WriteFilter{Resource: "instances/status"}), 9, writes)
		// A slow machine adds a status for the start, and one for the counts after the hold.
		assert.LessOrEqual(c, writes.Count(sandbox.WriteFilter{Resource: "instances/status"}), 2+2, writes)
	})
}

func TestABareInstanceChangesSize(t *testing.T) {
	f := parallel(t)
	before := f.start(restartTogether)
	f.update(size(3))
	assert.Subset(t, f.waitReady(), before)

	f.update(size(1))
	f.waitReady()
	delete(before, worker1)
	f.eventually(func(c *assert.CollectT) { assert.Equal(c, before, f.uids(c)) })
}

func TestDeletingAnInstanceDeletesItsPods(t *testing.T) {
	f := parallel(t)
	f.start(restartTogether)
	require.NoError(t, cluster.Client.Delete(f.ctx, f.instance(t), client.PropagationPolicy(metav1.DeletePropagationForeground)))
	f.eventually(func(c *assert.CollectT) {
		assert.True(c, apierrors.IsNotFound(cluster.Client.Get(f.ctx, f.key("chat"), &workloads.Instance{})))
	})
	assert.Empty(t, f.pods(t))
	assert.Equal(t, 3, f.agentWrites(t).Count(sandbox.WriteFilter{Verb: "create", Resource: "pods"}))
}

func TestAForeignPodOfTheSameNameIsLeftAlone(t *testing.T) {
	f := parallel(t)
	foreign := &corev1.Pod{ObjectMeta: f.named(worker0), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "other:1"}}}}
	foreign.Labels = map[string]string{workloads.InstanceNameLabel: "chat"}
	require.NoError(t, cluster.Client.Create(f.ctx, foreign))
	f.create()
	assert.Contains(t, f.waitFor(workloads.ConditionFailedScale, metav1.ConditionTrue, "NameTaken").Message, worker0)
	pod := f.pod(t, worker0)
	assert.Equal(t, []any{foreign.UID, foreign.Labels, "other:1"}, []any{pod.UID, pod.Labels, imageOf(pod)})

	require.NoError(t, cluster.Client.Delete(f.ctx, foreign))
	f.waitReady()
}

func TestAPodThatLosesItsLabelIsFoundAgain(t *testing.T) {
	f := parallel(t)
	before := f.start()
	f.patchPod(worker0, fmt.Sprintf(`{"metadata":{"labels":{%q:null}}}`, workloads.InstanceNameLabel))
	f.eventually(func(c *assert.CollectT) { assert.Equal(c, before, f.uids(c)) })
}
