package link

import (
	"context"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/revision"
)

// setIndex finds Instances and Pods by the name of their set.
const setIndex = "link.set"

func indexBySet(o client.Object) []string {
	if name := o.GetLabels()[workloads.SetLabel]; name != "" {
		return []string{name}
	}
	return nil
}

func (r *reconciler) observe(ctx context.Context, key types.NamespacedName, a *federation.Assignment) (Facts, error) {
	var f Facts
	if len(validation.IsDNS1123Label(key.Namespace)) > 0 {
		return f, nil
	}
	var err error
	removing := a.Spec.Remove != "" && (!a.Status.Removed || a.Status.Sequence != a.Spec.Grant.Sequence)
	if f.Set, err = r.readSet(ctx, key, removing); err != nil {
		return f, err
	}
	// A missing namespace counts as accepted, so only the server may say that it is missing.
	for _, reader := range []client.Reader{r.client, r.live} {
		if f.Namespace == nil {
			if f.Namespace, err = find[corev1.Namespace](ctx, reader, types.NamespacedName{Name: key.Namespace}); err != nil {
				return f, err
			}
		}
	}
	if a.Spec.Adopt && f.Set != nil && formerRevision(f.Set) != "" {
		if f.Former, err = r.readFormer(ctx, f.Set); err != nil {
			return f, err
		}
	}
	deleting := a.Spec.Remove == federation.RemovalDelete
	if deleting && (f.Set == nil || isCopy(f.Set)) || f.Set != nil && f.Set.DeletionTimestamp != nil {
		f.Remaining, err = r.remaining(ctx, key)
	}
	return f, err
}

// readFormer returns the template of a set's current revision, which no hub has, or nil.
func (r *reconciler) readFormer(ctx context.Context, set *workloads.InstanceSet) (*runtime.RawExtension, error) {
	stored, err := find[appsv1.ControllerRevision](ctx, r.client, types.NamespacedName{Namespace: set.Namespace, Name: set.Status.CurrentRevision})
	if stored == nil || !metav1.IsControlledBy(stored, set) {
		return nil, err
	}
	var data workloads.InstanceSet
	if err := json.Unmarshal(stored.Data.Raw, &data); err != nil {
		return nil, fmt.Errorf("reading ControllerRevision %s: %w", stored.Name, err)
	}
	return &runtime.RawExtension{Raw: revision.Canonical(&data.Spec.InstanceTemplate)}, nil
}

// remaining counts the set's Instances that exist or have Pods. What a user has
// cut loose from its owner is left out, as nothing will ever delete it.
func (r *reconciler) remaining(ctx context.Context, key types.NamespacedName) (int32, error) {
	options := []client.ListOption{client.InNamespace(key.Namespace), client.MatchingFields{setIndex: key.Name}, client.UnsafeDisableDeepCopy}
	var instances workloads.InstanceList
	if err := r.client.List(ctx, &instances, options...); err != nil {
		return 0, err
	}
	var pods corev1.PodList
	if err := r.client.List(ctx, &pods, options...); err != nil {
		return 0, err
	}
	var left int32
	seen := map[string]bool{}
	for i := range instances.Items {
		seen[instances.Items[i].Name] = true
		if metav1.GetControllerOfNoCopy(&instances.Items[i]) != nil {
			left++
		}
	}
	for i := range pods.Items {
		if owner := metav1.GetControllerOfNoCopy(&pods.Items[i]); owner != nil && !seen[owner.Name] {
			seen[owner.Name] = true
			left++
		}
	}
	return left, nil
}

// find returns nil if there is no such object.
func find[T any, P interface {
	*T
	client.Object
}](ctx context.Context, reader client.Reader, key types.NamespacedName) (P, error) {
	object := P(new(T))
	if err := reader.Get(ctx, key, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}

// readSet returns the set, or errStale while the cache shows it as it was before our last write.
func (r *reconciler) readSet(ctx context.Context, key types.NamespacedName, mustBeSure bool) (*workloads.InstanceSet, error) {
	set, err := find[workloads.InstanceSet](ctx, r.client, key)
	if err != nil {
		return nil, err
	}
	replaced, written := r.replaced.Load(key)
	if set != nil && written && replaced == set.ResourceVersion {
		return nil, errStale
	}
	if set == nil && (written || mustBeSure) {
		live, err := find[workloads.InstanceSet](ctx, r.live, key)
		if err != nil {
			return nil, err
		}
		if live != nil {
			return nil, errStale
		}
	}
	r.replaced.Delete(key)
	return set, nil
}
