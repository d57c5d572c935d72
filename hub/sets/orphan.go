package sets

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

// orphaned reports whether the way in which a set was deleted leaves its copies running.
func (r *reconciler) orphaned(ctx context.Context, set *workloads.InstanceSet) (bool, error) {
	// Deleting the CRD deletes every set, and nobody means the workloads by that.
	crd := &metav1.PartialObjectMetadata{}
	crd.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"))
	if err := r.live.Get(ctx, client.ObjectKey{Name: "instancesets." + workloads.GroupVersion.Group}, crd); err != nil {
		return false, fmt.Errorf("checking whether the InstanceSet CRD is being deleted: %w", err)
	}
	if !crd.DeletionTimestamp.IsZero() || controllerutil.ContainsFinalizer(set, metav1.FinalizerOrphanDependents) {
		return true, nil
	}
	if set.Status.UpdateRevision == "" {
		return false, nil
	}

	// The finalizer of --cascade=orphan may be gone before the hub looks. By then the
	// garbage collector has taken the owner off the set's revisions, and that lasts.
	stored := &appsv1.ControllerRevision{}
	if err := r.live.Get(ctx, client.ObjectKey{Namespace: set.Namespace, Name: set.Status.UpdateRevision}, stored); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	return len(stored.OwnerReferences) == 0, nil
}

// claim gives the set a revision that an earlier set or a restore left with no owner,
// which would make its deletion look like an orphaning.
func (r *reconciler) claim(ctx context.Context, set *workloads.InstanceSet, stored *appsv1.ControllerRevision) error {
	// The cache may not show yet that it is this set that is being orphaned.
	live := &workloads.InstanceSet{}
	if err := r.live.Get(ctx, client.ObjectKeyFromObject(set), live); err != nil || !live.DeletionTimestamp.IsZero() {
		return client.IgnoreNotFound(err)
	}
	owned := stored.DeepCopy()
	owned.OwnerReferences = ownedBy(live)
	return client.IgnoreNotFound(r.client.Patch(ctx, owned, client.MergeFrom(stored)))
}
