package link

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	strictjson "sigs.k8s.io/json"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/revision"
)

// maxReplicas is the schema's limit. With surge, a grant may be above it.
const maxReplicas = 100000

// memberKeys are never taken from the hub.
var memberKeys = []string{federation.PolicyLabel, federation.AdoptAnnotation, federation.DetachAnnotation, markAnnotation}

// fault is why an order cannot become a copy.
type fault struct{ reason, message string }

// render returns the copy that an order asks for, given the set that is there, if any.
func render(a *federation.Assignment, key types.NamespacedName, facts Facts) (*workloads.InstanceSet, *fault) {
	want := &workloads.InstanceSet{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	if facts.Set != nil {
		want = facts.Set.DeepCopy()
	}
	spec, f := renderSpec(&a.Spec, facts)
	if f != nil {
		return nil, f
	}
	old := markOf(want)
	m := mark{
		Sequence: spec.Grant.Sequence, ID: spec.Grant.ID,
		Revision: spec.Grant.Revisions[len(spec.Grant.Revisions)-1].Name, Hash: revision.Hash(&spec.InstanceTemplate),
	}
	want.Spec = spec
	want.Labels, m.Labels = merge(want.Labels, old.Labels, a.Spec.Labels)
	want.Annotations, m.Annotations = merge(want.Annotations, old.Annotations, a.Spec.Annotations)
	delete(want.Labels, federation.PolicyLabel)
	delete(want.Annotations, federation.AdoptAnnotation)
	want.Annotations[markAnnotation] = string(revision.Canonical(m))
	return want, nil
}

// renderSpec makes the plain fields say what the grant does, so that a copy that
// is detached or orphaned stays as it is.
func renderSpec(order *federation.AssignmentSpec, facts Facts) (workloads.InstanceSetSpec, *fault) {
	var spec workloads.InstanceSetSpec
	if len(order.Grant.Revisions) == 0 {
		return spec, &fault{ReasonInvalidOrder, "spec.grant.revisions is empty"}
	}
	if order.Settings != nil {
		if f := decode(order.Settings, &spec, "the set's spec"); f != nil {
			return spec, f
		}
	}
	spec.Grant = order.Grant.DeepCopy()
	granted := spec.Grant.Revisions
	spec.Grant.Revisions = nil
	var total int32
	for i, r := range granted {
		last := i == len(granted)-1
		if r.Template == nil {
			r.Template = heldTemplate(facts.Set, r.Name)
		}
		if r.Template == nil && facts.Former != nil && r.Name == formerRevision(facts.Set) {
			r.Template = facts.Former
		}
		if r.Template == nil {
			if r.Replicas == 0 && !last {
				continue
			}
			return spec, &fault{ReasonMissingTemplate, fmt.Sprintf(
				"neither the order nor the member has the template of revision %s; roll the set out to a template that the hub has", r.Name)}
		}
		var template workloads.InstanceSpec
		if f := decode(r.Template, &template, "the instanceTemplate of revision "+r.Name); f != nil {
			return spec, f
		}
		if last {
			spec.InstanceTemplate, r.Template = template, nil
			spec.UpdateStrategy.Partition = nil
			if total > 0 {
				spec.UpdateStrategy.Partition = new(intstr.FromInt32(min(total, maxReplicas)))
			}
		}
		total += r.Replicas
		spec.Grant.Revisions = append(spec.Grant.Revisions, r)
	}
	spec.Replicas, spec.UpdateStrategy.Paused = new(min(total, maxReplicas)), false
	if facts.Set != nil {
		spec.Selector = facts.Set.Spec.Selector.DeepCopy()
	}
	return spec, nil
}

// heldTemplate returns the template that a set has under a revision's name, or nil.
func heldTemplate(set *workloads.InstanceSet, name string) *runtime.RawExtension {
	if set == nil {
		return nil
	}
	m, hash := markOf(set), revision.Hash(&set.Spec.InstanceTemplate)
	// A template that was edited in the member no longer answers to the hub's name.
	current := name == hash || name == m.Revision && hash == m.Hash
	if g := set.Spec.Grant; g != nil {
		for _, r := range g.Revisions {
			if r.Name == name && r.Template != nil {
				return r.Template.DeepCopy()
			}
			current = current || r.Name == name && m.Hash == ""
		}
	}
	if !current {
		return nil
	}
	return &runtime.RawExtension{Raw: revision.Canonical(&set.Spec.InstanceTemplate)}
}

// decode is strict: running a template without a field of a newer hub could do harm.
func decode[T any](raw *runtime.RawExtension, into *T, what string) *fault {
	data, err := raw.MarshalJSON()
	var unknown []error
	if err == nil {
		unknown, err = strictjson.UnmarshalStrict(data, into, strictjson.DisallowUnknownFields)
	}
	switch {
	case err != nil:
		return &fault{ReasonInvalidOrder, fmt.Sprintf("cannot read %s: %v", what, err)}
	case len(unknown) > 0:
		return &fault{ReasonUnknownField, fmt.Sprintf("%v in %s; upgrade the agent, or remove the field", unknown[0], what)}
	}
	return nil
}

// merge replaces the hub's old keys with its new ones, and returns those in order.
func merge(have map[string]string, old []string, hub map[string]string) (map[string]string, []string) {
	merged := make(map[string]string, len(have)+len(hub))
	maps.Copy(merged, have)
	for _, key := range old {
		delete(merged, key)
	}
	var keys []string
	for key, value := range hub {
		if !slices.Contains(memberKeys, key) {
			merged[key] = value
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return merged, keys
}

// orphan turns a copy into the member's own set, which a hub may adopt again.
func orphan(set *workloads.InstanceSet) *workloads.InstanceSet {
	own := set.DeepCopy()
	own.Spec.Grant = nil
	delete(own.Annotations, markAnnotation)
	metav1.SetMetaDataAnnotation(&own.ObjectMeta, federation.AdoptAnnotation, "true")
	return own
}

func same(a, b *workloads.InstanceSet) bool {
	return maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) &&
		bytes.Equal(revision.Canonical(defaulted(a.Spec)), revision.Canonical(defaulted(b.Spec)))
}

// defaulted applies the CRD's defaults.
func defaulted(spec workloads.InstanceSetSpec) workloads.InstanceSetSpec {
	spec.InstanceTemplate = *revision.Normalize(&spec.InstanceTemplate)
	spec.RevisionHistoryLimit = new(ptr.Deref(spec.RevisionHistoryLimit, 10))
	spec.ProgressDeadlineSeconds = new(ptr.Deref(spec.ProgressDeadlineSeconds, 1800))
	spec.UpdateStrategy.MaxUnavailable = new(ptr.Deref(spec.UpdateStrategy.MaxUnavailable, intstr.FromString("20%")))
	if spec.UpdateStrategy.Type == "" {
		spec.UpdateStrategy.Type = workloads.UpdateRecreate
	}
	return spec
}
