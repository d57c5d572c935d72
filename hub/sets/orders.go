package sets

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/condition"
	"github.com/fedset/fedset/placement/fleet"
)

// give writes the orders. Each is safe whether or not the others land, so one failure stops none.
func (r *reconciler) give(ctx context.Context, set *workloads.InstanceSet, last map[string]*federation.Assignment, orders []fleet.Order) error {
	key := client.ObjectKeyFromObject(set)
	var errs []error
	for _, order := range orders {
		if order.Spec != nil && r.roster.Member(order.Cluster).Health.Heard {
			r.meter.edits.ordering(set, order.Cluster, order.Spec.Grant.Sequence)
		}
		written, err := r.write(ctx, assignmentKey(key, order.Cluster), last[order.Cluster], order.Spec)
		if err != nil {
			// Not wrapped: a conflict here must not pass for one on the set.
			errs = append(errs, fmt.Errorf("writing the Assignment for cluster %s: %s", order.Cluster, err.Error()))
			continue
		}
		log.FromContext(ctx).V(1).Info("Gave an order", "cluster", order.Cluster, "deleted", order.Spec == nil)
		r.ledger.confirm(key, order.Cluster, written)
	}
	if len(errs) == 0 {
		r.meter.edits.ordered(set)
	}
	if r.notes.startsFailing(key, len(errs) > 0) && ctx.Err() == nil {
		r.events.Eventf(set, nil, corev1.EventTypeWarning, "OrderFailed", "Reconcile", "%s", condition.Clip(errs[0].Error(), condition.MaxMessage))
	}
	return errors.Join(errs...)
}

func (r *reconciler) write(ctx context.Context, key client.ObjectKey, last *federation.Assignment, spec *federation.AssignmentSpec) (*federation.Assignment, error) {
	a := &federation.Assignment{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
	var err error
	switch {
	case spec == nil:
		return nil, client.IgnoreNotFound(r.client.Delete(ctx, a, client.Preconditions{UID: &last.UID}))
	case last == nil:
		spec.DeepCopyInto(&a.Spec)
		err = r.client.Create(ctx, a)
	default:
		var patch []byte
		if patch, err = replaceOrder(last.Spec.Grant.ID, spec); err == nil {
			err = r.client.Patch(ctx, a, client.RawPatch(types.JSONPatchType, patch))
		}
	}
	a.ManagedFields = nil
	return a, err
}

// replaceOrder locks on the last order's id. A lock on the resource version would conflict with the agent's status writes.
func replaceOrder(lastID string, spec *federation.AssignmentSpec) ([]byte, error) {
	id, err := json.Marshal(lastID)
	if err != nil {
		return nil, err
	}
	value, err := json.Marshal(spec)
	return fmt.Appendf(nil, `[{"op":"test","path":"/spec/grant/id","value":%s},{"op":"replace","path":"/spec","value":%s}]`, id, value), err
}

// resolveDoubts reads the Assignments whose last write has no known outcome.
func (r *reconciler) resolveDoubts(ctx context.Context, set types.NamespacedName) error {
	for _, cluster := range r.ledger.doubtful(set) {
		a := &federation.Assignment{}
		if err := r.live.Get(ctx, assignmentKey(set, cluster), a); apierrors.IsNotFound(err) {
			a = nil
		} else if err != nil {
			return fmt.Errorf("reading the Assignment for cluster %s: %w", cluster, err)
		}
		r.ledger.confirm(set, cluster, a)
	}
	return nil
}

// sweep deletes the finished Assignments of a set that is gone. Others stay: a set
// that vanished gave no order, and may be about to be restored.
func (r *reconciler) sweep(ctx context.Context, set types.NamespacedName) error {
	var errs []error
	orphans := map[string]*federation.Assignment{}
	for cluster, a := range r.ledger.of(set) {
		switch {
		case fleet.Removed(a):
			_, err := r.write(ctx, client.ObjectKeyFromObject(a), a, nil)
			if errs = append(errs, err); err == nil {
				r.ledger.confirm(set, cluster, nil)
			}
		case a.Spec.Remove == "":
			orphans[cluster] = a
		}
	}
	for _, cluster := range r.notes.noteOrphans(set, slices.Collect(maps.Keys(orphans))) {
		r.events.Eventf(orphans[cluster], nil, corev1.EventTypeWarning, "SetMissing", "Reconcile",
			"InstanceSet %s is gone and gave no order to delete, so its copy keeps running; apply the set again to manage or delete it", set)
	}
	return errors.Join(errs...)
}
