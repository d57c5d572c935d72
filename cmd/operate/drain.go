package operate

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/cmd/follow"
	"github.com/fedset/fedset/internal/names"
)

// Cluster reads a MemberCluster. Its error says where else to look.
func (o Operator) Cluster(ctx context.Context, name string) (*federation.MemberCluster, error) {
	cluster := &federation.MemberCluster{}
	switch err := o.Client.Get(ctx, client.ObjectKey{Name: name}, cluster); {
	case meta.IsNoMatchError(err):
		return nil, errNoHub
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("the fleet has no member %q; `kubectl get memberclusters` lists them", name)
	case err != nil:
		return nil, fmt.Errorf("reading MemberCluster %s: %w", name, err)
	}
	return cluster, nil
}

// Cordon keeps further replicas out of a member, and reports whether that is a change.
func (o Operator) Cordon(ctx context.Context, name string) (bool, error) {
	return o.editCluster(ctx, name, func(spec *federation.MemberClusterSpec) { spec.Unschedulable = true })
}

// Uncordon ends a cordon and a drain, and reports whether there was either.
func (o Operator) Uncordon(ctx context.Context, name string) (bool, error) {
	return o.editCluster(ctx, name, func(spec *federation.MemberClusterSpec) { spec.Unschedulable, spec.Drain = false, false })
}

// Drain asks the hub to move all replicas out of a member, and reports whether that is a change.
func (o Operator) Drain(ctx context.Context, name string) (bool, error) {
	return o.editCluster(ctx, name, func(spec *federation.MemberClusterSpec) { spec.Drain = true })
}

func (o Operator) editCluster(ctx context.Context, name string, change func(*federation.MemberClusterSpec)) (changed bool, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() (err error) {
		changed, err = o.patchCluster(ctx, name, change)
		return err
	})
	return changed, err
}

