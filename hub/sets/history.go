package sets

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/revision"
	"github.com/fedset/fedset/placement/fleet"
)

// changeCause is the annotation that kubectl shows in a rollout's history.
const changeCause = "kubernetes.io/change-cause"

// currentRevision loads the revision that a rollout starts from, or nil if there is none to load.
func (r *reconciler) currentRevision(ctx context.Context, set *workloads.InstanceSet, policy *federation.PlacementPolicy) (*fleet.Revision, error) {
	key := client.ObjectKey{Namespace: set.Namespace, Name: set.Status.CurrentRevision}
	if key.Name == "" || policy == nil || key.Name == fleet.RevisionOf(set, policy).Name(set.Name) {
		return nil, nil //nolint:nilnil // No rollout, so nothing to start from.
	}
	stored := &appsv1.ControllerRevision{}
	err := r.client.Get(ctx, key, stored)
	if apierrors.IsNotFound(err) {
		err = r.live.Get(ctx, key, stored)
	}
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	current := &fleet.Revision{}
	if err := json.Unmarshal(stored.Data.Raw, current); err != nil {
		return nil, fmt.Errorf("reading ControllerRevision %s; delete it to go on without it: %w", key, err)
	}
	return current, nil
}

// record keeps the update revision as the newest in the history, and drops the oldest beyond the limit.
func (r *reconciler) record(ctx context.Context, in fleet.Input, decision *fleet.Decision) error {
	set, status := in.Set, &decision.Status
	if in.Policy == nil || !set.DeletionTimestamp.IsZero() {
		return nil
	}
	update := fleet.RevisionOf(set, in.Policy)
	if update.Name(set.Name) != status.UpdateRevision {
		// The decision refused this revision.
		return nil
	}
	var list appsv1.ControllerRevisionList
	if err := r.client.List(ctx, &list, client.InNamespace(set.Namespace), client.MatchingFields{bySet: set.Name}, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	history := list.Items
	slices.SortFunc(history, func(a, b appsv1.ControllerRevision) int {
		return cmp.Or(cmp.Compare(b.Revision, a.Revision), cmp.Compare(a.Name, b.Name))
	})
	next := int64(1)
	if len(history) > 0 {
		next = history[0].Revision + 1
	}

	var err error
	switch i := slices.IndexFunc(history, func(c appsv1.ControllerRevision) bool { return c.Name == status.UpdateRevision }); {
	case i < 0:
		err = client.IgnoreAlreadyExists(r.client.Create(ctx, newControllerRevision(set, status.UpdateRevision, update, next)))
	case i > 0 && status.UpdateRevision != set.Status.UpdateRevision:
		again := history[i].DeepCopy()
		again.Revision = next
		err = r.client.Patch(ctx, again, client.MergeFrom(&history[i]))
	}
	for i := range history {
		if err == nil && len(history[i].OwnerReferences) == 0 {
			err = r.claim(ctx, set, &history[i])
		}
	}
	if err != nil {
		return fmt.Errorf("recording revision %s: %w", status.UpdateRevision, err)
	}

	history = slices.DeleteFunc(history, func(c appsv1.ControllerRevision) bool {
		return slices.Contains([]string{status.UpdateRevision, status.CurrentRevision, set.Status.CurrentRevision}, c.Name)
	})
	for i := int(ptr.Deref(set.Spec.RevisionHistoryLimit, 10)); i < len(history); i++ {
		if err := r.client.Delete(ctx, history[i].DeepCopy()); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("dropping revision %s: %w", history[i].Name, err)
		}
	}
	return nil
}

func newControllerRevision(set *workloads.InstanceSet, name string, data fleet.Revision, number int64) *appsv1.ControllerRevision {
	stored := &appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: set.Namespace, Name: name, Labels: map[string]string{workloads.SetLabel: set.Name},
			OwnerReferences: ownedBy(set),
		},
		Data:     runtime.RawExtension{Raw: revision.Canonical(data)},
		Revision: number,
	}
	if cause := set.Annotations[changeCause]; cause != "" {
		stored.Annotations = map[string]string{changeCause: cause}
	}
	return stored
}

// ownedBy is for garbage collection only. History is found by name, which a restore keeps.
func ownedBy(set *workloads.InstanceSet) []metav1.OwnerReference {
	return []metav1.OwnerReference{{
		APIVersion: workloads.GroupVersion.String(), Kind: "InstanceSet", Name: set.Name, UID: set.UID, Controller: new(true),
	}}
}
