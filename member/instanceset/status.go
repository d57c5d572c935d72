package instanceset

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/condition"
	"github.com/fedset/fedset/internal/setspec"
	"github.com/fedset/fedset/member/rollout"
)

// status describes the set as this pass leaves it.
func (p *pass) status() *workloads.InstanceSetStatus {
	status := p.counts()
	trouble := p.diagnose()
	status.Conditions = slices.Clone(p.set.Status.Conditions)
	w := condition.Writer{Conditions: &status.Conditions, Generation: p.set.Generation, Now: p.now}
	w.Summarize(p.summarize(status, trouble))

	// A grant's floor may be above what this cluster is asked to run.
	if floor := min(p.goal.Floor, p.goal.Replicas()); status.AvailableReplicas >= floor {
		w.Set(workloads.ConditionAvailable, true, "WithinBudget", "")
	} else {
		w.Set(workloads.ConditionAvailable, false, "BelowBudget", fmt.Sprintf("fewer than %d Instances are available", floor))
	}
	setFailure(w, workloads.ConditionFailedScale, trouble.scale)
	setFailure(w, workloads.ConditionFailedUpdate, cmp.Or(trouble.update, trouble.history))
	status.Grant = p.grantStatus(trouble)
	return status
}

func setFailure(w condition.Writer, conditionType string, failure problem) {
	if failure.reason == "" {
		meta.RemoveStatusCondition(w.Conditions, conditionType)
		return
	}
	w.Set(conditionType, true, failure.reason, failure.message)
}

func (p *pass) counts() *workloads.InstanceSetStatus {
	current, update := p.history.id(p.current), p.history.id(p.order.update)
	replicas := p.goal.Replicas()
	s := &workloads.InstanceSetStatus{
		ObservedGeneration: p.set.Generation,
		Replicas:           int32(len(p.snapshot.Instances)),
		ScaleReplicas:      min(int32(len(p.snapshot.Instances)), replicas),
		LabelSelector:      setspec.ScaleSelector(p.set),
	}
	if p.collisions > 0 {
		s.CollisionCount = new(p.collisions)
	}
	for i := range p.snapshot.Instances {
		in := &p.snapshot.Instances[i]
		ready, available := count(in.Ready), count(p.snapshot.Available(in, p.now))
		s.ReadyReplicas += ready
		s.AvailableReplicas += available
		s.CurrentReplicas += count(in.Revision == current)
		if in.Revision == update {
			s.UpdatedReplicas++
			s.UpdatedReadyReplicas += ready
			s.UpdatedAvailableReplicas += available
		}
	}

	for _, t := range p.goal.Targets {
		if t.Revision == update {
			s.ExpectedUpdatedReplicas = t.Replicas
		}
	}
	if p.grant() == nil { // A pause changes the goal, but not what is expected.
		s.ExpectedUpdatedReplicas = replicas - count(current != update)*setspec.BudgetOf(&p.set.Spec).Partition
	}
	if p.faults.spec == nil && s.UpdatedReplicas == s.Replicas && s.UpdatedAvailableReplicas >= replicas {
		current, s.CurrentReplicas = update, s.UpdatedReplicas
	}
	s.CurrentRevision, s.UpdateRevision = p.revisionName(current), p.revisionName(update)
	return s
}

func count(b bool) int32 {
	if b {
		return 1
	}
	return 0
}

// summarize says where the set stands, and keeps the progress clock in status.
func (p *pass) summarize(status *workloads.InstanceSetStatus, t trouble) condition.Summary {
	reached := p.goal.Reached(p.snapshot, p.now)
	paused := p.grant() == nil && p.set.Spec.UpdateStrategy.Paused
	switch {
	case t.stalled.reason != "":
		return condition.Summary{Phase: condition.Stalled, Reason: t.stalled.reason, Message: t.stalled.message}
	case reached && paused && status.UpdatedReplicas != status.ExpectedUpdatedReplicas:
		return condition.Summary{Phase: condition.Reconciling, Reason: "Paused", Message: "the update is paused; clear updateStrategy.paused to go on"}
	case reached:
		return condition.Summary{Phase: condition.Ready, Reason: "Available", Message: "all Instances are available"}
	}

	summary := condition.Summary{Phase: condition.Reconciling}
	summary.Reason, summary.Message = p.activity(status)
	if worst := t.worst(); worst.message != "" {
		summary.Message = worst.message
	}
	if paused || p.grant() != nil { // Under a grant, the hub keeps the deadline.
		return summary
	}
	status.LastProgressTime = p.set.Status.LastProgressTime
	if status.LastProgressTime == nil || progressed(&p.set.Status, status, p.goal.Replicas()) {
		status.LastProgressTime = new(metav1.NewTime(p.now.Truncate(time.Second)))
	}
	limit := setspec.ProgressDeadline(&p.set.Spec)
	if deadline := status.LastProgressTime.Add(limit + time.Second); p.now.Before(deadline) {
		p.wakeAt(deadline)
		return summary
	}
	return condition.Summary{
		Phase: condition.Stalled, Reason: reasonDeadlineExceeded,
		Message: fmt.Sprintf("no progress for %s: %s", limit, summary.Message),
	}
}

