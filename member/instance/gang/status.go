package gang

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/condition"
	"github.com/fedset/fedset/internal/revision"
	"github.com/fedset/fedset/member/change"
)

const (
	reasonStarting   = "Starting"
	reasonUpdating   = "Updating"
	reasonRestarting = "Restarting"
	reasonHeld       = "HeldUnready"
)

// Trouble is why an Instance does not get on.
type Trouble struct {
	Reason, Message string
	// Stuck says that the cause lies in this cluster, so another might do better.
	Stuck bool
}

// Findings are what the caller learnt from the API server. Each may be nil.
type Findings struct {
	FailedScale, FailedUpdate, MissingVolume *Trouble
}

// Status returns the Instance's status as of the Pods that the plan saw.
func (p *Plan) Status(f Findings) workloads.InstanceStatus {
	status := *p.instance.Status.DeepCopy()
	status.ObservedGeneration = p.instance.Generation
	status.LabelSelector = labels.Set{workloads.InstanceNameLabel: p.instance.Name}.String()
	status.UpdateRevision = p.revision
	status.ComponentStatuses = p.componentStatuses()
	status.Restart, status.Recreating = p.restart, p.recreating
	if p.instance.Labels[workloads.RevisionLabel] == "" {
		// Pods are compared by content, so a bare Instance never needs to salt its hash.
		status.CollisionCount = new(int32(0))
	}
	if p.in.InPlaceOnly && p.FailedResize != "" {
		f.FailedUpdate = cmp.Or(f.FailedUpdate, &Trouble{Reason: "ResizeFailed",
			Message: p.FailedResize + "; InPlaceOnly forbids recreating it, so change its resources or the update strategy"})
	}

	w := condition.Writer{Conditions: &status.Conditions, Generation: p.instance.Generation, Now: p.in.Now}
	set := func(conditionType string, trueReason string, t *Trouble) {
		if t == nil {
			w.Set(conditionType, true, trueReason, "")
		} else {
			w.Set(conditionType, false, t.Reason, t.Message)
		}
	}
	raise := func(conditionType string, t *Trouble) {
		if t == nil {
			meta.RemoveStatusCondition(w.Conditions, conditionType)
		} else {
			w.Set(conditionType, true, t.Reason, t.Message)
		}
	}
	podTrouble, updating := p.podTrouble(f.MissingVolume), p.updating()
	unready := p.unready(cmp.Or(podTrouble, f.FailedScale))
	if updating == nil {
		status.CurrentRevision = p.revision
	}
	set(workloads.ConditionInstanceReady, "Ready", cmp.Or(f.FailedScale, f.FailedUpdate, podTrouble, updating, unready, p.closedGate()))
	set(workloads.ConditionAllPodsReady, "Ready", unready)
	set(workloads.ConditionInPlaceUpdateReady, "Updated", updating)
	raise(workloads.ConditionFailedScale, f.FailedScale)
	raise(workloads.ConditionFailedUpdate, f.FailedUpdate)
	raise(workloads.ConditionStuck, cmp.Or(ifStuck(f.FailedScale), ifStuck(podTrouble)))
	return status
}

// OnlyRelabels reports whether the plan's edits finish the update and disturb
// nothing. The status can then wait for them, and a ready Instance stays ready.
func (p *Plan) OnlyRelabels() bool {
	return len(p.Edits) > 0 && len(p.Gates) == 0 && p.unready(nil) == nil && p.allLive(func(m *member) bool {
		return m.need <= change.Live && len(m.delta.Resources)+len(m.record.Resizing) == 0
	})
}

