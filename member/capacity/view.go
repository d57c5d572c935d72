package capacity

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

const (
	pageSize   = 250
	takingRoom = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"
)

// View follows all Nodes and Pods of a cluster, and keeps only what room depends on.
// It costs nothing until the first call of Snapshot.
type View struct {
	client corev1client.CoreV1Interface
	nodes  *store[*corev1.Node, node]
	pods   *store[*corev1.Pod, pod]
	wanted chan struct{}
	want   func()
}

// NewView returns a view that calls changed, which must not block, whenever a Snapshot may differ from the last.
func NewView(cfg *rest.Config, httpClient *http.Client, changed func()) (*View, error) {
	cfg = rest.CopyConfig(cfg)
	cfg.ContentType, cfg.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON
	client, err := corev1client.NewForConfigAndClient(cfg, httpClient)
	if err != nil {
		return nil, fmt.Errorf("creating a client for Nodes and Pods: %w", err)
	}
	v := &View{
		client: client, wanted: make(chan struct{}),
		nodes: newStore(leanNode, (*node).equal, changed), pods: newStore(leanPod, (*pod).equal, changed),
	}
	v.want = sync.OnceFunc(func() { close(v.wanted) })
	return v, nil
}

// Start runs the view until ctx ends.
func (v *View) Start(ctx context.Context) error {
	select {
	case <-v.wanted:
	case <-ctx.Done():
		return nil
	}
	nodes, pods := v.client.Nodes(), v.client.Pods(metav1.NamespaceAll)
	var running sync.WaitGroup
	running.Go(func() { follow(ctx, v.nodes, &corev1.Node{}, "", nodes.List, nodes.Watch) })
	running.Go(func() { follow(ctx, v.pods, &corev1.Pod{}, takingRoom, pods.List, pods.Watch) })
	running.Wait()
	return nil
}

// Snapshot waits until the view has synced. It returns false if ctx ends first.
func (v *View) Snapshot(ctx context.Context) (*Snapshot, bool) {
	v.want()
	for _, synced := range []chan struct{}{v.nodes.synced, v.pods.synced} {
		select {
		case <-synced:
		case <-ctx.Done():
			return nil, false
		}
	}
	v.nodes.mu.Lock()
	defer v.nodes.mu.Unlock()
	v.pods.mu.Lock()
	defer v.pods.mu.Unlock()
	return newSnapshot(v.nodes.items, v.pods.items), true
}

type listMeta interface {
	runtime.Object
	metav1.ListInterface
}

// follow keeps a store current. Where the server cannot stream a list, an informer
// would hold every full object at once, so this one is trimmed page by page.
func follow[O metav1.Object, T any, L listMeta](
	ctx context.Context, s *store[O, T], kind O, selector string,
	listPage func(context.Context, metav1.ListOptions) (L, error), watchFrom cache.WatchFuncWithContext,
) {
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			all := &metav1.List{}
			for options := (metav1.ListOptions{FieldSelector: selector, Limit: pageSize}); ; {
				page, err := listPage(ctx, options)
				if err != nil {
					return nil, err
				}
				err = meta.EachListItem(page, func(object runtime.Object) error {
					e, err := s.entryOf(object)
					all.Items = append(all.Items, runtime.RawExtension{Object: e})
					return err
				})
				all.ResourceVersion, options.Continue = page.GetResourceVersion(), page.GetContinue()
				if err != nil || options.Continue == "" {
					return all, err
				}
			}
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = selector
			return watchFrom(ctx, options)
		},
	}
	cache.NewReflectorWithOptions(source, kind, s, cache.ReflectorOptions{Name: "capacity"}).RunWithContext(ctx)
}

// store is a reflector's store that keeps a T for each object of type O.
type store[O metav1.Object, T any] struct {
	// lean returns nil for an object of no interest.
	lean       func(O) *T
	equal      func(a, b *T) bool
	changed    func()
	synced     chan struct{}
	markSynced func()

	mu    sync.Mutex
	items map[string]*T
}

var _ cache.TransformingStore = (*store[*corev1.Pod, pod])(nil)

func newStore[O metav1.Object, T any](lean func(O) *T, equal func(a, b *T) bool, changed func()) *store[O, T] {
	s := &store[O, T]{lean: lean, equal: equal, changed: changed, synced: make(chan struct{}), items: map[string]*T{}}
	s.markSynced = sync.OnceFunc(func() { close(s.synced) })
	return s
}

// entry carries a trimmed object through a reflector. It is never changed.
type entry[T any] struct {
	name  cache.ObjectName
	value *T
}

func (e *entry[T]) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (e *entry[T]) DeepCopyObject() runtime.Object   { return e }
func (e *entry[T]) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: e.name.Namespace, Name: e.name.Name}
}

func (s *store[O, T]) entryOf(object any) (*entry[T], error) {
	switch o := object.(type) {
	case *entry[T]:
		return o, nil
	case O:
		return &entry[T]{name: cache.MetaObjectToName(o), value: s.lean(o)}, nil
	}
	return nil, fmt.Errorf("unexpected object of type %T", object)
}

func (s *store[O, T]) Transformer() cache.TransformFunc {
	return func(object any) (any, error) { return s.entryOf(object) }
}

func (s *store[O, T]) Resync() error        { return nil }
func (s *store[O, T]) Add(object any) error { return s.Update(object) }

func (s *store[O, T]) Update(object any) error {
	e, err := s.entryOf(object)
	if err == nil {
		s.set(e.name.String(), e.value)
	}
	return err
}

func (s *store[O, T]) Delete(object any) error {
	e, err := s.entryOf(object)
	if err == nil {
		s.set(e.name.String(), nil)
	}
	return err
}

func (s *store[O, T]) set(key string, value *T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch old := s.items[key]; {
	case old == value, old != nil && value != nil && s.equal(old, value):
		return
	case value == nil:
		delete(s.items, key)
	default:
		s.items[key] = value
	}
	s.changed()
}

func (s *store[O, T]) Replace(objects []any, _ string) error {
	items := make(map[string]*T, len(objects))
	for _, object := range objects {
		e, err := s.entryOf(object)
		if err != nil {
			return err
		}
		if e.value != nil {
			items[e.name.String()] = e.value
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.items = items
	s.markSynced()
	s.changed()
	return nil
}
