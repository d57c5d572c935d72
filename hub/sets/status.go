package sets

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/placement/fleet"
)

const (
	// progressEvery is the least time between two status writes that only show progress.
	progressEvery = 2 * time.Second
	// gainDelay is how long good news waits for more, as a set's members tend to finish together.
	gainDelay = 3 * time.Second
)

// writeStatus stores the decision's status, and returns when to look at the set again.
func (r *reconciler) writeStatus(ctx context.Context, set *workloads.InstanceSet, decision *fleet.Decision) (time.Time, error) {
	wake := decision.Wake
	if equality.Semantic.DeepEqual(&set.Status, &decision.Status) {
		r.notes.release(set)
		return wake, nil
	}
	due := r.notes.lastWrite(set).Add(progressEvery)
	if decision.Status.AvailableReplicas >= set.Status.AvailableReplicas {
		due = r.notes.hold(set).Add(gainDelay)
	}
	if time.Now().Before(due) && len(decision.Events) == 0 && onlyProgress(&set.Status, &decision.Status) {
		if wake.IsZero() || due.Before(wake) {
			wake = due
		}
		return wake, nil
	}
	// An update, for its lock: the status is the hub's memory, and a decision from an older one must not land.
	set.Status = decision.Status
	if err := r.client.Status().Update(ctx, set); err != nil {
		return wake, fmt.Errorf("writing the status: %w", err)
	}
	r.notes.wrote(set)
	r.notes.release(set)
	return wake, nil
}

// onlyProgress is true if nothing differs that the next decision, or someone who waits, depends on.
func onlyProgress(a, b *workloads.InstanceSetStatus) bool {
	return a.ObservedGeneration == b.ObservedGeneration &&
		a.CurrentRevision == b.CurrentRevision && a.UpdateRevision == b.UpdateRevision &&
		equality.Semantic.DeepEqual(a.Fleet, b.Fleet) &&
		slices.EqualFunc(a.Clusters, b.Clusters, func(a, b workloads.ClusterStatus) bool {
			return a.Name == b.Name && a.DesiredReplicas == b.DesiredReplicas
		}) &&
		slices.EqualFunc(a.Conditions, b.Conditions, func(a, b metav1.Condition) bool {
			return a.Type == b.Type && (a.Status == b.Status || a.Type == workloads.ConditionAvailable && b.Status == metav1.ConditionTrue)
		})
}
