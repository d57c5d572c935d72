// Package dependency keeps, in each member's namespace on the hub, one carrier for
// every dependency that the member's Assignments name.
package dependency

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	"github.com/fedset/fedset/internal/dependency"
	"github.com/fedset/fedset/internal/names"
)

// Names of cache indexes.
const (
	// byNamed finds the Assignments, and the carriers of ServiceAccounts, that name a dependency.
	byNamed   = "dependency.named"
	byCarried = "dependency.carried"
	byFollows = "dependency.follows"
)

// recentSources is how many objects are held with their data, so that one read serves all members.
const recentSources = 16

// request is one dependency of one member.
type request struct {
	// Namespace is the member's namespace on the hub.
	Namespace string
	Ref       dependency.Ref
}

// Setup adds the carrier reconciler to the manager. Nothing travels from the closed namespaces.
func Setup(mgr manager.Manager, closed []string, workers int) (*Followers, error) {
	metadata, err := dependency.NewCache(mgr)
	if err != nil {
		return nil, err
	}
	r := &reconciler{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), metadata: metadata, events: mgr.GetEventRecorder("fedset-hub"),
		templates: dependency.NewTemplates(), recent: lru.New(recentSources), closed: closed,
	}
	if err := r.index(mgr.GetFieldIndexer(), metadata); err != nil {
		return nil, fmt.Errorf("indexing dependencies: %w", err)
	}
	b := builder.TypedControllerManagedBy[request](mgr).Named("dependency").
		WithOptions(controller.TypedOptions[request]{
			MaxConcurrentReconciles: workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[request](100*time.Millisecond, 30*time.Second),
		}).
		Watches(&federation.Assignment{}, handler.TypedEnqueueRequestsFromMapFunc(r.onAssignment), builder.WithPredicates(predicate.Funcs{UpdateFunc: r.namesChanged}))
	for _, kind := range dependency.Kinds() {
		b.WatchesRawSource(source.TypedKind(metadata, kind.Metadata(), handler.TypedEnqueueRequestsFromMapFunc(r.onObject(kind))))
	}
	return &Followers{metadata}, b.Complete(r)
}

func (r *reconciler) index(assignments, metadata client.FieldIndexer) error {
	ctx := context.Background()
	return errors.Join(
		assignments.IndexField(ctx, &federation.Assignment{}, byNamed, func(o client.Object) []string { return keys(r.named(o)) }),
		metadata.IndexField(ctx, dependency.Secret.Metadata(), byNamed, func(o client.Object) []string { return keys(dependency.Pulls(o)) }),
		metadata.IndexField(ctx, dependency.Secret.Metadata(), byCarried, func(o client.Object) []string {
			if ref, ok := dependency.Carried(o); ok {
				return []string{ref.String()}
			}
			return nil
		}),
		metadata.IndexField(ctx, dependency.Service.Metadata(), byFollows, func(o client.Object) []string {
			if set := o.GetLabels()[federation.FollowLabel]; set != "" {
				return []string{set}
			}
			return nil
		}),
		inform(ctx, r.metadata, dependency.ConfigMap, dependency.ServiceAccount),
	)
}

func inform(ctx context.Context, c cache.Cache, kinds ...dependency.Kind) error {
	for _, kind := range kinds {
		if _, err := c.GetInformer(ctx, kind.Metadata()); err != nil {
			return err
		}
	}
	return nil
}

func keys(refs dependency.Refs) (out []string) {
	for ref := range refs {
		out = append(out, ref.String())
	}
	return out
}

func requests(namespace string, refs dependency.Refs) (out []request) {
	for ref := range refs {
		out = append(out, request{namespace, ref})
	}
	return out
}

// named returns what an Assignment names, if it is in a member's namespace.
func (r *reconciler) named(o client.Object) dependency.Refs {
	a, ok := o.(*federation.Assignment)
	if _, placed := names.Cluster(o.GetNamespace()); !ok || !placed {
		return nil
	}
	return r.templates.OfOrder(a)
}

func (r *reconciler) namesChanged(e event.UpdateEvent) bool {
	return !r.named(e.ObjectOld).Equal(r.named(e.ObjectNew))
}

func (r *reconciler) onAssignment(_ context.Context, a client.Object) []request {
	return requests(a.GetNamespace(), r.named(a))
}

// onObject maps a carrier to itself and its pull Secrets, and any other object to its carriers.
func (r *reconciler) onObject(kind dependency.Kind) handler.TypedMapFunc[*metav1.PartialObjectMetadata, request] {
	return func(ctx context.Context, o *metav1.PartialObjectMetadata) (out []request) {
		if ref, ok := dependency.Carried(o); ok && kind == dependency.Secret {
			return append(requests(o.Namespace, dependency.Pulls(o)), request{o.Namespace, ref})
		}
		carriers := dependency.Secret.MetadataList()
		if err := r.metadata.List(ctx, carriers, client.MatchingFields{byCarried: kind.Of(o).String()}); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Listing carriers")
		}
		for i := range carriers.Items {
			out = append(out, request{carriers.Items[i].Namespace, kind.Of(o)})
		}
		return out
	}
}

// Followers finds the Services that are labelled to follow a set.
type Followers struct{ metadata cache.Cache }

// Of returns the names of the set's followers, sorted.
func (f *Followers) Of(ctx context.Context, set client.Object) ([]string, error) {
	list := dependency.Service.MetadataList()
	if err := f.metadata.List(ctx, list, client.InNamespace(set.GetNamespace()), client.MatchingFields{byFollows: set.GetName()}); err != nil {
		return nil, fmt.Errorf("listing the Services that follow the set: %w", err)
	}
	var services []string
	for i := range list.Items {
		services = append(services, list.Items[i].Name)
	}
	slices.Sort(services)
	return services, nil
}

// Source yields the sets whose followers may have changed.
func (f *Followers) Source() source.Source {
	return source.Kind(f.metadata, dependency.Service.Metadata(), handler.TypedEnqueueRequestsFromMapFunc(
		func(_ context.Context, service *metav1.PartialObjectMetadata) []reconcile.Request {
			if set := service.Labels[federation.FollowLabel]; set != "" {
				return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: service.Namespace, Name: set}}}
			}
			return nil
		}))
}
