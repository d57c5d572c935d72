package instanceset_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/names"
	"github.com/fedset/fedset/test/sandbox"
)

const patience, tick = 2 * time.Minute, 200 * time.Millisecond

type (
	spec   = workloads.InstanceSetSpec
	images = map[string]int
)

// fixture is one set, named chat, in a namespace of its own.
type fixture struct {
	t   *testing.T
	key types.NamespacedName
}

func newFixture(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	return alone(t)
}

// alone is for tests that disturb the agent or the whole cluster.
func alone(t *testing.T) *fixture {
	t.Helper()
	f := &fixture{t: t, key: types.NamespacedName{Namespace: "test-" + rand.String(8), Name: "chat"}}
	require.NoError(t, cluster.CreateNamespace(t.Context(), f.key.Namespace))
	return f
}

func component(name, image string) workloads.Component {
	return workloads.Component{Name: name, Template: corev1.PodTemplateSpec{
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: image}}},
	}}
}

func amount(text string) *intstr.IntOrString { return new(intstr.Parse(text)) }

func container(s *spec) *corev1.Container {
	return &s.InstanceTemplate.Components[0].Template.Spec.Containers[0]
}

// newSet has Instances of one Pod, with the image app:1.
func (f *fixture) newSet(replicas int32, edits ...func(*spec)) *workloads.InstanceSet {
	set := &workloads.InstanceSet{ObjectMeta: metav1.ObjectMeta{Namespace: f.key.Namespace, Name: f.key.Name}}
	set.Spec.Replicas = &replicas
	set.Spec.InstanceTemplate.Components = []workloads.Component{component("server", "app:1")}
	for _, edit := range edits {
		edit(&set.Spec)
	}
	return set
}

func (f *fixture) create(o client.Object) {
	f.t.Helper()
	require.NoError(f.t, cluster.Client.Create(f.t.Context(), o))
}

// start creates the set and waits until it is Ready.
func (f *fixture) start(replicas int32, edits ...func(*spec)) {
	f.t.Helper()
	f.create(f.newSet(replicas, edits...))
	f.waitReady()
}

func image(name string) func(*spec) { return func(s *spec) { container(s).Image = name } }

func replicas(n int32) func(*spec) { return func(s *spec) { s.Replicas = &n } }

func partition(text string) func(*spec) {
	return func(s *spec) { s.UpdateStrategy.Partition = amount(text) }
}

func inPlace(s *spec) { s.UpdateStrategy.Type = workloads.UpdateInPlaceIfPossible }

func (f *fixture) edit(edits ...func(*spec)) {
	f.t.Helper()
	change(f, f.key.Name, &workloads.InstanceSet{}, func(set *workloads.InstanceSet) {
		for _, edit := range edits {
			edit(&set.Spec)
		}
	})
}

func (f *fixture) editInstance(name string, edit func(*workloads.Instance)) {
	f.t.Helper()
	change(f, name, &workloads.Instance{}, edit)
}

func change[T client.Object](f *fixture, name string, empty T, edit func(T)) {
	f.t.Helper()
	backoff := retry.DefaultRetry
	backoff.Steps = 100
	require.NoError(f.t, retry.RetryOnConflict(backoff, func() error {
		o, ok := empty.DeepCopyObject().(T)
		require.True(f.t, ok)
		if err := cluster.Client.Get(f.t.Context(), client.ObjectKey{Namespace: f.key.Namespace, Name: name}, o); err != nil {
			return err
		}
		edit(o)
		return cluster.Client.Update(f.t.Context(), o)
	}))
}

func (f *fixture) eventually(check func(c *assert.CollectT)) {
	f.t.Helper()
	require.EventuallyWithT(f.t, check, patience, tick)
}

func (f *fixture) set(t require.TestingT) *workloads.InstanceSet {
	set := &workloads.InstanceSet{}
	require.NoError(t, cluster.Client.Get(f.t.Context(), f.key, set))
	return set
}

func (f *fixture) list(t require.TestingT, list client.ObjectList) {
	require.NoError(t, cluster.Client.List(f.t.Context(), list, client.InNamespace(f.key.Namespace)))
}

func (f *fixture) instances(t require.TestingT) []workloads.Instance {
	var list workloads.InstanceList
	f.list(t, &list)
	return list.Items
}

func (f *fixture) instanceNames(t require.TestingT) []string {
	var out []string
	for _, in := range f.instances(t) {
		out = append(out, in.Name)
	}
	return out
}

func (f *fixture) pods(t require.TestingT) []corev1.Pod {
	var list corev1.PodList
	f.list(t, &list)
	return list.Items
}

func (f *fixture) podUIDs() []types.UID {
	var out []types.UID
	for _, pod := range f.pods(f.t) {
		out = append(out, pod.UID)
	}
	return out
}

func serving(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// waitImages waits until exactly these Pods exist, Ready or not.
func (f *fixture) waitImages(want images) {
	f.t.Helper()
	f.eventually(func(c *assert.CollectT) {
		got := images{}
		for _, pod := range f.pods(c) {
			got[pod.Spec.Containers[0].Image]++
			assert.Nil(c, pod.DeletionTimestamp)
		}
		assert.Equal(c, want, got)
	})
}

// waitCondition waits until a condition is True for the present spec, with any reason if none is given.
func (f *fixture) waitCondition(conditionType, reason string) (message string) {
	f.t.Helper()
	f.eventually(func(c *assert.CollectT) {
		set := f.set(c)
		require.Equal(c, set.Generation, set.Status.ObservedGeneration)
		require.True(c, meta.IsStatusConditionTrue(set.Status.Conditions, conditionType), "%+v", set.Status)
		found := meta.FindStatusCondition(set.Status.Conditions, conditionType)
		require.True(c, reason == "" || reason == found.Reason, "%+v", found)
		message = found.Message
	})
	return message
}

func (f *fixture) waitReady() {
	f.t.Helper()
	f.waitCondition(workloads.ConditionReady, "")
}

// settle waits until the set is Ready with exactly these Pods.
func (f *fixture) settle(want images) {
	f.t.Helper()
	f.waitReady()
	f.waitImages(want)
}

func (f *fixture) waitEvents(n int, text string) {
	f.t.Helper()
	f.eventually(func(c *assert.CollectT) {
		var list eventsv1.EventList
		f.list(c, &list)
		assert.Len(c, slices.DeleteFunc(list.Items, func(e eventsv1.Event) bool {
			return e.Regarding.Kind != "InstanceSet" || !strings.Contains(e.Note, text)
		}), n)
	})
}

// agentWrites counts the agent's writes to one resource in the namespace.
func (f *fixture) agentWrites(t require.TestingT, verb, resource string) int {
	writes, err := cluster.Writes()
	require.NoError(t, err)
	return writes.Count(sandbox.WriteFilter{
		User: sandbox.ServiceAccountUser(names.SystemNamespace, agentAccount), Namespace: f.key.Namespace, Verb: verb, Resource: resource,
	})
}
