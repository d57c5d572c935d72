package instanceset

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

// How long mere progress waits to be written. A new set waits longer, as many settle meanwhile.
const (
	statusDelay      = time.Second
	firstStatusDelay = 2 * time.Second
)

// report writes the status if it has changed, at once if somebody waits for it.
func (p *pass) report(ctx context.Context) error {
	if p.faults.blind {
		return nil
	}
	old, status := &p.set.Status, p.status()
	if equality.Semantic.DeepEqual(old, status) {
		p.dirtySince = time.Time{}
		return nil
	}
	if p.dirtySince.IsZero() {
		p.dirtySince = p.now
	}
	due := p.dirtySince.Add(statusDelay)
	if old.ObservedGeneration < 1 {
		due = p.dirtySince.Add(firstStatusDelay)
		if !p.now.Before(due) && !p.urgent(old, status) && !troubled(status) {
			due = p.now.Add(p.firstStatuses.Wait(p.dirtySince, p.now))
		}
	}
	if p.now.Before(due) && !p.urgent(old, status) {
		p.wakeAt(due)
		return nil
	}

	// The version makes this fail if the set has changed, which starts another pass.
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	patch, err := json.Marshal([]operation{{"replace", "/metadata/resourceVersion", p.set.ResourceVersion}, {"add", "/status", status}})
	if err != nil {
		return fmt.Errorf("encoding status: %w", err)
	}
	written := &workloads.InstanceSet{ObjectMeta: metav1.ObjectMeta{Namespace: p.set.Namespace, Name: p.set.Name}}
	if err := p.client.Status().Patch(ctx, written, client.RawPatch(types.JSONPatchType, patch)); stale(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("writing status: %w", err)
	}
	p.written, p.dirtySince = written, time.Time{}
	if reason := stalledReason(status); reason != "" && reason != stalledReason(old) {
		p.events.Eventf(p.set, nil, corev1.EventTypeWarning, reason, "Reconcile", "%s",
			meta.FindStatusCondition(status.Conditions, workloads.ConditionStalled).Message)
	}
	return nil
}

func (p *pass) urgent(old, status *workloads.InstanceSetStatus) bool {
	return meta.IsStatusConditionTrue(status.Conditions, workloads.ConditionReady) ||
		stalledReason(status) != stalledReason(old) ||
		p.tookDown && followed(status) != followed(old) ||
		// A loss that we did not cause changes what a hub may grant.
		!p.tookDown && status.AvailableReplicas < old.AvailableReplicas && status.Grant != nil
}

func troubled(status *workloads.InstanceSetStatus) bool {
	return status.Grant != nil && status.Grant.Trouble != "" ||
		meta.IsStatusConditionTrue(status.Conditions, workloads.ConditionFailedScale) ||
		meta.IsStatusConditionTrue(status.Conditions, workloads.ConditionFailedUpdate)
}

func stalledReason(status *workloads.InstanceSetStatus) string {
	if c := meta.FindStatusCondition(status.Conditions, workloads.ConditionStalled); c != nil && c.Status == metav1.ConditionTrue {
		return c.Reason
	}
	return ""
}
