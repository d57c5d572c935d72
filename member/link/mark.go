package link

import (
	"encoding/json"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/revision"
)

// markAnnotation holds a mark. It is no label, since a set's labels go on its Instances.
const markAnnotation = federation.CopyAnnotation

// Limits of a Holding's schema.
const (
	maxSequence     = 1e15
	maxRevisions    = 256
	maxRevisionName = 32
)

// mark is what the agent last wrote to a copy. It outlasts drift in the spec.
type mark struct {
	Sequence int64  `json:"sequence"`
	ID       string `json:"id"`
	// Revision is the hub's name for spec.instanceTemplate, and Hash is the template's hash.
	Revision string `json:"revision"`
	Hash     string `json:"hash"`
	// Labels and Annotations are the keys that came from the hub.
	Labels      []string `json:"labels,omitempty"`
	Annotations []string `json:"annotations,omitempty"`
}

// markOf returns the zero mark if the set's is missing or unreadable.
func markOf(set *workloads.InstanceSet) mark {
	var m mark
	if err := json.Unmarshal([]byte(set.Annotations[markAnnotation]), &m); err != nil {
		return mark{}
	}
	return m
}

func isCopy(set *workloads.InstanceSet) bool {
	return set.Spec.Grant != nil || markOf(set).Sequence > 0
}

// adoptable leaves out a hub's own set, which no agent runs.
func adoptable(set *workloads.InstanceSet) bool {
	_, federated := set.Labels[federation.PolicyLabel]
	return set.Annotations[federation.AdoptAnnotation] == "true" && !federated && !slices.Contains(set.Finalizers, federation.Finalizer)
}

func lastOrder(set *workloads.InstanceSet) (sequence int64, id string) {
	if g := set.Spec.Grant; g != nil {
		return g.Sequence, g.ID
	}
	m := markOf(set)
	return m.Sequence, m.ID
}

// formerRevision names the revision that a set with no grant still runs beside its template, if any.
func formerRevision(set *workloads.InstanceSet) string {
	s := &set.Status
	name, ours := strings.CutPrefix(s.CurrentRevision, set.Name+"-")
	if set.Spec.Grant != nil || !ours || len(name) > maxRevisionName || s.CurrentRevision == s.UpdateRevision || s.CurrentReplicas <= 0 ||
		name == revision.Hash(&set.Spec.InstanceTemplate) {
		return ""
	}
	return name
}

// holding is what a set was last told to run, by the hub or by its owner.
func holding(set *workloads.InstanceSet) federation.Holding {
	h := federation.Holding{Replicas: min(max(set.Status.Replicas, 0), 2*maxReplicas)}
	sequence, _ := lastOrder(set)
	// One edited copy must not make the hub refuse a whole report.
	h.Sequence = min(max(sequence, 0), maxSequence)
	if set.Spec.Grant == nil {
		replicas := ptr.Deref(set.Spec.Replicas, 1)
		if name := formerRevision(set); name != "" {
			old := min(set.Status.CurrentReplicas, replicas)
			h.Revisions, replicas = append(h.Revisions, workloads.GrantedRevision{Name: name, Replicas: old}), replicas-old
		}
		h.Revisions = append(h.Revisions, workloads.GrantedRevision{Name: revision.Hash(&set.Spec.InstanceTemplate), Replicas: replicas})
		return h
	}
	for _, r := range set.Spec.Grant.Revisions[:min(len(set.Spec.Grant.Revisions), maxRevisions)] {
		h.Revisions = append(h.Revisions, workloads.GrantedRevision{Name: r.Name, Replicas: r.Replicas})
	}
	return h
}
