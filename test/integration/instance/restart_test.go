package instance_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

func TestAnImageChangeIsNoCrashButALaterCrashRecreatesThatInstanceAlone(t *testing.T) {
	f := parallel(t)
	before := f.start(restartTogether)
	f.create(restartTogether, func(in *workloads.Instance) { in.Name = "other" })
	f.waitPodsReady(true, "other-leader-0")
	other := f.pod(t, "other-leader-0").UID
	f.update(image("server:2"))
	require.Equal(t, before, f.waitReady())

	require.NoError(t, cluster.Kubelet.CrashContainer(f.ctx, f.key(worker1), ""))
	f.waitReplaced(before, leader, worker0, worker1)
	assert.Equal(t, other, f.pod(t, "other-leader-0").UID)
}

func TestTheBackOffSurvivesAnAgentRestart(t *testing.T) {
	f := parallel(t)
	first := f.start(restartTogether)
	require.NoError(t, cluster.Kubelet.FailPod(f.ctx, f.key(leader)))
	second := f.waitReplaced(first, leader, worker0, worker1)

	require.NoError(t, cluster.Kubelet.CrashContainer(f.ctx, f.key(worker0), ""))
	crashed := f.waitFor(workloads.ConditionAllPodsReady, metav1.ConditionFalse, "RestartBackOff")
	assert.Contains(t, crashed.Message, worker0)
	f.restartAgent()
	f.waitReplaced(second, leader, worker0, worker1)
	assert.GreaterOrEqual(t, f.pod(t, leader).CreationTimestamp.Sub(crashed.LastTransitionTime.Time), 10*time.Second)
	assert.EqualValues(t, 2, f.instance(t).Status.Restart.Count)
}

func TestAPodLostWhileTheAgentIsDownRestartsTheGang(t *testing.T) {
	f := parallel(t)
	before := f.start(restartTogether)
	f.stopAgent()
	require.NoError(t, cluster.Client.Delete(f.ctx, f.pod(t, worker0), client.GracePeriodSeconds(0)))
	f.startAgent()
	f.waitReplaced(before, leader, worker0, worker1)
}

func TestWithoutARestartPolicyOnlyTheLostPodIsReplaced(t *testing.T) {
	f := parallel(t)
	uids := f.start()
	require.NoError(t, cluster.Kubelet.CrashContainer(f.ctx, f.key(leader), ""))
	require.NoError(t, cluster.Kubelet.FailPod(f.ctx, f.key(worker0)))
	uids = f.waitReplaced(uids, worker0)
	require.NoError(t, cluster.Client.Delete(f.ctx, f.pod(t, worker1)))
	f.waitReplaced(uids, worker1)
}

func TestASucceededPodIsReplaced(t *testing.T) {
	f := alone(t)
	before := f.start()
	cluster.Kubelet.Pause()
	succeeded := client.RawPatch(types.MergePatchType, []byte(`{"status":{"phase":"Succeeded"}}`))
	err := cluster.Client.Status().Patch(f.ctx, &corev1.Pod{ObjectMeta: f.named(leader)}, succeeded)
	cluster.Kubelet.Resume()
	require.NoError(t, err)
	f.waitReplaced(before, leader)
}
