// Package sets reconciles the InstanceSets on a hub: it gathers what package fleet
// needs, and writes what that decides.
package sets

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/hub/dependency"
	"github.com/fedset/fedset/hub/roster"
	"github.com/fedset/fedset/placement/fleet"
)

type reconciler struct {
	client client.Client
	// live reads past the cache.
	live   client.Reader
	events events.EventRecorder
	roster *roster.Roster
	ledger *ledger
	notes  *notes
	meter  *meter
	// followers finds the Services that follow a set.
	followers *dependency.Followers
	// deciding lets one set at a time count on a cluster's free room.
	deciding sync.Mutex
}

// Reconcile takes one set one step.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	if err := errors.Join(r.roster.Wait(ctx), r.resolveDoubts(ctx, req.NamespacedName)); err != nil {
		return reconcile.Result{}, err
	}
	set := &workloads.InstanceSet{}
	if err := r.client.Get(ctx, req.NamespacedName, set); apierrors.IsNotFound(err) {
		r.notes.forget(req.NamespacedName)
		r.meter.forget(req.NamespacedName)
		return reconcile.Result{}, r.sweep(ctx, req.NamespacedName)
	} else if err != nil {
		return reconcile.Result{}, err
	}
	r.notes.noteOrphans(req.NamespacedName, nil)
	r.meter.edits.saw(set, time.Now())
	if r.notes.stale(set) {
		return reconcile.Result{RequeueAfter: trustWritesFor}, nil
	}
	wake, err := r.step(ctx, set)
	switch {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err) && !set.DeletionTimestamp.IsZero():
		// The set has changed under us, and its watch brings another pass.
		return reconcile.Result{RequeueAfter: time.Second}, nil
	case err != nil || wake.IsZero():
		return reconcile.Result{}, err
	}
	// A deadline must not inherit the low priority of a routine pass.
	return reconcile.Result{RequeueAfter: max(time.Until(wake), time.Millisecond), Priority: new(0)}, nil
}

// step observes, decides, stores the decision in the status, and only then gives the orders.
func (r *reconciler) step(ctx context.Context, set *workloads.InstanceSet) (wake time.Time, err error) {
	deleting := !set.DeletionTimestamp.IsZero()
	if deleting && !controllerutil.ContainsFinalizer(set, federation.Finalizer) {
		return wake, nil
	}
	if !deleting && set.Labels[federation.PolicyLabel] != "" {
		if err := r.editFinalizer(ctx, set, controllerutil.AddFinalizer); err != nil {
			return wake, err
		}
	}
	in, err := r.observe(ctx, set)
	if err != nil {
		return wake, err
	}
	decision, assignments := r.decide(in)

	wake = decision.Wake
	if !decision.Released {
		if err := r.record(ctx, in, &decision); err != nil {
			return wake, err
		}
		if wake, err = r.writeStatus(ctx, set, &decision); err != nil {
			return wake, err
		}
	}
	r.announce(ctx, set, &decision)
	if err := r.give(ctx, set, assignments, decision.Orders); err != nil || !decision.Released {
		return wake, err
	}
	return wake, r.editFinalizer(ctx, set, controllerutil.RemoveFinalizer)
}

// observe gathers all of the input but the members.
func (r *reconciler) observe(ctx context.Context, set *workloads.InstanceSet) (in fleet.Input, err error) {
	in.Set = set
	if name := set.Labels[federation.PolicyLabel]; name != "" {
		policy := &federation.PlacementPolicy{}
		if err := r.client.Get(ctx, client.ObjectKey{Namespace: set.Namespace, Name: name}, policy); err == nil {
			in.Policy = policy
		} else if !apierrors.IsNotFound(err) {
			return in, err
		}
	}
	if set.DeletionTimestamp.IsZero() {
		if in.Services, err = r.followers.Of(ctx, set); err != nil {
			return in, err
		}
		in.Current, err = r.currentRevision(ctx, set, in.Policy)
		return in, err
	}

	orphaned, err := r.orphaned(ctx, set)
	if orphaned {
		in.Set = set.DeepCopy()
		metav1.SetMetaDataAnnotation(&in.Set.ObjectMeta, federation.DeletionPolicyAnnotation, string(federation.RemovalOrphan))
	}
	return in, err
}

// decide also returns the Assignments that the decision rests on.
func (r *reconciler) decide(in fleet.Input) (fleet.Decision, map[string]*federation.Assignment) {
	key := client.ObjectKeyFromObject(in.Set)
	r.deciding.Lock()
	defer r.deciding.Unlock()

	// Set first, so that a report which comes during the decision is not missed.
	r.notes.wantRoom(key, nil)
	assignments := r.ledger.of(key)
	members := r.roster.Members()
	for name := range assignments {
		if !slices.ContainsFunc(members, func(m roster.Member) bool { return m.Cluster.Name == name }) {
			members = append(members, roster.Departed(name))
		}
	}
	in.Members = make([]fleet.Member, len(members))
	for i, m := range members {
		in.Members[i] = fleet.Member{Cluster: m.Cluster, Health: m.Health, Assignment: assignments[m.Cluster.Name], Room: r.roomIn(m)}
		if m.Report != nil {
			in.Members[i].Unassigned = m.Report.Holdings[key]
		}
	}
	in.Now = time.Now()
	decision := fleet.Decide(in)
	r.notes.wantRoom(key, helpfulClusters(&decision, members))
	for _, order := range decision.Orders {
		if order.Spec != nil {
			r.ledger.intend(key, order.Cluster, order.Spec)
		}
	}
	return decision, assignments
}

func (r *reconciler) announce(ctx context.Context, set *workloads.InstanceSet, decision *fleet.Decision) {
	r.meter.count(set, decision)
	for _, name := range decision.FailedOver {
		r.roster.WriteOff(name)
	}
	for _, e := range decision.Events {
		eventType := corev1.EventTypeNormal
		if e.Warning {
			eventType = corev1.EventTypeWarning
		}
		log.FromContext(ctx).Info("Set changed state", "reason", e.Reason, "message", e.Message)
		r.events.Eventf(set, nil, eventType, e.Reason, "Reconcile", "%s", e.Message)
	}
}

func (r *reconciler) editFinalizer(ctx context.Context, set *workloads.InstanceSet, edit func(client.Object, string) bool) error {
	before := set.DeepCopy()
	if !edit(set, federation.Finalizer) {
		return nil
	}
	if err := r.client.Patch(ctx, set, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return fmt.Errorf("changing the finalizer: %w", err)
	}
	r.notes.wrote(set)
	return nil
}
