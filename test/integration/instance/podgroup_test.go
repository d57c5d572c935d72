package instance_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

func groupPolicy(policy *workloads.PodGroupPolicy) edit {
	return func(in *workloads.Instance) { in.Spec.PodGroupPolicy = policy }
}

// groupSpecs returns the JSON of the specs of the namespace's PodGroups.
func (f *fixture) groupSpecs(t require.TestingT, group string) string {
	out, err := cluster.Kubectl("get", "podgroups."+group, "-n", f.namespace, "-o", "jsonpath={.items[*].spec}")
	require.NoError(t, err)
	return out
}

// withoutCRD installs a CRD when asked to, and removes it at the end of the test.
func (f *fixture) withoutCRD(file string) (install func()) {
	f.Cleanup(func() {
		_, err := cluster.Kubectl("delete", "--ignore-not-found", "-f", file)
		assert.NoError(f, err)
	})
	return func() { require.NoError(f, cluster.InstallCRDs(f.ctx, file)) }
}

func TestACoschedulingGroupFollowsItsInstance(t *testing.T) {
	f := parallel(t)
	const group = "scheduling.x-k8s.io"
	install := f.withoutCRD("testdata/coscheduling.yaml")
	f.create(groupPolicy(&workloads.PodGroupPolicy{KubeScheduling: &workloads.KubeScheduling{}}))
	assert.Contains(t, f.waitFor(workloads.ConditionFailedScale, metav1.ConditionTrue, "PodGroupCRDMissing").Message, "podgroups."+group)
	assert.Empty(t, f.pods(t))

	install()
	uids := f.waitReady()
	assert.JSONEq(t, `{"minMember":3,"scheduleTimeoutSeconds":60}`, f.groupSpecs(t, group))
	assert.Equal(t, "chat", f.pod(t, leader).Labels["scheduling.x-k8s.io/pod-group"])

	f.update(args("--fast"))
	uids = f.waitReplaced(uids, leader, worker0, worker1)

	f.update(size(1))
	f.eventually(func(c *assert.CollectT) { assert.NotContains(c, f.uids(c), worker1) })
	assert.JSONEq(t, `{"minMember":2,"scheduleTimeoutSeconds":60}`, f.groupSpecs(t, group))

	f.update(groupPolicy(nil))
	f.waitReplaced(uids, leader, worker0)
	assert.Empty(t, f.groupSpecs(t, group))
}

func TestRunningPodsWaitForVolcanosCRD(t *testing.T) {
	f := parallel(t)
	const group = "scheduling.volcano.sh"
	install := f.withoutCRD("testdata/volcano.yaml")
	before := f.start()
	f.update(groupPolicy(&workloads.PodGroupPolicy{VolcanoScheduling: &workloads.VolcanoScheduling{Queue: "gpu", PriorityClassName: "high"}}))
	f.waitFor(workloads.ConditionFailedUpdate, metav1.ConditionTrue, "PodGroupCRDMissing")
	assert.Equal(t, before, f.uids(t))
	f.assertNoPodLeftService()

	install()
	f.eventually(func(c *assert.CollectT) {
		pod := f.pod(c, worker1)
		assert.Equal(c, []string{"volcano", "chat"}, []string{pod.Spec.SchedulerName, pod.Annotations["scheduling.k8s.io/group-name"]})
	})
	assert.JSONEq(t, `{"minMember":3,"queue":"gpu","priorityClassName":"high"}`, f.groupSpecs(t, group))

	f.update(groupPolicy(&workloads.PodGroupPolicy{VolcanoScheduling: &workloads.VolcanoScheduling{}}))
	f.eventually(func(c *assert.CollectT) {
		assert.JSONEq(c, `{"minMember":3,"queue":"default","priorityClassName":""}`, f.groupSpecs(c, group))
	})
}
