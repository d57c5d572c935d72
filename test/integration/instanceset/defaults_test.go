package instanceset_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/revision"
)

func TestDefaultsApplyAndEveryPodExists(t *testing.T) {
	f := newFixture(t)
	set := f.newSet(0, func(s *spec) {
		s.Replicas = nil
		s.InstanceTemplate.Components = append(s.InstanceTemplate.Components, component("worker", "app:1"))
	})
	set.Labels = map[string]string{"team": "a"}
	f.create(set)
	f.settle(images{"app:1": 2})

	in, hash := f.instances(t)[0], revision.Hash(&set.Spec.InstanceTemplate)
	assert.Regexp(t, `^chat-[a-z0-9]{5}$`, in.Name)
	assert.Contains(t, in.Annotations, workloads.LifecycleTimestampAnnotation)
	assert.Equal(t, map[string]string{
		"team": "a", workloads.SetLabel: "chat", workloads.OwnerUIDLabel: string(set.UID), workloads.InstanceIDLabel: in.Name[5:],
		workloads.RevisionLabel: hash, workloads.LifecycleStateLabel: "Normal",
	}, in.Labels)

	status := f.set(t).Status
	assert.Equal(t, "chat-"+hash, status.CurrentRevision)
	selected, err := cluster.Kubectl("get", "pods", "-n", f.key.Namespace, "-l", status.LabelSelector, "-o", "name")
	require.NoError(t, err)
	assert.Equal(t, "pod/"+in.Name+"-server-0", strings.TrimSpace(selected))
	assert.Equal(t, 1, f.agentWrites(t, "", "instances"))
}

func TestInstancesDoNotInheritTheSetsFinalizer(t *testing.T) {
	f := newFixture(t)
	set := f.newSet(1)
	set.Finalizers = []string{"example.com/keep"}
	f.create(set)
	f.settle(images{"app:1": 1})
	assert.Empty(t, f.instances(t)[0].Finalizers)
	assert.Empty(t, f.pods(t)[0].Finalizers)
}

func TestLongDottedNameGivesValidHostnames(t *testing.T) {
	f := newFixture(t)
	f.key.Name = "chat.v1." + strings.Repeat("x", 55)
	f.start(1, func(s *spec) { s.InstanceTemplate.Components[0].ServiceName = "peers" })
	pod := f.pods(t)[0]
	assert.Equal(t, pod.Name, pod.Spec.Hostname)
}

func TestFederatedSetRunsOnlyOnceItsLabelIsGone(t *testing.T) {
	f := newFixture(t)
	federated := f.newSet(1)
	federated.Name, federated.Labels = "fleet", map[string]string{federation.PolicyLabel: "p"}
	f.create(federated)
	f.start(1) // The agent saw the other set before this one.
	assert.Len(t, f.instances(t), 1)

	change(f, "fleet", &workloads.InstanceSet{}, func(s *workloads.InstanceSet) { s.Labels = nil })
	f.waitImages(images{"app:1": 2})
}

func TestStatefulPatternStallsAndKeepsPods(t *testing.T) {
	f := newFixture(t)
	f.start(1)
	before := f.podUIDs()
	change(f, "chat", &workloads.InstanceSet{}, func(s *workloads.InstanceSet) {
		s.Annotations = map[string]string{workloads.PatternAnnotation: "Stateful"}
		image("app:2")(&s.Spec)
	})
	assert.Contains(t, f.waitCondition(workloads.ConditionStalled, "InvalidSpec"), "Stateful")
	assert.Equal(t, before, f.podUIDs())
}

func TestSettledSetIsQuiet(t *testing.T) {
	f := newFixture(t)
	f.start(3)
	f.edit(func(s *spec) { s.RevisionHistoryLimit = new(int32(5)) })
	f.waitReady()
	version := f.set(t).ResourceVersion
	other := &fixture{t: t, key: client.ObjectKey{Namespace: f.key.Namespace, Name: "other"}}
	other.start(0) // The agent has had a turn since.
	assert.Equal(t, version, f.set(t).ResourceVersion)
	assert.Equal(t, 3, f.agentWrites(t, "", "instances"))
	assert.Zero(t, f.agentWrites(t, "", "events"))
}
