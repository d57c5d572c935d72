//go:build bench

package bench_test

import (
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/names"
	"github.com/fedset/fedset/member/instance"
	"github.com/fedset/fedset/test/sandbox"
	"github.com/fedset/fedset/test/story"
)

// floor is a bare client that decides nothing. While fedset is stopped, it writes the objects of a
// finished burst again in another namespace, each once, with one status.
type floor struct {
	b    *testing.B
	to   *story.Story
	sets []*setRecord
}

// setRecord is a set as one cluster has it.
type setRecord struct {
	cluster  *sandbox.Cluster
	set      *workloads.InstanceSet
	revision *appsv1.ControllerRevision
	// copies are the members' records of a set on the hub. The rest is for those.
	copies     []*setRecord
	assignment *federation.Assignment
	instances  []*workloads.Instance
}

func recordFloor(b *testing.B, from *story.Story) *floor {
	read := func(c *sandbox.Cluster) map[string]*setRecord {
		in, records := client.InNamespace(from.Namespace), map[string]*setRecord{}
		for _, set := range listed[*workloads.InstanceSet](b, c, &workloads.InstanceSetList{}, in) {
			records[set.Name] = &setRecord{cluster: c, set: set}
		}
		for _, revision := range listed[*appsv1.ControllerRevision](b, c, &appsv1.ControllerRevisionList{}, in) {
			records[revision.OwnerReferences[0].Name].revision = revision
		}
		return records
	}
	hub := read(from.Fleet.Hub)
	for _, m := range from.Fleet.Members() {
		copies := read(m.Cluster)
		for _, in := range listed[*workloads.Instance](b, m.Cluster, &workloads.InstanceList{}, client.InNamespace(from.Namespace)) {
			r := copies[in.OwnerReferences[0].Name]
			r.instances = append(r.instances, in)
		}
		for _, a := range listed[*federation.Assignment](b, from.Fleet.Hub, &federation.AssignmentList{}, client.InNamespace(names.ClusterNamespace(m.Name))) {
			if key, _ := names.Set(a.Name); key.Namespace == from.Namespace {
				copies[key.Name].assignment = a
				hub[key.Name].copies = append(hub[key.Name].copies, copies[key.Name])
			}
		}
	}
	return &floor{b: b, to: story.New(b, from.Fleet), sets: slices.Collect(maps.Values(hub))}
}

// create writes a recorded object anew, and returns it as stored. The record keeps its status.
func create[O client.Object](f *floor, c *sandbox.Cluster, recorded O, owner client.Object) (O, error) {
	object := recorded.DeepCopyObject().(O)
	object.SetResourceVersion("")
	object.SetUID("")
	object.SetManagedFields(nil)
	object.SetFinalizers(nil)
	if status := reflect.ValueOf(object).Elem().FieldByName("Status"); status.IsValid() {
		status.SetZero()
	}
	if owner != nil {
		object.GetOwnerReferences()[0].UID = owner.GetUID()
	}
	return object, c.Client.Create(f.b.Context(), object)
}

// move renames the recorded objects into the floor's namespace.
func (f *floor) move(r *setRecord) {
	r.set.Namespace, r.revision.Namespace = f.to.Namespace, f.to.Namespace
	for _, in := range r.instances {
		in.Namespace = f.to.Namespace
	}
	for _, c := range r.copies {
		f.move(c)
		c.assignment.Name = names.Assignment(client.ObjectKeyFromObject(c.set))
	}
}

func (f *floor) createSet(r *setRecord) error {
	set, err := create(f, r.cluster, r.set, nil)
	if err != nil {
		return err
	}
	r.set.UID = set.UID
	_, err = create(f, r.cluster, r.revision, set)
	for _, c := range r.copies {
		_, assignErr := create(f, r.cluster, c.assignment, nil)
		err = errors.Join(err, assignErr, f.createSet(c))
	}
	for _, recorded := range r.instances {
		in, instanceErr := create(f, r.cluster, recorded, set)
		err = errors.Join(err, instanceErr, f.createPod(r.cluster, in))
	}
	return err
}

// createPod also opens the Pod's readiness gates.
func (f *floor) createPod(c *sandbox.Cluster, in *workloads.Instance) error {
	pod := instance.RenderPods(in)[0]
	if err := c.Client.Create(f.b.Context(), pod); err != nil {
		return err
	}
	var status corev1.PodStatus
	for _, gate := range pod.Spec.ReadinessGates {
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: gate.ConditionType, Status: corev1.ConditionTrue})
	}
	return writeStatus(f.b, c, pod, types.StrategicMergePatchType, status)
}

