package dependency

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/condition"
	"github.com/fedset/fedset/internal/dependency"
)

// maxNotice is the limit of an Assignment's status.notice.
const maxNotice = 256

// Delivery is where a set's dependencies stand.
type Delivery struct {
	// Notice tells the hub's user of those that are not as on the hub.
	Notice string
	// Err joins the writes that failed, and are to be tried again.
	Err error

	namespace string
	templates dependency.Templates
	followers dependency.Refs
	// needed is all that the order names, and pending is the part that Pods must wait for.
	needed, pending dependency.Refs
}

// Ready reports whether Pods of a template may start.
func (d *Delivery) Ready(template *runtime.RawExtension) bool {
	return !d.pending.HasAny(d.followers.Union(d.templates.Of(d.namespace, template)).UnsortedList()...)
}

// Names reports whether an order names any dependency.
func (k *Keeper) Names(a *federation.Assignment) bool { return len(k.templates.OfOrder(a)) > 0 }

// Deliver brings the copies that an order names, and those that the set still holds,
// in line with their carriers, which hub reads. The set's namespace must exist and be accepted.
func (k *Keeper) Deliver(ctx context.Context, hub client.Reader, set types.NamespacedName, a *federation.Assignment) *Delivery {
	d := &Delivery{
		namespace: set.Namespace, templates: k.templates, followers: dependency.Followers(set.Namespace, &a.Spec),
		needed: k.templates.OfOrder(a), pending: dependency.Refs{},
	}
	var notes []string
	deliver := func(ref dependency.Ref) (pulls dependency.Refs) {
		carrier := &corev1.Secret{}
		if err := hub.Get(ctx, client.ObjectKey{Namespace: a.Namespace, Name: ref.CarrierName()}, carrier, client.UnsafeDisableDeepCopy); err != nil {
			d.Err = errors.Join(d.Err, client.IgnoreNotFound(err))
			d.pending.Insert(ref)
			return nil
		}
		note, err := k.apply(ctx, set.Name, ref, carrier)
		if err != nil {
			if ref.Kind == dependency.Secret {
				err = dependency.Redact(err)
			}
			if d.Err = errors.Join(d.Err, fmt.Errorf("writing %s: %w", ref, err)); refused(err) {
				note = "is refused by the member: " + err.Error()
			} else {
				d.pending.Insert(ref)
			}
		}
		if note != "" {
			notes = append(notes, fmt.Sprintf("%s %s %s", ref.Kind, ref.Name, note))
		}
		return dependency.Pulls(carrier)
	}

	for _, ref := range dependency.Sorted(d.needed) {
		k.need(set, ref)
		// Secrets sort before ServiceAccounts, so none is delivered twice.
		for _, pull := range dependency.Sorted(deliver(ref)) {
			if !d.needed.Has(pull) {
				d.needed.Insert(pull)
				k.need(set, pull)
				deliver(pull)
			}
			if d.pending.Has(pull) {
				d.pending.Insert(ref)
			}
		}
	}
	k.keepOnly(set, d.needed)
	held, err := k.held(ctx, set)
	d.Err = errors.Join(d.Err, err)
	for _, ref := range dependency.Sorted(held.Difference(d.needed)) {
		deliver(ref)
	}
	d.Notice = condition.Clip(strings.Join(notes, "; "), maxNotice)
	return d
}

// refused tells the server's verdict, after which Pods wait no longer, from a passing failure.
func refused(err error) bool {
	var status apierrors.APIStatus
	return errors.As(err, &status) && !Stale(err) && !apierrors.IsTooManyRequests(err) && !apierrors.IsTimeout(err) &&
		!apierrors.IsServerTimeout(err) && !apierrors.IsServiceUnavailable(err)
}

// Stale reports whether a write failed only because another came first.
func Stale(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err)
}