// Urgent reports whether a change of status must be written at once. Ordinary
// progress can wait a little, and is often overtaken by readiness.
func Urgent(instance *workloads.Instance, next *workloads.InstanceStatus) bool {
	stored := &instance.Status
	if stored.ObservedGeneration != instance.Generation && instance.Generation > 1 ||
		!equality.Semantic.DeepEqual(stored.Restart, next.Restart) || !equality.Semantic.DeepEqual(stored.Recreating, next.Recreating) {
		return true
	}
	// The stored count is all that tells a lost Pod from one that was never created.
	if revision.Normalize(&instance.Spec).RestartPolicy == workloads.RestartPolicyRecreateInstance && podsCounted(stored) != podsCounted(next) {
		return true
	}
	for _, conditionType := range []string{workloads.ConditionInstanceReady, workloads.ConditionAllPodsReady,
		workloads.ConditionStuck, workloads.ConditionFailedScale, workloads.ConditionFailedUpdate} {
		if meta.IsStatusConditionTrue(stored.Conditions, conditionType) != meta.IsStatusConditionTrue(next.Conditions, conditionType) {
			return true
		}
	}
	reason := func(s *workloads.InstanceStatus) string {
		return cmp.Or(meta.FindStatusCondition(s.Conditions, workloads.ConditionAllPodsReady), &metav1.Condition{Reason: reasonStarting}).Reason
	}
	return reason(next) != reasonStarting && reason(next) != reason(stored)
}

func podsCounted(status *workloads.InstanceStatus) (n int32) {
	for _, c := range status.ComponentStatuses {
		n += c.Replicas
	}
	return n
}

// updating is nil once the Pods have run from this generation.
func (p *Plan) updating() *Trouble {
	stored := meta.FindStatusCondition(p.instance.Status.Conditions, workloads.ConditionInPlaceUpdateReady)
	wasUpdated := stored == nil && p.instance.Generation == 1 ||
		stored != nil && stored.Status == metav1.ConditionTrue && stored.ObservedGeneration == p.instance.Generation
	outdated := len(p.recreating) > 0 || p.anyLive(func(m *member) bool { return !m.upToDate() })
	for _, pod := range p.surplus {
		outdated = outdated || pod.DeletionTimestamp == nil
	}
	if !outdated && (wasUpdated || p.allLive(func(m *member) bool { return m.pod.Status.Phase == corev1.PodRunning })) {
		return nil
	}
	return &Trouble{Reason: reasonUpdating, Message: "the Pods are being updated to revision " + p.revision}
}

// unready is nil if all Pods are Ready and will stay so. Otherwise it is cause, if there is one.
func (p *Plan) unready(cause *Trouble) *Trouble {
	switch {
	case p.allLive(p.serving):
		return nil
	case cause != nil:
		return cause
	case p.held():
		return &Trouble{Reason: reasonHeld, Message: "a lifecycle hook holds the Pods unready"}
	}
	for _, m := range p.members {
		if m.live() && !m.is(corev1.ContainersReady) {
			return &Trouble{Reason: reasonStarting, Message: "waiting for Pod " + m.name + " to become ready"}
		}
	}
	return &Trouble{Reason: reasonStarting, Message: "waiting for the Pods to become ready"}
}

// serving does not trust Ready alone, which trails the gates.
func (p *Plan) serving(m *member) bool {
	return !p.draining && !p.held() && m.is(corev1.PodReady) && m.is(corev1.ContainersReady) &&
		m.is(workloads.PodInPlaceUpdateReady) && m.is(workloads.PodInstanceReady)
}

func (p *Plan) closedGate() *Trouble {
	for _, gate := range p.spec.ReadinessGates {
		if !meta.IsStatusConditionTrue(p.instance.Status.Conditions, gate.ConditionType) {
			return &Trouble{Reason: "ReadinessGateClosed", Message: fmt.Sprintf("waiting for the condition %s to be True", gate.ConditionType)}
		}
	}
	return nil
}

func (p *Plan) componentStatuses() []workloads.ComponentStatus {
	statuses := make([]workloads.ComponentStatus, len(p.spec.Components))
	for i, c := range p.spec.Components {
		statuses[i].Name = c.Name
	}
	count := func(n *int32, yes bool) {
		if yes {
			*n++
		}
	}
	for _, m := range p.members {
		if !m.live() {
			continue
		}
		s := &statuses[m.component]
		s.Replicas++
		count(&s.ScheduledReplicas, m.pod.Spec.NodeName != "")
		count(&s.ReadyReplicas, m.is(corev1.PodReady))
		count(&s.AvailableReplicas, p.serving(m))
		count(&s.UpdatedReplicas, m.upToDate())
		count(&s.UpdatedReadyReplicas, m.upToDate() && m.is(corev1.PodReady))
	}
	return statuses
}

func ifStuck(t *Trouble) *Trouble {
	if t != nil && t.Stuck {
		return t
	}
	return nil
}
