// Package invitations ends each invitation at its member's first heartbeat, or when
// it expires, by deleting its ServiceAccount.
package invitations

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/fedset/fedset/internal/credential"
	"github.com/fedset/fedset/internal/names"
)

// Annotations of an invitation's ServiceAccount, which no member can write.
const (
	ttlAnnotation = "fedset.io/invitation-ttl"
	// heartbeatAnnotation holds the member's last heartbeat before the invitation.
	heartbeatAnnotation = "fedset.io/invited-after"
)

// Terms returns the annotations of a new invitation's ServiceAccount. lastHeartbeat
// is nil for a member that never sent one.
func Terms(ttl time.Duration, lastHeartbeat *metav1.MicroTime) map[string]string {
	return map[string]string{ttlAnnotation: ttl.String(), heartbeatAnnotation: stamp(lastHeartbeat)}
}

func stamp(heartbeat *metav1.MicroTime) string {
	if heartbeat == nil {
		return ""
	}
	return heartbeat.UTC().Format(metav1.RFC3339Micro)
}

// timeLeft is how long an invitation may yet live. One whose terms cannot be read has expired.
func timeLeft(account *corev1.ServiceAccount, heartbeat *metav1.MicroTime, now time.Time) time.Duration {
	ttl, err := time.ParseDuration(account.Annotations[ttlAnnotation])
	if err != nil || heartbeat != nil && stamp(heartbeat) != account.Annotations[heartbeatAnnotation] {
		return 0
	}
	return max(account.CreationTimestamp.Add(ttl).Sub(now), 0)
}

type reconciler struct {
	client   client.Client
	accounts client.Reader
}

// Setup adds the reconciler to a manager whose cache holds the members' Leases.
func Setup(mgr manager.Manager) error {
	// A cache of its own, so that it needs rights to accounts of one name alone.
	accounts, err := cache.New(mgr.GetConfig(), cache.Options{
		HTTPClient: mgr.GetHTTPClient(), Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(),
		DefaultFieldSelector: fields.OneTermEqualSelector("metadata.name", credential.InvitationAccount),
	})
	if err != nil {
		return err
	}
	if err := mgr.Add(accounts); err != nil {
		return err
	}
	invitation := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, o client.Object) []reconcile.Request {
		if _, ok := names.Cluster(o.GetNamespace()); !ok {
			return nil
		}
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: o.GetNamespace(), Name: credential.InvitationAccount}}}
	})
	return builder.ControllerManagedBy(mgr).Named("invitation").
		WatchesRawSource(source.Kind[client.Object](accounts, &corev1.ServiceAccount{}, invitation)).
		Watches(&coordinationv1.Lease{}, invitation).
		Complete(&reconciler{client: mgr.GetClient(), accounts: accounts})
}

// Reconcile deletes an invitation that is used or expired.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	var account corev1.ServiceAccount
	if err := r.accounts.Get(ctx, req.NamespacedName, &account); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	cluster, _ := names.Cluster(req.Namespace)
	var lease coordinationv1.Lease
	if err := r.client.Get(ctx, client.ObjectKey{Namespace: req.Namespace, Name: cluster}, &lease); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	if left := timeLeft(&account, lease.Spec.RenewTime, time.Now()); left > 0 {
		return reconcile.Result{RequeueAfter: left}, nil
	}
	// The UID spares an invitation that has replaced this one.
	if err := r.client.Delete(ctx, &account, client.Preconditions{UID: &account.UID}); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, fmt.Errorf("ending the invitation of %s: %w", cluster, err)
	}
	log.FromContext(ctx).Info("Ended an invitation", "cluster", cluster)
	return reconcile.Result{}, nil
}
