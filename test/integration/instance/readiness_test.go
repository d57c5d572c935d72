package instance_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

func TestAGangEntersAndLeavesServiceWhole(t *testing.T) {
	f := parallel(t)
	f.start()
	require.NoError(t, cluster.Kubelet.SetUnready(f.ctx, f.key(worker1)))
	f.waitPodsReady(false, leader, worker0, worker1)
	f.waitFor(workloads.ConditionAllPodsReady, metav1.ConditionFalse, "Starting")
	require.NoError(t, cluster.Kubelet.SetReady(f.ctx, f.key(worker1)))
	f.waitReady()
}

func TestPodsStandAloneUnderReadyPolicyNone(t *testing.T) {
	f := parallel(t)
	f.create(image("server:never-ready"), func(in *workloads.Instance) { in.Spec.ReadyPolicy = workloads.ReadyPolicyNone })
	f.waitPodsReady(true, leader)
	f.waitFor(workloads.ConditionInstanceReady, metav1.ConditionFalse, "Starting")
}

func TestAHoldKeepsPodsUnready(t *testing.T) {
	f := parallel(t)
	before := f.start()
	f.update(annotate(workloads.HoldUnreadyAnnotation, "true"))
	f.waitPodsReady(false, leader, worker0, worker1)
	f.waitFor(workloads.ConditionInstanceReady, metav1.ConditionFalse, "HeldUnready")
	f.update(annotate(workloads.HoldUnreadyAnnotation, "false"))
	assert.Equal(t, before, f.waitReady())
}

func TestAnInstanceWaitsForItsReadinessGates(t *testing.T) {
	f := parallel(t)
	const gate = "example.com/Warm"
	f.create(func(in *workloads.Instance) {
		in.Spec.ReadinessGates = []workloads.ReadinessGate{{ConditionType: gate}}
	})
	f.waitFor(workloads.ConditionInstanceReady, metav1.ConditionFalse, "ReadinessGateClosed")
	f.eventually(func(c *assert.CollectT) {
		in := f.instance(c)
		meta.SetStatusCondition(&in.Status.Conditions, metav1.Condition{Type: gate, Status: metav1.ConditionTrue, Reason: "Warm"})
		assert.NoError(c, cluster.Client.Status().Update(f.ctx, in))
	})
	f.waitReady()
	f.waitFor(gate, metav1.ConditionTrue, "Warm")
}
