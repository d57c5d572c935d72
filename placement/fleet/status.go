package fleet

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/condition"
	"github.com/fedset/fedset/internal/setspec"
)

const maxClusterMessage = 256

// report fills in the set's status.
func (p *pass) report(summary condition.Summary) {
	status := &p.out.Status
	status.ObservedGeneration = p.Set.Generation
	if p.Policy != nil {
		p.memory.PolicyGeneration = p.Policy.Generation
	}
	status.LabelSelector = setspec.ScaleSelector(p.Set)
	p.sum()
	summary = p.keepDeadline(summary)

	w := condition.Writer{Conditions: &status.Conditions, Generation: p.Set.Generation, Now: p.Now}
	old := meta.FindStatusCondition(p.Set.Status.Conditions, workloads.ConditionStalled)
	if summary.Phase == condition.Stalled && (old == nil || old.Status != metav1.ConditionTrue || old.Reason != summary.Reason) {
		p.event(true, summary.Reason, "%s", summary.Message)
	}
	w.Summarize(summary)
	if status.AvailableReplicas >= p.minAvailable() {
		w.Set(workloads.ConditionAvailable, true, "WithinBudget", "")
	} else {
		w.Set(workloads.ConditionAvailable, false, "BelowBudget", fmt.Sprintf("fewer than %s are available", count(p.minAvailable(), "replica")))
	}
}

// sum adds up what the members that are heard report.
func (p *pass) sum() {
	status := &p.out.Status
	*status = workloads.InstanceSetStatus{
		ObservedGeneration: status.ObservedGeneration, LabelSelector: status.LabelSelector,
		CurrentRevision: status.CurrentRevision, UpdateRevision: status.UpdateRevision,
		LastProgressTime: status.LastProgressTime, Conditions: status.Conditions, Fleet: status.Fleet,
		ExpectedUpdatedReplicas: p.budget.Replicas - p.rollout.held,
	}
	var placed int32
	for _, m := range p.all {
		placed += m.desired
		if m.desired == 0 && m.peak == 0 && m.total() == 0 {
			continue
		}
		c := workloads.ClusterStatus{Name: m.name, DesiredReplicas: m.desired, Message: condition.Clip(m.message(), maxClusterMessage)}
		if !m.Health.Heard {
			status.UnknownReplicas += max(m.total(), m.replicas(), m.desired)
			status.Clusters = append(status.Clusters, c)
			continue
		}
		update, stable := m.revisionNames()
		for _, r := range m.seen {
			c.Replicas += r.Replicas
			c.ReadyReplicas += r.Ready
			c.AvailableReplicas += r.Available
			if r.Name == update {
				c.UpdatedReplicas += r.Replicas
				status.UpdatedReadyReplicas += r.Ready
				status.UpdatedAvailableReplicas += r.Available
			}
			if r.Name == stable || r.Name == update && status.CurrentRevision == status.UpdateRevision {
				status.CurrentReplicas += r.Replicas
			}
		}
		status.Replicas += c.Replicas
		status.ReadyReplicas += c.ReadyReplicas
		status.AvailableReplicas += c.AvailableReplicas
		status.UpdatedReplicas += c.UpdatedReplicas
		status.Clusters = append(status.Clusters, c)
	}
	status.ScaleReplicas = min(status.Replicas, p.budget.Replicas)
	if p.Set.DeletionTimestamp.IsZero() && p.memory.ResumeToken == "" {
		status.UnplacedReplicas = max(p.budget.Replicas-placed, 0)
	}
}

// revisionNames falls back on the last order for a set that could not be rendered.
func (m *member) revisionNames() (update, stable string) {
	if m.update != nil && m.stable != nil {
		return m.update.name, m.stable.name
	}
	if n := len(m.granted); n > 0 {
		return m.granted[n-1].Name, m.granted[0].Name
	}
	return "", ""
}

func (m *member) message() string {
	switch {
	case !m.Health.Heard && m.desired == 0 && !m.lost:
		return "silent; listed until its agent confirms that its Pods are gone"
	case !m.Health.Heard:
		_, why := m.standing()
		return why
	case m.found != nil && !m.adopting:
		return "runs a copy that is ahead of this hub"
	}
	why := cmp.Or(m.status().Trouble, m.share.Reason())
	if notice := m.status().Notice; notice != "" {
		return why + "; " + notice
	}
	return why
}

// keepDeadline runs the clock of progressDeadlineSeconds, and stalls a set that has run out of it.
func (p *pass) keepDeadline(summary condition.Summary) condition.Summary {
	status, old := &p.out.Status, &p.Set.Status
	stopped := summary.Reason == reasonPaused || p.rollout.waiting != nil && summary.Reason == p.rollout.waiting.Reason
	if summary.Phase != condition.Reconciling || stopped || !p.Set.DeletionTimestamp.IsZero() {
		status.LastProgressTime = nil
		return summary
	}
	progressed := status.ObservedGeneration != old.ObservedGeneration || status.UpdateRevision != old.UpdateRevision ||
		status.AvailableReplicas > old.AvailableReplicas || status.UpdatedAvailableReplicas > old.UpdatedAvailableReplicas ||
		status.UpdatedReplicas > old.UpdatedReplicas || status.Replicas != old.Replicas || status.UnplacedReplicas < old.UnplacedReplicas
	if progressed || status.LastProgressTime == nil {
		status.LastProgressTime = new(metav1.NewTime(p.Now.Add(time.Second - 1).Truncate(time.Second)))
	}
	deadline := setspec.ProgressDeadline(&p.Set.Spec)
	if p.wakeAt(status.LastProgressTime.Add(deadline)) {
		return *stalled("ProgressDeadlineExceeded", "no progress for %s: %s", deadline, summary.Message)
	}
	return summary
}
