package dependency

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/dependency"
)

// Prune releases the copies that a set holds and its order no longer names, once the set
// has carried that order out. Services stay. It reports whether some wait for Pods to go.
func (k *Keeper) Prune(ctx context.Context, set *workloads.InstanceSet, order *workloads.Grant, d *Delivery) (waiting bool, err error) {
	if set.Status.Grant == nil || dependency.Outgoing(order, set.Status.Grant) || d.pending.HasAny(d.needed.UnsortedList()...) {
		return false, nil
	}
	key := client.ObjectKeyFromObject(set)
	spare, err := k.held(ctx, key)
	if err != nil {
		return false, err
	}
	maps.DeleteFunc(spare, func(ref dependency.Ref, _ sets.Empty) bool {
		return ref.Kind == dependency.Service || d.needed.Has(ref)
	})
	return k.release(ctx, key, spare)
}

// ReleaseAll releases every copy of a set that an order has deleted.
func (k *Keeper) ReleaseAll(ctx context.Context, set types.NamespacedName) error {
	k.Forget(set)
	held, err := k.held(ctx, set)
	if err == nil {
		_, err = k.release(ctx, set, held)
	}
	return err
}

// release deletes the copies that nothing names, and hands on those that another set does.
func (k *Keeper) release(ctx context.Context, set types.NamespacedName, refs dependency.Refs) (waiting bool, err error) {
	if len(refs) == 0 {
		return false, nil
	}
	users, err := k.users(ctx, set, refs)
	if err != nil {
		return false, err
	}
	for ref := range refs {
		user, used := users[ref]
		if user == set.Name {
			waiting = true
			continue
		}
		o, err := k.lookUp(ctx, ref)
		switch {
		case err != nil || o == nil || holderOf(o) != set.Name:
		case used:
			patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"annotations":{%q:%q}}}`, o.ResourceVersion, holderAnnotation, user)
			err = k.client.Patch(ctx, o, client.RawPatch(types.MergePatchType, patch))
		default:
			err = k.client.Delete(ctx, o, client.Preconditions{ResourceVersion: &o.ResourceVersion})
		}
		if err = dependency.Redact(client.IgnoreNotFound(err)); refused(err) {
			// A copy that is left behind must not hold up the removal of its set.
			log.FromContext(ctx).Error(err, "Cannot release a copy", "dependency", ref.String())
		} else if err != nil {
			return false, fmt.Errorf("releasing %s: %w", ref, err)
		}
	}
	return waiting, nil
}

// users returns, for each of refs that anything in the namespace names, one set that does:
// a copy or the member's own, or "" for an Instance of no set.
func (k *Keeper) users(ctx context.Context, leaving types.NamespacedName, refs dependency.Refs) (map[dependency.Ref]string, error) {
	var (
		all       workloads.InstanceSetList
		instances workloads.InstanceList
		pods      corev1.PodList
	)
	namespace := leaving.Namespace
	for _, list := range []client.ObjectList{&all, &instances, &pods} {
		if err := k.client.List(ctx, list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
			return nil, err
		}
	}
	users := map[dependency.Ref]string{}
	use := func(set string, named dependency.Refs) {
		for ref := range named {
			// Another set is the better answer, as it ends the wait.
			if user, used := users[ref]; !used || user == leaving.Name {
				users[ref] = set
			}
		}
	}
	for i := range all.Items {
		set := &all.Items[i]
		use(set.Name, dependency.OfInstance(namespace, &set.Spec.InstanceTemplate))
		if set.Spec.Grant != nil {
			for _, r := range set.Spec.Grant.Revisions {
				use(set.Name, k.templates.Of(namespace, r.Template))
			}
		}
	}
	for i := range instances.Items {
		use(instances.Items[i].Labels[workloads.SetLabel], dependency.OfInstance(namespace, &instances.Items[i].Spec))
	}
	for i := range pods.Items {
		use(pods.Items[i].Labels[workloads.SetLabel], dependency.OfPod(namespace, &pods.Items[i].Spec))
	}
	for ref := range refs {
		for set := range k.needing(ref) {
			use(set, dependency.Refs{ref: {}})
		}
	}
	return users, k.indirectUsers(ctx, refs, users, use)
}

// indirectUsers adds the pull Secrets of the ServiceAccounts in use, and the Services that follow a set that exists.
func (k *Keeper) indirectUsers(ctx context.Context, refs dependency.Refs, users map[dependency.Ref]string, use func(string, dependency.Refs)) error {
	for ref, set := range maps.Clone(users) {
		if ref.Kind == dependency.ServiceAccount {
			var account corev1.ServiceAccount
			if err := k.live.Get(ctx, ref.Key(), &account); client.IgnoreNotFound(err) != nil {
				return err
			}
			use(set, dependency.OfAccount(&account))
		}
	}
	for ref := range refs {
		o, err := k.lookUp(ctx, ref)
		if err != nil {
			return err
		}
		if o == nil || o.Labels[federation.FollowLabel] == "" {
			continue
		}
		set := client.ObjectKey{Namespace: ref.Namespace, Name: o.Labels[federation.FollowLabel]}
		if err := k.client.Get(ctx, set, &workloads.InstanceSet{}); err == nil {
			use(set.Name, dependency.Refs{ref: {}})
		} else if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