func (p *pass) activity(s *workloads.InstanceSetStatus) (reason, message string) {
	hooked := ""
	for _, in := range p.snapshot.Instances {
		switch in.State {
		case workloads.LifecyclePreparingDelete:
			hooked = max(hooked, "Instance "+in.Name+" waits for its preDelete markers to be removed")
		case workloads.LifecyclePreparingUpdate:
			hooked = max(hooked, "Instance "+in.Name+" waits for its inPlaceUpdate markers to be removed")
		case workloads.LifecycleUpdated:
			hooked = max(hooked, "Instance "+in.Name+" waits for its inPlaceUpdate markers to be put back")
		default:
		}
	}
	switch {
	case hooked != "":
		return "WaitingForHook", hooked
	case s.CurrentRevision != s.UpdateRevision || s.UpdatedReplicas != s.Replicas:
		return "Updating", "updating Instances"
	case s.Replicas < p.goal.Replicas() && len(p.snapshot.Terminating) > 0:
		return "Scaling", "waiting for the Pods of deleted Instances to go"
	case s.Replicas != p.goal.Replicas():
		return "Scaling", fmt.Sprintf("scaling to %d Instances", p.goal.Replicas())
	default:
		return "Starting", "waiting for Instances to become available"
	}
}

func progressed(old, s *workloads.InstanceSetStatus, replicas int32) bool {
	return s.ObservedGeneration != old.ObservedGeneration ||
		s.UpdatedReplicas != old.UpdatedReplicas ||
		s.ReadyReplicas > old.ReadyReplicas || s.AvailableReplicas > old.AvailableReplicas ||
		s.Replicas < old.Replicas && old.Replicas > replicas
}

// grantStatus answers spec.grant, whether or not the set follows it.
func (p *pass) grantStatus(t trouble) *workloads.GrantStatus {
	grant := p.set.Spec.Grant
	if grant == nil {
		p.wakeAt(p.snapshot.Wake(0, p.now))
		return nil
	}
	stuckAfter := time.Duration(grant.StuckAfterSeconds) * time.Second
	p.wakeAt(p.snapshot.Wake(stuckAfter, p.now))

	names := map[string]string{}
	for i, granted := range p.order.granted {
		if granted != nil {
			names[p.history.id(granted)] = grant.Revisions[i].Name
		}
	}
	named := p.snapshot
	named.Instances = slices.Clone(named.Instances)
	for i := range named.Instances {
		in := &named.Instances[i]
		in.Revision = cmp.Or(names[in.Revision], p.history.templates[in.Revision].hash)
	}
	status := rollout.GrantStatus(grant, named, p.now)
	status.Trouble, status.StalledReason = condition.Clip(t.worst().message, condition.MaxMessage), t.stalled.reason
	if status.StalledReason != "" {
		status.StalledSequence = grant.Sequence
	}
	worst, wake := Worst(&p.set.Spec, maps.Values(p.instances), p.now)
	status.WorstInstances = worst
	p.wakeAt(wake)

	if p.grant() == nil || p.faults.spec != nil {
		status.Sequence = followed(&p.set.Status)
	}
	refusal := p.createRefusal
	if refusal == nil && p.faults.trial.lasting != reasonInvalidTemplate {
		refusal = p.faults.trial.refusal
	}
	if refusal != nil && stuckAfter > 0 {
		if at := refusal.since.Add(stuckAfter); p.now.Before(at) {
			p.wakeAt(at)
		} else {
			status.StuckReplicas += max(p.goal.Replicas()-int32(len(p.snapshot.Instances)), 0)
		}
	}
	return &status
}

// followed is the sequence that a status answers, or 0.
func followed(status *workloads.InstanceSetStatus) int64 {
	if status.Grant == nil {
		return 0
	}
	return status.Grant.Sequence
}