// apply makes one copy match its carrier, or says why it does not.
func (k *Keeper) apply(ctx context.Context, set string, ref dependency.Ref, carrier *corev1.Secret) (note string, err error) {
	const own = "is the member's own, and is used as it is"
	cached, err := k.lookUp(ctx, ref)
	if err != nil {
		return "", err
	}
	agreed := func(o client.Object) string {
		return o.GetResourceVersion() + "/" + string(carrier.UID) + "/" + carrier.ResourceVersion
	}
	if checked, _ := k.checked.Get(ref); cached != nil && checked == agreed(cached) {
		return "", nil
	}
	parcel := dependency.Unpack(ref, carrier)
	switch {
	case parcel.Withheld != "":
		return "does not travel, as " + parcel.Withheld, nil
	case cached != nil && !ours(ref.Kind, cached):
		return own, nil
	case parcel.Object == nil && cached != nil && isCopy(cached):
		return "is gone from the hub, and its copy stays", nil
	case parcel.Object == nil:
		return "", nil
	}

	have := ref.Kind.New()
	switch err := k.live.Get(ctx, ref.Key(), have); {
	case client.IgnoreNotFound(err) != nil:
		return "", err
	case err == nil && !ours(ref.Kind, have):
		return own, nil
	case err == nil && !isCopy(have):
		if needed, err := k.neededLocally(ctx, ref); needed || err != nil {
			return own, err
		}
	}
	if have.GetDeletionTimestamp() != nil {
		return "is being deleted in the member, and comes back once its finalizers are done", nil
	}
	written, err := k.write(ctx, parcel, have, k.holder(ctx, set, ref, holderOf(have)))
	if err == nil {
		k.checked.Add(ref, agreed(written))
	}
	return "", err
}

// neededLocally reports whether a set of the member's own names the Service that the agent made.
func (k *Keeper) neededLocally(ctx context.Context, ref dependency.Ref) (bool, error) {
	var sets workloads.InstanceSetList
	err := k.client.List(ctx, &sets, client.InNamespace(ref.Namespace), client.UnsafeDisableDeepCopy)
	return slices.ContainsFunc(sets.Items, func(set workloads.InstanceSet) bool {
		return set.Spec.Grant == nil && dependency.OfInstance(set.Namespace, &set.Spec.InstanceTemplate).Has(ref)
	}), err
}

// holder lets a copy keep its holder, unless that is gone and will never give an order.
func (k *Keeper) holder(ctx context.Context, set string, ref dependency.Ref, current string) string {
	if current == "" || !k.needing(ref).Has(current) &&
		apierrors.IsNotFound(k.client.Get(ctx, client.ObjectKey{Namespace: ref.Namespace, Name: current}, &workloads.InstanceSet{})) {
		return set
	}
	return current
}

// write returns the copy as it is afterwards. have is empty if there is none yet.
func (k *Keeper) write(ctx context.Context, p dependency.Parcel, have client.Object, holder string) (client.Object, error) {
	// The client decodes its answers into what it writes, and the parcel shares memory with a cache.
	hub, ok := p.Object.DeepCopyObject().(client.Object)
	if !ok {
		return nil, fmt.Errorf("%T is no object", p.Object)
	}
	want, replace := render(hub, have, holder)
	switch {
	case have.GetUID() == "":
		return want, k.client.Create(ctx, want)
	case equal(have, want):
		return have, nil
	case !replace:
		return want, k.client.Update(ctx, want)
	}
	// The old copy goes only if the new one would be admitted.
	trial, _ := render(hub, p.Ref.Kind.New(), holder)
	if err := k.client.Create(ctx, trial, client.DryRunAll); client.IgnoreAlreadyExists(err) != nil {
		return nil, err
	}
	if err := k.client.Delete(ctx, have, client.Preconditions{ResourceVersion: new(have.GetResourceVersion())}); err != nil {
		return nil, err
	}
	want, _ = render(hub, p.Ref.Kind.New(), holder)
	return want, k.client.Create(ctx, want)
}
