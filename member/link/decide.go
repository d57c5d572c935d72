package link

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/condition"
	"github.com/fedset/fedset/internal/names"
	"github.com/fedset/fedset/internal/revision"
)

// Reasons for which the agent cannot follow an order, as found in stalledReason.
const (
	ReasonConflict         = "Conflict"
	ReasonNamespaceRefused = "NamespaceRefused"
	ReasonCopyRefused      = "CopyRefused"
	ReasonUnknownField     = "UnknownField"
	ReasonMissingTemplate  = "MissingTemplate"
	ReasonInvalidOrder     = "InvalidOrder"
)

// Facts is what the member holds under an Assignment's name.
type Facts struct {
	// Set is the InstanceSet of that name, a copy or not, or nil.
	Set *workloads.InstanceSet
	// Former is the template of the revision that a set being adopted still runs beside its own, or nil.
	Former *runtime.RawExtension
	// Namespace is the set's namespace, or nil if it does not exist.
	Namespace *corev1.Namespace
	// Remaining counts the Instances of that set that still exist or still have
	// Pods. It is read only if the set is gone, terminating or to be deleted.
	Remaining int32
}

// Action is a write to the member.
type Action string

// Values of Action. ActionCreate creates a missing namespace too.
const (
	ActionNone   Action = ""
	ActionCreate Action = "Create"
	ActionUpdate Action = "Update"
	ActionDelete Action = "Delete"
)

// Decision is the agent's response to an Assignment.
type Decision struct {
	Action Action
	// Set is the object to create, update or delete.
	Set *workloads.InstanceSet
	// Status is the answer once Action has succeeded. Nil leaves the last answer standing.
	Status *federation.AssignmentStatus
	// follows is true if the decision is to run what the order says, however the copy fares.
	follows bool
}

// Decide says what to do about an Assignment, which may be nil. It is pure, and
// does not change its arguments.
func Decide(a *federation.Assignment, f Facts) Decision {
	if a == nil || a.DeletionTimestamp != nil {
		return Decision{}
	}
	key, ok := names.Set(a.Name)
	if !ok {
		return stall(a, nil, ReasonInvalidOrder, "the Assignment's name must be NAMESPACE.SET")
	}
	set, removing := f.Set, a.Spec.Remove != ""
	own := set != nil && !isCopy(set)
	switch {
	case removing && own, a.Spec.Remove == federation.RemovalOrphan && set == nil:
		return Decision{Status: removed(a)}
	case removing && set == nil && f.Remaining == 0:
		return Decision{Status: removed(a)}
	case removing && set == nil:
		return Decision{Status: leaving(a, f)}
	}
	if refusal := namespaceRefusal(key.Namespace, f.Namespace); refusal != "" {
		return stall(a, set, ReasonNamespaceRefused, refusal)
	}
	switch {
	case set == nil:
		return follow(a, key, f)
	case own && !adoptable(set):
		return stall(a, set, ReasonConflict, fmt.Sprintf(
			"the member has its own InstanceSet %s; delete it, or annotate it %s=true to let the hub take it over", key, federation.AdoptAnnotation))
	case set.DeletionTimestamp != nil && (own || descends(a, set)):
		return Decision{Status: leaving(a, f)}
	case set.Annotations[federation.DetachAnnotation] == "true":
		return Decision{Status: &federation.AssignmentStatus{GrantStatus: detachedCounts(set), Detached: true}}
	case own && !a.Spec.Adopt, !own && !descends(a, set):
		return Decision{Status: &federation.AssignmentStatus{GrantStatus: counts(set), Ahead: new(holding(set))}}
	case a.Spec.Remove == federation.RemovalDelete:
		return Decision{Action: ActionDelete, Set: set, Status: leaving(a, f)}
	case a.Spec.Remove == federation.RemovalOrphan:
		return Decision{Action: ActionUpdate, Set: orphan(set), Status: removed(a)}
	case removing:
		return stall(a, set, ReasonUnknownField, fmt.Sprintf("spec.remove: this agent does not know %q; upgrade it", a.Spec.Remove))
	}
	return follow(a, key, f)
}