func (o Operator) patchCluster(ctx context.Context, name string, change func(*federation.MemberClusterSpec)) (bool, error) {
	before, err := o.Cluster(ctx, name)
	if err != nil {
		return false, err
	}
	after := before.DeepCopy()
	change(&after.Spec)
	if after.Spec.Unschedulable == before.Spec.Unschedulable && after.Spec.Drain == before.Spec.Drain {
		return false, nil
	}
	// The lock matters: clearing the last field patches the whole spec away.
	return true, o.Client.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// Drained is the outcome of a drain.
type Drained struct {
	// Silent is true if the member could not be heard at the end.
	Silent bool
	// Unconfirmed says, for each set, what may still run in a silent member.
	Unconfirmed []string
}

// AwaitDrained waits until a member that is being drained runs no replica or, if it is silent, until
// their replacements are available. A blocked set is named and waited for, since room may yet appear.
func (o Operator) AwaitDrained(ctx context.Context, name string) (drained Drained, err error) {
	clusters := follow.NewMirror[*federation.MemberCluster](&federation.MemberClusterList{}, follow.Named(name))
	assignments := follow.NewMirror[*federation.Assignment](&federation.AssignmentList{}, client.InNamespace(names.ClusterNamespace(name)))
	reports := follow.NewMirror[*federation.MemberReport](&federation.MemberReportList{}, client.InNamespace(names.ClusterNamespace(name)))
	sets := follow.NewMirror[*workloads.InstanceSet](&workloads.InstanceSetList{})
	err = follow.Until(ctx, o.Client, o.Progress, func() (state follow.State, _ error) {
		cluster := clusters.Get(client.ObjectKey{Name: name})
		switch {
		case cluster == nil:
			return state, fmt.Errorf("MemberCluster %s was deleted during the drain, so its replicas may still run", name)
		case !cluster.Spec.Drain && cluster.DeletionTimestamp.IsZero():
			return state, fmt.Errorf("the drain of %s was called off: its spec.drain is no longer set", name)
		}
		state.Lines, drained = judgeDrain(cluster, assignments.All(), reports.All(), sets.All())
		state.Done = len(state.Lines) == 0
		return state, nil
	}, clusters, assignments, reports, sets)
	return drained, err
}

// judgeDrain returns a line for each set that the drain still waits for.
func judgeDrain(
	cluster *federation.MemberCluster, assignments []*federation.Assignment, reports []*federation.MemberReport, sets []*workloads.InstanceSet,
) (pending []string, drained Drained) {
	drained.Silent = !meta.IsStatusConditionTrue(cluster.Status.Conditions, federation.ConditionReady)
	shares := map[client.ObjectKey]share{}
	for _, a := range assignments {
		if key, ok := names.Set(a.Name); ok {
			shares[key] = share{assignment: a}
		}
	}
	for _, report := range reports {
		for _, u := range report.Status.Unassigned {
			// A sequence tells a copy from a member's own set, which a drain leaves alone.
			if key := (client.ObjectKey{Namespace: u.Namespace, Name: u.Name}); u.Sequence > 0 && shares[key].assignment == nil {
				shares[key] = share{unassigned: u.Replicas}
			}
		}
	}
	for _, set := range sets {
		key := client.ObjectKeyFromObject(set)
		s := shares[key]
		s.set = set
		// The hub stores a share before it creates the Assignment.
		if i := slices.IndexFunc(set.Status.Clusters, func(c workloads.ClusterStatus) bool { return c.Name == cluster.Name }); i >= 0 {
			s.status = set.Status.Clusters[i]
		}
		shares[key] = s
	}
	for key, s := range shares {
		switch left := s.left(); {
		case left == 0:
		case drained.Silent && s.replaced():
			drained.Unconfirmed = append(drained.Unconfirmed, fmt.Sprintf("%s: up to %s may still run in %s", key, replicas(left), cluster.Name))
		default:
			pending = append(pending, fmt.Sprintf("%s: %s", key, s.describe(left, drained.Silent)))
		}
	}
	slices.Sort(pending)
	slices.Sort(drained.Unconfirmed)
	return pending, drained
}

// share is what one member has of one set. The set or the Assignment may be missing.
type share struct {
	set        *workloads.InstanceSet
	status     workloads.ClusterStatus
	assignment *federation.Assignment
	// unassigned is the replicas of a copy that runs with no Assignment.
	unassigned int32
}

// left is the most replicas that the member may have.
func (s share) left() int32 {
	a := s.assignment
	if a == nil || a.Status.Removed {
		return max(s.status.DesiredReplicas, s.unassigned)
	}
	var granted, reported int32
	for _, r := range a.Spec.Grant.Revisions {
		granted += r.Replicas
	}
	for _, r := range a.Status.Revisions {
		reported += r.Replicas
	}
	n := max(granted, reported+a.Status.TerminatingReplicas, s.status.DesiredReplicas)
	if a.Status.Ahead != nil {
		n = max(n, a.Status.Ahead.Replicas)
	}
	if a.Status.Sequence < a.Spec.Grant.Sequence {
		n = max(n, a.Spec.InFlight.Peak)
	}
	return n
}

// replaced reports whether the set no longer needs this member.
func (s share) replaced() bool {
	if s.assignment != nil && s.assignment.Spec.Remove != "" && (s.set == nil || !s.set.DeletionTimestamp.IsZero()) {
		return true
	}
	return s.set != nil && s.status.DesiredReplicas == 0 && s.availableElsewhere() >= wanted(s.set)
}

func (s share) availableElsewhere() int32 {
	return s.set.Status.AvailableReplicas - s.status.AvailableReplicas
}

func (s share) describe(left int32, silent bool) string {
	switch {
	case s.unassigned > 0:
		return fmt.Sprintf("blocked with %s left: this hub has not taken the copy over; uncordon the member, "+
			"apply the set and drain again once it is Ready, or delete the copy in the member", replicas(left))
	case s.set == nil && s.assignment.Spec.Remove == "":
		return fmt.Sprintf("blocked with %s left: the hub has no such set; apply its manifest again", replicas(left))
	case s.set == nil || !s.set.DeletionTimestamp.IsZero():
		return fmt.Sprintf("%s left of a deleted set", replicas(left))
	}
	if stall := stallOf(s.set); stall != nil {
		return fmt.Sprintf("blocked with %s left (%s): %s", replicas(left), stall.Reason, stall.Message)
	}
	line := fmt.Sprintf("%d of %d available elsewhere", min(s.availableElsewhere(), wanted(s.set)), wanted(s.set))
	if ready := meta.FindStatusCondition(s.set.Status.Conditions, workloads.ConditionReady); ready != nil && s.set.Status.UnplacedReplicas > 0 {
		return fmt.Sprintf("blocked with %s left (%s): %s", replicas(left), ready.Reason, ready.Message)
	}
	if silent {
		return line
	}
	return fmt.Sprintf("%s left; %s", replicas(left), line)
}

func wanted(set *workloads.InstanceSet) int32 { return ptr.Deref(set.Spec.Replicas, 1) }

func replicas(n int32) string {
	if n == 1 {
		return "1 replica"
	}
	return fmt.Sprintf("%d replicas", n)
}
