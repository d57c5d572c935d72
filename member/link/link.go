// Package link ties a member to its hub: it follows Assignments, answers them,
// sends heartbeats and reports, and keeps its credential fresh. Without a hub it
// does nothing, and takes nothing down.
package link

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	mcbuilder "sigs.k8s.io/multicluster-runtime/pkg/builder"
	mccontroller "sigs.k8s.io/multicluster-runtime/pkg/controller"
	mchandler "sigs.k8s.io/multicluster-runtime/pkg/handler"
	mcmanager "sigs.k8s.io/multicluster-runtime/pkg/manager"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	carried "github.com/fedset/fedset/internal/dependency"
	"github.com/fedset/fedset/internal/names"
	"github.com/fedset/fedset/internal/provider"
	"github.com/fedset/fedset/member/dependency"
)

const hubCluster multicluster.ClusterName = "hub"

// Options tunes the link.
type Options struct {
	// Workers is the number of Assignments handled at once. The default is 1.
	Workers int
	// HeartbeatInterval is the time between renewals of the Lease. The default is 10 s.
	HeartbeatInterval time.Duration
}

// NewProvider returns the provider that the manager given to Setup must use.
func NewProvider(scheme *runtime.Scheme) *provider.Provider {
	return provider.New(scheme, &federation.Assignment{}, &corev1.Secret{})
}

// Setup adds the link to a manager whose cache holds the hub Secret and no other.
func Setup(mgr mcmanager.Manager, p *provider.Provider, o Options) error {
	local := mgr.GetLocalManager()
	for _, kind := range []client.Object{&workloads.Instance{}, &corev1.Pod{}} {
		if err := local.GetFieldIndexer().IndexField(context.Background(), kind, setIndex, indexBySet); err != nil {
			return fmt.Errorf("indexing %T: %w", kind, err)
		}
	}
	if err := p.IndexField(context.Background(), &federation.Assignment{}, namespaceIndex, indexByNamespace); err != nil {
		return fmt.Errorf("indexing Assignments: %w", err)
	}
	reporter, err := newReporter(local)
	if err != nil {
		return err
	}
	err = builder.ControllerManagedBy(local).Named("hub-credential").For(&corev1.Secret{}).Complete(&connector{
		local: local, provider: p, reporter: reporter, heartbeat: cmp.Or(o.HeartbeatInterval, 10*time.Second),
	})
	if err != nil {
		return err
	}

	keeper, err := dependency.NewKeeper(local)
	if err != nil {
		return err
	}
	r := &reconciler{mgr: mgr, client: local.GetClient(), live: local.GetAPIReader(), dependencies: keeper}
	inMember := []mcbuilder.WatchesOption{mcbuilder.WithEngageWithLocalCluster(true), mcbuilder.WithEngageWithProviderClusters(false)}
	b := mcbuilder.ControllerManagedBy(mgr).Named("assignment")
	for _, kind := range carried.Kinds() {
		b.WatchesRawSource(r.copies(kind))
	}
	return b.
		WatchesRawSource(p.Watch(&federation.Assignment{}, enqueue(setOfAssignment))).
		WatchesRawSource(p.Watch(&corev1.Secret{}, enqueue(r.setsOfCarrier))).
		Watches(&workloads.InstanceSet{}, enqueue(setItself), inMember...).
		Watches(&corev1.Namespace{}, enqueue(r.setsAssignedTo), inMember...).
		WithOptions(mccontroller.Options{
			MaxConcurrentReconciles: o.Workers,
			SkipNameValidation:      mgr.GetControllerOptions().SkipNameValidation,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[mcreconcile.Request](100*time.Millisecond, 30*time.Second),
		}).
		Complete(r)
}

// enqueue gives events of both clusters one key a set, so that no two workers share it.
func enqueue(sets func(context.Context, client.Object) []types.NamespacedName) mchandler.EventHandlerFunc {
	return func(multicluster.ClusterName, cluster.Cluster) mchandler.EventHandler {
		return handler.TypedEnqueueRequestsFromMapFunc(func(ctx context.Context, o client.Object) []mcreconcile.Request {
			var requests []mcreconcile.Request
			for _, key := range sets(ctx, o) {
				requests = append(requests, mcreconcile.Request{ClusterName: hubCluster, Request: reconcile.Request{NamespacedName: key}})
			}
			return requests
		})
	}
}

func setItself(_ context.Context, set client.Object) []types.NamespacedName {
	return []types.NamespacedName{client.ObjectKeyFromObject(set)}
}

func setOfAssignment(_ context.Context, a client.Object) []types.NamespacedName {
	if key, ok := names.Set(a.GetName()); ok {
		return []types.NamespacedName{key}
	}
	return nil
}

func (r *reconciler) setsAssignedTo(ctx context.Context, namespace client.Object) []types.NamespacedName {
	hub, err := r.hub(ctx)
	if err != nil {
		return nil // Engaging the hub delivers every Assignment again.
	}
	var assignments federation.AssignmentList
	if err := hub.GetCache().List(ctx, &assignments, client.MatchingFields{namespaceIndex: namespace.GetName()}, client.UnsafeDisableDeepCopy); err != nil {
		log.FromContext(ctx).Error(err, "Cannot list the Assignments of a namespace", "namespace", namespace.GetName())
		return nil
	}
	var keys []types.NamespacedName
	for i := range assignments.Items {
		keys = append(keys, setOfAssignment(ctx, &assignments.Items[i])...)
	}
	return keys
}

// namespaceIndex finds Assignments by the namespace of their set.
const namespaceIndex = "link.namespace"

func indexByNamespace(a client.Object) []string {
	key, _ := names.Set(a.GetName())
	return []string{key.Namespace}
}
