// Package follow lets a command wait for API objects to reach a state, across broken watches.
package follow

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// judgeEvery bounds the work that a busy fleet causes.
	judgeEvery = 200 * time.Millisecond
	retryAfter = time.Second
)

// State is how far a wait has come.
type State struct {
	Done bool
	// Lines say what is still awaited. Each is shown when it first appears.
	Lines []string
}

// Source is a Mirror of any kind.
type Source interface {
	run(context.Context, client.WithWatch, func(error))
	current() bool
}

// Until keeps the mirrors current and calls judge when they change, until that is done or
// fails, or ctx ends. It does not judge while a mirror is cut off from the server.
func Until(ctx context.Context, c client.WithWatch, progress func(string), judge func() (State, error), mirrors ...Source) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	changed, broken := make(chan struct{}, 1), make(chan error, 1)
	for _, m := range mirrors {
		running.Go(func() {
			m.run(ctx, c, func(err error) {
				switch {
				case err == nil:
					offer(changed, struct{}{})
				case apierrors.IsForbidden(err), apierrors.IsUnauthorized(err), meta.IsNoMatchError(err):
					cancel(err)
				default:
					offer(broken, err)
				}
			})
		})
	}

	var last State
	shown := map[string]bool{}
	show := func(state State) {
		now := make(map[string]bool, len(state.Lines))
		for _, line := range state.Lines {
			if now[line] = true; !shown[line] {
				progress(line)
			}
		}
		last, shown = state, now
	}
	for {
		select {
		case <-ctx.Done():
			return errors.Join(context.Cause(ctx), last.err())
		case err := <-broken:
			show(State{Lines: []string{fmt.Sprintf("cannot read from the API server, and trying again: %v", err)}})
		case <-changed:
			if slices.ContainsFunc(mirrors, func(m Source) bool { return !m.current() }) {
				continue
			}
			state, err := judge()
			if err != nil || state.Done {
				return err
			}
			show(state)
			pause(ctx, judgeEvery)
		}
	}
}

func (s State) err() error {
	if len(s.Lines) == 0 {
		return nil
	}
	// Lines quote servers, so only these line breaks may reach the terminal.
	lines := make([]string, len(s.Lines))
	for i, line := range s.Lines {
		lines[i] = strings.ReplaceAll(line, "\n", " ")
	}
	return errors.New(strings.Join(lines, "\n"))
}

func offer[T any](ch chan<- T, value T) {
	select {
	case ch <- value:
	default:
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// Mirror is a copy of some objects of one kind, which Until keeps current. Do not change them.
type Mirror[T client.Object] struct {
	empty client.ObjectList
	opts  []client.ListOption

	mu      sync.Mutex
	objects map[client.ObjectKey]T
	synced  bool
}

// NewMirror mirrors the objects that listing with opts would put in the empty list.
func NewMirror[T client.Object](empty client.ObjectList, opts ...client.ListOption) *Mirror[T] {
	return &Mirror[T]{empty: empty, opts: opts}
}

// Named selects the object of one name.
func Named(name string) client.ListOption { return client.MatchingFields{"metadata.name": name} }

// Get returns an object, or nil.
func (m *Mirror[T]) Get(key client.ObjectKey) T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.objects[key]
}

// All returns the objects in no order.
func (m *Mirror[T]) All() []T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.objects))
}

func (m *Mirror[T]) current() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.synced
}

// run differs from an informer in that each list is a consistent read, so that a
// command never judges a state from before its own write.
func (m *Mirror[T]) run(ctx context.Context, c client.WithWatch, notify func(error)) {
	for ctx.Err() == nil {
		err := m.listAndWatch(ctx, c, notify)
		m.mu.Lock()
		m.synced = false
		m.mu.Unlock()
		if err != nil && ctx.Err() == nil {
			notify(err)
		}
		pause(ctx, retryAfter)
	}
}

func (m *Mirror[T]) listAndWatch(ctx context.Context, c client.WithWatch, notify func(error)) error {
	list := m.empty.DeepCopyObject().(client.ObjectList) //nolint:forcetypeassert // A copy has the type of its original.
	if err := c.List(ctx, list, m.opts...); err != nil {
		return err
	}
	objects := map[client.ObjectKey]T{}
	if err := meta.EachListItem(list, func(item runtime.Object) error {
		object, ok := item.(T)
		if !ok {
			return fmt.Errorf("%T holds no %T", list, object)
		}
		objects[client.ObjectKeyFromObject(object)] = object
		return nil
	}); err != nil {
		return err
	}
	m.mu.Lock()
	m.objects, m.synced = objects, true
	m.mu.Unlock()
	notify(nil)

	from := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.GetResourceVersion()}}
	w, err := c.Watch(ctx, list, append(slices.Clone(m.opts), from)...)
	if err != nil {
		return err
	}
	defer w.Stop()
	for event := range w.ResultChan() {
		object, ok := event.Object.(T)
		if !ok {
			// The watch broke or expired. The next list tells whether that matters.
			break
		}
		m.mu.Lock()
		if key := client.ObjectKeyFromObject(object); event.Type == watch.Deleted {
			delete(m.objects, key)
		} else {
			m.objects[key] = object
		}
		m.mu.Unlock()
		notify(nil)
	}
	return nil
}