// Refused is the answer when the member's API server refuses a Decision's write.
func Refused(a *federation.Assignment, f Facts, words string) *federation.AssignmentStatus {
	return stall(a, f.Set, ReasonCopyRefused, words).Status
}

func follow(a *federation.Assignment, key types.NamespacedName, f Facts) Decision {
	set := f.Set
	want, fault := render(a, key, f)
	if fault != nil {
		return stall(a, set, fault.reason, fault.message)
	}
	if set == nil {
		return Decision{Action: ActionCreate, Set: want, follows: true}
	}
	d := Decision{follows: true}
	if !same(set, want) {
		d.Action, d.Set = ActionUpdate, want
	}
	if isCopy(set) && set.Status.Grant != nil {
		d.Status = &federation.AssignmentStatus{GrantStatus: counts(set)}
	}
	return d
}

// descends reports whether the order is the copy's own or a successor of it. An
// order from beyond the lineage's reach gets the benefit of the doubt, unless it is from another
// Assignment, whose numbers say nothing of this copy, and the hub has not agreed to adopt.
func descends(a *federation.Assignment, set *workloads.InstanceSet) bool {
	sequence, id := lastOrder(set)
	if id == a.Spec.Grant.ID {
		return true
	}
	i := a.Spec.Grant.Sequence - sequence - 1
	if i >= int64(len(a.Spec.Lineage)) {
		return a.Spec.Adopt || origin(id) == origin(a.Spec.Grant.ID)
	}
	return i >= 0 && a.Spec.Lineage[i] == id
}

// origin is the part of an id that all orders of one Assignment share.
func origin(id string) string {
	return id[:strings.IndexByte(id, '.')+1]
}

// namespaceRefusal says why the hub's sets may not run in a namespace, if they may not.
func namespaceRefusal(name string, namespace *corev1.Namespace) string {
	switch {
	case strings.HasPrefix(name, "kube-"), strings.HasPrefix(name, "fedset-"):
		return fmt.Sprintf("namespace %s is reserved, and not even the label %s opens it; use another namespace", name, federation.AcceptLabel)
	case name == metav1.NamespaceDefault, namespace == nil, namespace.Labels[federation.AcceptLabel] == "true":
		return ""
	}
	return fmt.Sprintf("the member has not accepted namespace %s; label it %s=true there", name, federation.AcceptLabel)
}

// stall keeps a copy's counts and their sequence, since it goes on running.
func stall(a *federation.Assignment, set *workloads.InstanceSet, reason, message string) Decision {
	status := workloads.GrantStatus{Sequence: a.Spec.Grant.Sequence}
	if set != nil && isCopy(set) {
		status = counts(set)
	}
	status.StalledReason, status.Trouble = reason, condition.Clip(message, condition.MaxMessage)
	status.StalledSequence = a.Spec.Grant.Sequence
	return Decision{Status: &federation.AssignmentStatus{GrantStatus: status}}
}

func removed(a *federation.Assignment) *federation.AssignmentStatus {
	return &federation.AssignmentStatus{GrantStatus: workloads.GrantStatus{Sequence: a.Spec.Grant.Sequence}, Removed: true}
}

// leaving answers for a deleted copy, none of whose Instances can be counted on.
func leaving(a *federation.Assignment, f Facts) *federation.AssignmentStatus {
	return &federation.AssignmentStatus{GrantStatus: workloads.GrantStatus{Sequence: a.Spec.Grant.Sequence, TerminatingReplicas: f.Remaining}}
}

func counts(set *workloads.InstanceSet) workloads.GrantStatus {
	if set.Status.Grant == nil || !isCopy(set) {
		return workloads.GrantStatus{}
	}
	return *set.Status.Grant.DeepCopy()
}

// detachedCounts falls back on the plain status, as a detached copy may have lost its grant.
func detachedCounts(set *workloads.InstanceSet) workloads.GrantStatus {
	s := set.Status
	if s.Grant != nil {
		return *s.Grant.DeepCopy()
	}
	sequence, _ := lastOrder(set)
	return workloads.GrantStatus{Sequence: sequence, Revisions: []workloads.RevisionStatus{{
		Name: revision.Hash(&set.Spec.InstanceTemplate), Replicas: s.Replicas, Ready: s.ReadyReplicas, Available: s.AvailableReplicas,
	}}}
}