func (f *floor) reportSet(r *setRecord) (err error) {
	for _, in := range r.instances {
		err = errors.Join(err, writeStatus(f.b, r.cluster, in, types.MergePatchType, in.Status))
	}
	for _, c := range r.copies {
		err = errors.Join(err, f.reportSet(c), writeStatus(f.b, r.cluster, c.assignment, types.MergePatchType, c.assignment.Status))
	}
	return errors.Join(err, writeStatus(f.b, r.cluster, r.set, types.MergePatchType, r.set.Status))
}

func writeStatus[S any](b *testing.B, c *sandbox.Cluster, object client.Object, as types.PatchType, status S) error {
	patch, err := json.Marshal(map[string]S{"status": status})
	if err != nil {
		return err
	}
	return c.Client.Status().Patch(b.Context(), object, client.RawPatch(as, patch))
}

func (f *floor) timeBurst() time.Duration {
	fleet := f.to.Fleet
	for _, r := range f.sets {
		f.move(r)
	}
	var pods []feed
	for _, m := range fleet.Members() {
		pods = append(pods, follow(f.b, m.Cluster, &corev1.PodList{}, f.to.Namespace))
	}
	began := time.Now()
	inParallel(f.b, len(f.sets), func(i int) error { return f.createSet(f.sets[i]) })
	for _, member := range pods {
		until(member, burstSets*burstReplicas/len(pods), podReady)
	}
	inParallel(f.b, len(f.sets), func(i int) error { return f.reportSet(f.sets[i]) })
	return time.Since(began)
}

// timeScales makes the five writes of a scale, each when a watch shows the one before.
func (f *floor) timeScales() time.Duration {
	b, hub, member := f.b, f.to.Fleet.Hub, f.sets[0].copies[0].cluster
	var (
		sets        = follow(b, hub, &workloads.InstanceSetList{}, f.to.Namespace)
		assignments = follow(b, hub, &federation.AssignmentList{}, "")
		copies      = follow(b, member, &workloads.InstanceSetList{}, f.to.Namespace)
		instances   = follow(b, member, &workloads.InstanceList{}, f.to.Namespace)
		pods        = follow(b, member, &corev1.PodList{}, f.to.Namespace)
	)
	const order = `[{"op":"replace","path":"/spec/grant/revisions/0/replicas","value":3}]`
	times := make([]time.Duration, scales)
	for i := range times {
		r := f.sets[i].copies[0]
		recorded := r.instances[0].DeepCopy()
		recorded.Name += "-more"

		began := time.Now()
		f.to.Scale(r.set.Name, burstReplicas+1)
		until(sets, 1, named(r.set.Name))
		require.NoError(b, hub.Client.Patch(b.Context(), r.assignment, client.RawPatch(types.JSONPatchType, []byte(order))))
		until(assignments, 1, named(r.assignment.Name))
		require.NoError(b, member.Client.Patch(b.Context(), r.set, client.RawPatch(types.JSONPatchType, []byte(order))))
		until(copies, 1, named(r.set.Name))
		in, err := create(f, member, recorded, r.set)
		require.NoError(b, err)
		until(instances, 1, named(in.Name))
		pod := instance.RenderPods(in)[0]
		require.NoError(b, member.Client.Create(b.Context(), pod))
		until(pods, 1, named(pod.Name))
		times[i] = time.Since(began)
		time.Sleep(betweenScales)
	}
	return median(times)
}

// reportStatusWrite measures the commonest write on an idle API server, and the object that it stores.
func (f *floor) reportStatusWrite() {
	r := f.sets[0].copies[0]
	in, times := r.instances[0], make([]time.Duration, scales)
	for i := range times {
		in.Status.Conditions[0].Message = strconv.Itoa(i)
		began := time.Now()
		require.NoError(f.b, writeStatus(f.b, r.cluster, in, types.MergePatchType, in.Status))
		times[i] = time.Since(began)
	}
	whole, err := json.Marshal(in)
	require.NoError(f.b, err)
	managed, err := json.Marshal(in.ManagedFields)
	require.NoError(f.b, err)
	report(f.b, median(times).Seconds()*1000, "instance-status-ms")
	report(f.b, len(whole), "instance-bytes")
	report(f.b, len(managed), "instance-managed-fields-bytes")
}

func named(name string) func(client.Object) bool {
	return func(o client.Object) bool { return o.GetName() == name }
}
