package dashboard

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/condition"
	"github.com/fedset/fedset/internal/scheme"
)

const (
	probeInterval = 3 * time.Second
	probeTimeout  = 10 * time.Second
)

// Fleet is what is known of a hub. Its objects are shared, and must not be changed.
type Fleet struct {
	Hub, Namespace string
	// Stale says why the objects may be out of date. It is empty while they are live.
	Stale    string
	Clusters []*federation.MemberCluster
	Sets     []*workloads.InstanceSet
}

// Watcher follows a hub's clusters and federated sets.
type Watcher struct {
	client         client.WithWatch
	hub, namespace string

	mu             sync.Mutex
	stale          string
	clusters, sets cache.Store
}

// Watch checks that the hub can be read, and follows it until ctx ends. An empty namespace means all.
func Watch(ctx context.Context, cfg *rest.Config, namespace string) (*Watcher, error) {
	// Discovery heeds no context, and these two kinds need none.
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(federation.GroupVersion.WithKind("MemberCluster"), meta.RESTScopeRoot)
	mapper.Add(workloads.GroupVersion.WithKind("InstanceSet"), meta.RESTScopeNamespace)
	c, err := client.NewWithWatch(cfg, client.Options{Scheme: scheme.New(), Mapper: mapper})
	if err != nil {
		return nil, err
	}
	w := &Watcher{client: c, hub: cfg.Host, namespace: namespace, stale: "Loading the fleet from the hub."}
	if err := w.probe(ctx); apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("%s is not a hub: choose one with --context, or run fedset init", cfg.Host)
	} else if err != nil {
		return nil, err
	}
	// An informer does not tell when it has caught up after a failure, so each failure starts new ones.
	go wait.JitterUntilWithContext(logr.NewContext(ctx, logr.Discard()), func(ctx context.Context) {
		err := w.follow(ctx)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.stale = "The connection to the hub is lost: " + condition.Clip(err.Error(), condition.MaxMessage)
	}, probeInterval, 1, true)
	return w, nil
}

// Fleet returns what was last seen.
func (w *Watcher) Fleet() Fleet {
	w.mu.Lock()
	defer w.mu.Unlock()
	return Fleet{
		Hub: w.hub, Namespace: w.namespace, Stale: w.stale,
		Clusters: contents[*federation.MemberCluster](w.clusters), Sets: contents[*workloads.InstanceSet](w.sets),
	}
}

func contents[T client.Object](store cache.Store) (objects []T) {
	if store == nil {
		return nil
	}
	for _, item := range store.List() {
		if object, ok := item.(T); ok {
			objects = append(objects, object)
		}
	}
	return objects
}

// follow runs informers until something fails, and returns that.
func (w *Watcher) follow(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	// A watch whose packets are dropped looks like a quiet one.
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := w.probe(ctx); err != nil {
			fail(err)
		}
	}, probeInterval)
	clusters := w.inform(ctx, fail, &federation.MemberCluster{}, &federation.MemberClusterList{}, "", "")
	sets := w.inform(ctx, fail, &workloads.InstanceSet{}, &workloads.InstanceSetList{}, w.namespace, federation.PolicyLabel)
	if cache.WaitForCacheSync(ctx.Done(), clusters.HasSynced, sets.HasSynced) {
		w.mu.Lock()
		w.stale, w.clusters, w.sets = "", clusters.GetStore(), sets.GetStore()
		w.mu.Unlock()
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

func (w *Watcher) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if err := w.client.List(ctx, &federation.MemberClusterList{}, client.Limit(1)); err != nil {
		return fmt.Errorf("listing MemberClusters: %w", err)
	}
	if err := w.client.List(ctx, &workloads.InstanceSetList{}, client.Limit(1), client.InNamespace(w.namespace)); err != nil {
		return fmt.Errorf("listing InstanceSets: %w", err)
	}
	return nil
}

func (w *Watcher) inform(ctx context.Context, fail func(error), object client.Object, empty client.ObjectList, namespace, selector string) cache.SharedInformer {
	options := func(raw metav1.ListOptions) *client.ListOptions {
		raw.LabelSelector = selector
		return &client.ListOptions{Namespace: namespace, Limit: raw.Limit, Continue: raw.Continue, Raw: &raw}
	}
	informer := cache.NewSharedInformer(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
			list := empty.DeepCopyObject().(client.ObjectList)
			return list, w.client.List(ctx, list, options(raw))
		},
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			events, err := w.client.Watch(ctx, empty, options(raw))
			// The informer would retry this in silence. A refused streaming list falls back on a plain one.
			if err != nil && raw.SendInitialEvents == nil {
				fail(err)
			}
			return events, err
		},
	}, object, 0)
	if err := informer.SetWatchErrorHandler(func(_ *cache.Reflector, err error) { fail(err) }); err != nil {
		fail(err)
	}
	if err := informer.SetTransform(trim); err != nil {
		fail(err)
	}
	go informer.RunWithContext(ctx)
	return informer
}

// trim drops the large parts of an object, which the page does not show.
func trim(item any) (any, error) {
	if object, ok := item.(client.Object); ok {
		object.SetManagedFields(nil)
		object.SetAnnotations(nil)
	}
	if set, ok := item.(*workloads.InstanceSet); ok {
		set.Spec = workloads.InstanceSetSpec{Replicas: set.Spec.Replicas}
	}
	return item, nil
}
