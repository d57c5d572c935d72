package instanceset

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

// overlay holds, by name, our writes to Instances that the cache has yet to
// show. Without it a stale cache would double creations and spend a budget twice.
type overlay map[string]*write

type write struct {
	// instance is the result of the write, or nil if the Instance is gone.
	instance *workloads.Instance
	// cached says that the cache has had this Instance, so its absence means that it is gone.
	cached bool
	// unsure says that the write failed, and may or may not have happened.
	unsure bool
	at     time.Time
}

// cacheLag is how long we trust a creation that the cache does not show. An
// Instance that was deleted at once may never show there.
const cacheLag = 10 * time.Second

// goneFor is how long we remember an Instance that went before the cache showed it.
// The cache may yet replay its life, and it must not count as available then.
const goneFor = 10 * time.Minute

// newer reports whether a is a later version of an object than b.
func newer(a, b metav1.Object) bool {
	order, err := resourceversion.CompareResourceVersion(a.GetResourceVersion(), b.GetResourceVersion())
	return err == nil && order > 0
}

// listInstances returns the set's Instances by name, with our own writes.
func (p *pass) listInstances(ctx context.Context) (map[string]*workloads.Instance, error) {
	var list workloads.InstanceList
	if err := p.client.List(ctx, &list, listOf(client.ObjectKeyFromObject(p.set))...); err != nil {
		return nil, fmt.Errorf("listing Instances: %w", err)
	}
	instances := make(map[string]*workloads.Instance, len(list.Items))
	for i := range list.Items {
		if in := &list.Items[i]; metav1.IsControlledBy(in, p.set) {
			instances[in.Name] = in
		}
	}
	for name, w := range p.overlay {
		cached := instances[name]
		w.cached = w.cached || cached != nil
		if w.unsure || !w.cached && w.instance != nil && p.now.Sub(w.at) >= cacheLag {
			if err := p.verify(ctx, name, w); err != nil {
				return nil, err
			}
		}
		switch {
		case cached == nil && (w.cached || p.now.Sub(w.at) >= goneFor), cached != nil && w.shownBy(cached):
			delete(p.overlay, name)
		case w.instance == nil:
			delete(instances, name)
		default:
			instances[name] = w.instance
		}
		if !w.cached && w.instance != nil {
			p.wakeAt(w.at.Add(cacheLag))
		}
	}
	return instances, nil
}

func (w *write) shownBy(cached *workloads.Instance) bool {
	if w.instance == nil {
		return cached.DeletionTimestamp != nil
	}
	return !newer(w.instance, cached)
}

// verify asks the API server what became of a write.
func (p *pass) verify(ctx context.Context, name string, w *write) error {
	in := &workloads.Instance{}
	err := p.live.Get(ctx, client.ObjectKey{Namespace: p.set.Namespace, Name: name}, in)
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("reading Instance %s: %w", name, err)
	}
	if err != nil || !metav1.IsControlledBy(in, p.set) {
		in = nil
	}
	w.instance, w.unsure, w.at = in, false, p.now
	return nil
}

// record notes a write to an Instance, whose result is in unless it failed.
func (o overlay) record(name string, in *workloads.Instance, created bool, err error, now time.Time) {
	cached := !created
	if earlier := o[name]; earlier != nil {
		cached = earlier.cached
	}
	o[name] = &write{instance: in, cached: cached, unsure: err != nil, at: now}
}
