package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	"github.com/fedset/fedset/member/dependency"
)

const (
	podSecurityLabel = "pod-security.kubernetes.io/enforce"
	// lookAgain paces the waits that no watch is sure to end, such as that for a deleted copy's Pods.
	lookAgain = time.Second
)

// errStale says that a cache has yet to show a write.
var errStale = errors.New("a cache is behind")

// reconciler follows Assignments. Its requests name the set in the member.
type reconciler struct {
	mgr    mcmanager.Manager
	client client.Client
	live   client.Reader
	// dependencies writes what follows the sets.
	dependencies *dependency.Keeper
	// replaced holds, by set, the resourceVersion that our last write replaced: "" for a creation.
	replaced sync.Map
}

// Reconcile brings one copy in line with its Assignment, and answers the hub.
func (r *reconciler) Reconcile(ctx context.Context, req mcreconcile.Request) (reconcile.Result, error) {
	ctx = log.IntoContext(ctx, log.FromContext(ctx).WithValues("InstanceSet", klog.KRef(req.Namespace, req.Name)))
	hub, err := r.hub(ctx)
	if err != nil {
		// The builder drops ErrClusterNotFound. Engaging the hub delivers every Assignment again.
		return reconcile.Result{}, err
	}
	hub.reporter.poke()
	result, err := r.reconcile(ctx, hub, req.NamespacedName)
	if errors.Is(err, errStale) || dependency.Stale(err) {
		return reconcile.Result{RequeueAfter: lookAgain}, nil
	}
	return result, err
}

func (r *reconciler) reconcile(ctx context.Context, hub *session, key types.NamespacedName) (reconcile.Result, error) {
	a, err := hub.assignment(ctx, key)
	if err != nil {
		return reconcile.Result{}, err
	}
	if a == nil {
		r.replaced.Delete(key)
		hub.answers.forget(key)
		r.dependencies.Forget(key)
		return reconcile.Result{}, nil
	}
	facts, err := r.observe(ctx, key, a)
	if err != nil {
		return reconcile.Result{}, err
	}

	d := Decide(a, facts)
	if d.Action == ActionCreate {
		if err := hub.confirm(ctx, a); err != nil {
			return reconcile.Result{}, err
		}
	}
	s, err := r.supply(ctx, hub, key, a, &facts, d)
	if err != nil {
		return reconcile.Result{}, err
	}
	d = s.Decision
	actErr := r.act(ctx, d, facts, hub.podSecurity)
	switch {
	case apierrors.IsConflict(actErr), apierrors.IsAlreadyExists(actErr), apierrors.IsNotFound(actErr):
		return reconcile.Result{}, errStale
	case isRefusal(actErr):
		d.Status = Refused(a, facts, actErr.Error())
	case actErr != nil:
		return reconcile.Result{}, actErr
	}

	wait, err := hub.answer(ctx, key, a, d.Status)
	if err := errors.Join(actErr, err, s.err); err != nil {
		return reconcile.Result{}, err
	}
	if facts.Remaining > 0 {
		wait = lookAgain
	}
	return reconcile.Result{RequeueAfter: cmp.Or(wait, s.again)}, nil
}

func (r *reconciler) hub(ctx context.Context) (*session, error) {
	cl, err := r.mgr.GetCluster(ctx, hubCluster)
	if err != nil {
		return nil, err
	}
	hub, ok := cl.(*session)
	if !ok {
		return nil, fmt.Errorf("cluster %q is a %T, not a hub session", hubCluster, cl)
	}
	return hub, nil
}

func (r *reconciler) act(ctx context.Context, d Decision, facts Facts, podSecurity string) error {
	if d.Action == ActionNone {
		return nil
	}
	before := d.Set.ResourceVersion
	// An older CRD would drop a field in silence, and the copy would never settle.
	strict := client.FieldValidation(metav1.FieldValidationStrict)
	var err error
	switch d.Action {
	case ActionCreate:
		if facts.Namespace == nil {
			err = r.client.Create(ctx, newNamespace(d.Set.Namespace, podSecurity))
		}
		if err == nil {
			err = r.client.Create(ctx, d.Set, strict)
		}
	case ActionUpdate:
		if err = r.client.Update(ctx, d.Set, strict); err == nil && d.Set.ResourceVersion == before {
			return nil
		}
	case ActionDelete:
		// The version guards against a detach annotation that the cache has not seen.
		err = r.client.Delete(ctx, d.Set, client.PropagationPolicy(metav1.DeletePropagationForeground),
			client.Preconditions{UID: &d.Set.UID, ResourceVersion: &before})
	}
	if err == nil {
		r.replaced.Store(client.ObjectKeyFromObject(d.Set), before)
		log.FromContext(ctx).V(1).Info("Wrote the copy", "action", d.Action)
	}
	return err
}

// isRefusal tells the server's verdict from a passing failure. Webhooks may use any code.
func isRefusal(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && !apierrors.IsTooManyRequests(err) && !apierrors.IsTimeout(err) &&
		!apierrors.IsServerTimeout(err) && !apierrors.IsServiceUnavailable(err)
}
