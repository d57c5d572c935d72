// Package fleet decides the next safe step for one federated InstanceSet.
//
// [Decide] is pure, and all of its memory is in API objects: the set's status and its
// Assignments. The caller must store the status before it gives the orders, and must
// pass back what it wrote rather than an older copy.
package fleet

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/condition"
	"github.com/fedset/fedset/internal/setspec"
	"github.com/fedset/fedset/placement"
)

// Input is all that the hub knows of one set.
type Input struct {
	Now time.Time
	Set *workloads.InstanceSet
	// Policy is nil if the set names none, or one that does not exist.
	Policy *federation.PlacementPolicy
	// Current is the stored revision that the set's status names as current, if there is one.
	Current *Revision
	// Services are the sorted names of the Services that are labelled to follow the set.
	Services []string
	// Members are all clusters of the fleet, in any order.
	Members []Member
}

// Member is one cluster, and what it has of the set.
type Member struct {
	Cluster *federation.MemberCluster
	Health  Health
	// Assignment is the set's Assignment there, or nil.
	Assignment *federation.Assignment
	// Unassigned is what the member's report lists under the set's name, or nil.
	Unassigned *federation.Holding
	// Room counts the replicas that fit beyond all that is assigned. Nil means unlimited.
	Room func(*placement.Gang) placement.Room
}

// Health is what the hub has heard from a member.
type Health struct {
	// Joined is true once the member has been heard at all.
	Joined bool
	// Heard is false while the member is silent.
	Heard bool
	// Since is when it became heard or, if it is silent, when it was last heard.
	Since time.Time
	// WrittenOff is true for a silent member that the fleet has given up on.
	WrittenOff bool
}

// Decision is what the hub should write.
type Decision struct {
	// Status is the set's new status.
	Status workloads.InstanceSetStatus
	// Orders are the Assignments to create, change or delete.
	Orders []Order
	// Events are the transitions that this decision makes.
	Events []Event
	// Released is true when a deleted set's finalizer may go, once the orders are given.
	Released bool
	// Wake is when to decide again though nothing has changed, or zero.
	Wake time.Time
	// WantsRoom is true if more room in some cluster could change the decision.
	WantsRoom bool
	// FailedOver names the members whose replicas this decision starts to replace.
	FailedOver []string
	// Unmet says which of the policy's wishes the split does not meet.
	Unmet []string

	// members is sorted by name, and nil if the decision stopped before it had a split.
	members []*member
}

// Share returns a cluster's part of the split, with its reason. It returns false
// if the set could not be placed at all, for the cause that its conditions give.
func (d *Decision) Share(cluster string) (placement.Share, bool) {
	i, found := slices.BinarySearchFunc(d.members, cluster, func(m *member, name string) int { return cmp.Compare(m.name, name) })
	if !found {
		return placement.Share{}, false
	}
	return d.members[i].share, true
}

// Pending returns the room that an order claims beyond what the member's report already counts as used.
func Pending(order *federation.AssignmentSpec, counted int32) placement.Promise {
	promise := placement.Promise{Replicas: -max(counted, 0)}
	var newest *runtime.RawExtension
	for _, r := range order.Grant.Revisions {
		promise.Replicas += r.Replicas
		newest = cmp.Or(r.Template, newest)
	}
	var template workloads.InstanceSpec
	if promise.Replicas <= 0 || order.Remove != "" || newest == nil || json.Unmarshal(newest.Raw, &template) != nil {
		return placement.Promise{}
	}
	promise.Gang = placement.NewGang(&template)
	return promise
}

// Order is a change to one Assignment.
type Order struct {
	Cluster string
	// Spec is the new spec. Nil deletes the Assignment, which leaves the member as it is.
	Spec *federation.AssignmentSpec
}

// Event is a transition that a user would want to know of.
type Event struct {
	Warning         bool
	Reason, Message string
}

// Decide returns the set's status and the next orders.
func Decide(in Input) Decision {
	p := newPass(in)
	if !in.Set.DeletionTimestamp.IsZero() {
		p.remove()
		return p.out
	}
	if stall := p.plan(); stall != nil {
		p.report(*stall)
		return p.out
	}
	p.report(p.summarize())
	return p.out
}

// pass holds one decision while it is made.
type pass struct {
	Input
	out    Decision
	budget setspec.Budget
	// memory is out.Status.Fleet.
	memory *workloads.FleetState

	// all is every member. members is those that have the set or are to get it.
	all, members []*member
	update       Revision

	split placement.Result
	// locating is true while members look for the Instances that the set names for deletion.
	locating bool
	// braked is true while so many members are silent that the hub suspects itself.
	braked  bool
	rollout rollout
}

func newPass(in Input) *pass {
	p := &pass{Input: in, budget: setspec.BudgetOf(&in.Set.Spec)}
	p.out.Status = *in.Set.Status.DeepCopy()
	p.out.Status.Fleet = cmp.Or(p.out.Status.Fleet, &workloads.FleetState{})
	p.memory = p.out.Status.Fleet
	p.observe()
	return p
}

// plan runs the phases. If one finds that nothing may be changed, plan returns why.
func (p *pass) plan() *condition.Summary {
	for _, phase := range []func() *condition.Summary{p.check, p.render, p.matchStages, p.adopt, p.place} {
		if stall := phase(); stall != nil {
			return stall
		}
	}
	p.stage()
	p.surge()
	p.shrink()
	p.grow()
	p.convert()
	p.raiseFloors()
	p.lowerFloors()
	p.order()
	p.promote()
	return nil
}

// check refuses a set that cannot be planned.
func (p *pass) check() *condition.Summary {
	const safe = "; whatever runs keeps running"
	name := p.Set.Labels[federation.PolicyLabel]
	switch {
	case name == "":
		return stalled("NoPolicyLabel", "a hub places only sets with the label %s; add it, naming a PlacementPolicy"+safe, federation.PolicyLabel)
	case p.Policy == nil:
		return stalled("PolicyNotFound", "PlacementPolicy %q does not exist in namespace %s; create it, or correct the label %s"+safe,
			name, p.Set.Namespace, federation.PolicyLabel)
	case p.Set.Spec.Grant != nil:
		return stalled("InvalidSpec", "spec.grant belongs on a member's copy; remove it from the set on the hub")
	}
	if err := setspec.Validate(p.Set); err != nil {
		return stalled("InvalidSpec", "%v", err)
	}
	return nil
}

// wakeAt reports whether the deadline has come, and otherwise asks to be called then.
func (p *pass) wakeAt(deadline time.Time) (due bool) {
	if !p.Now.Before(deadline) {
		return true
	}
	if p.out.Wake.IsZero() || deadline.Before(p.out.Wake) {
		p.out.Wake = deadline
	}
	return false
}
