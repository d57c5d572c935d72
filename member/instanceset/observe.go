package instanceset

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/setspec"
	"github.com/fedset/fedset/member/rollout"
)

// observe takes a snapshot of what runs, with all of our writes so far.
func (p *pass) observe(ctx context.Context) error {
	instances, err := p.listInstances(ctx)
	if err != nil {
		return err
	}
	p.instances = instances
	p.snapshot = rollout.Snapshot{MinReady: time.Duration(p.set.Spec.MinReadySeconds) * time.Second}
	named := sets.New(p.set.Spec.ScaleStrategy.InstanceToDelete...)
	for name, in := range instances {
		if in.DeletionTimestamp != nil {
			delete(instances, name)
			continue
		}
		view := describe(in, hooksOf(p.set))
		view.Revision, view.Named = p.history.idOf(in), named.Has(name)
		p.snapshot.Instances = append(p.snapshot.Instances, view)
	}
	p.snapshot.Terminating, err = p.listTerminating(ctx)
	return err
}

func describe(in *workloads.Instance, hooks workloads.Lifecycle) rollout.Instance {
	observed := in.Status.ObservedGeneration == in.Generation
	view := rollout.Instance{
		Name:          in.Name,
		State:         workloads.LifecycleState(in.Labels[workloads.LifecycleStateLabel]),
		Created:       in.CreationTimestamp.Time,
		Unscheduled:   scheduledPods(in) < podCount(&in.Spec),
		PodsUpdated:   observed && !meta.IsStatusConditionFalse(in.Status.Conditions, workloads.ConditionInPlaceUpdateReady),
		UpdateMarkers: markers(in, hooks.InPlaceUpdate),
		DeleteMarkers: markers(in, hooks.PreDelete),
		HeldUnready:   in.Annotations[workloads.HoldUnreadyAnnotation] == "true",
	}
	_, view.Labelled = in.Labels[workloads.SpecifiedDeleteLabel]
	if cost, err := strconv.ParseInt(in.Annotations[workloads.DeletionCostAnnotation], 10, 64); err == nil {
		view.Cost = cost
	}
	if c := trueCondition(in, workloads.ConditionInstanceReady); c != nil {
		// The time is cut to whole seconds, so the true moment may be up to a second later.
		view.Ready, view.ReadySince = true, c.LastTransitionTime.Add(time.Second)
	}
	if c := trueCondition(in, workloads.ConditionStuck); c != nil {
		view.StuckSince = c.LastTransitionTime.Time
	}
	return view
}

// trueCondition returns a condition if it is True for the Instance's present spec.
func trueCondition(in *workloads.Instance, conditionType string) *metav1.Condition {
	c := meta.FindStatusCondition(in.Status.Conditions, conditionType)
	if c == nil || c.Status != metav1.ConditionTrue || in.Status.ObservedGeneration != in.Generation {
		return nil
	}
	return c
}

func scheduledPods(in *workloads.Instance) int32 {
	var n int32
	for _, c := range in.Status.ComponentStatuses {
		n += c.ScheduledReplicas
	}
	return n
}

func podCount(spec *workloads.InstanceSpec) int32 {
	var n int32
	for _, c := range spec.Components {
		n += ptr.Deref(c.Size, 1)
	}
	return n
}

// podsInFlight is how long an Instance that is deleted before its first status counts as
// terminating, with or without Pods. Some may be on their way, and would exceed the surge.
const podsInFlight = 3 * time.Second

// listTerminating finds deleted Instances by their Pods, which outlast them.
func (p *pass) listTerminating(ctx context.Context) ([]rollout.Terminating, error) {
	var pods corev1.PodList
	if err := p.client.List(ctx, &pods, listOf(client.ObjectKeyFromObject(p.set))...); err != nil {
		return nil, fmt.Errorf("listing Pods: %w", err)
	}
	deadlines := map[string][]time.Time{}
	for i := range pods.Items {
		pod := &pods.Items[i]
		if owner := controllerOfKind(pod, instanceKind); owner != nil && p.instances[owner.Name] == nil {
			deadlines[owner.Name] = append(deadlines[owner.Name], ptr.Deref(pod.DeletionTimestamp, metav1.Time{}).Time)
		}
	}
	for name, until := range p.cutShort {
		if !p.now.Before(until) {
			delete(p.cutShort, name)
		} else if p.wakeAt(until); p.instances[name] == nil {
			deadlines[name] = append(deadlines[name], time.Time{})
		}
	}
	var terminating []rollout.Terminating
	for name, times := range deadlines {
		var in workloads.Instance
		err := p.client.Get(ctx, client.ObjectKey{Namespace: p.set.Namespace, Name: name}, &in, client.UnsafeDisableDeepCopy)
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("reading Instance %s: %w", name, err)
		}
		if err == nil && !metav1.IsControlledBy(&in, p.set) {
			continue // It has our label, but was orphaned by an earlier set of this name.
		}
		var t rollout.Terminating
		if !slices.ContainsFunc(times, time.Time.IsZero) {
			t.Deadline = slices.MaxFunc(times, time.Time.Compare)
		}
		terminating = append(terminating, t)
	}
	return terminating, nil
}

// chooseGoal finds the current revision, and the goal in terms of revision IDs.
func (p *pass) chooseGoal() {
	p.current = p.history.templates[p.revisionID(p.set.Status.CurrentRevision)]
	if p.current == nil {
		// With no record, as after a restore, the oldest Instance shows what a partition must keep.
		p.current = p.order.update
		if len(p.snapshot.Instances) > 0 {
			oldest := slices.MinFunc(p.snapshot.Instances, func(a, b rollout.Instance) int { return a.Created.Compare(b.Created) })
			p.current = p.history.templates[oldest.Revision]
		}
	}
	if grant := p.grant(); grant != nil {
		if older := p.order.granted; len(older) > 1 && older[0] != nil && p.history.id(p.current) == p.history.id(p.order.update) {
			// A copy may start with two revisions. Once it is detached or orphaned, its partition must keep the older.
			p.current = older[0]
		}
		local := *grant
		local.Revisions = slices.Clone(grant.Revisions)
		for i, t := range p.order.granted {
			if t != nil {
				local.Revisions[i].Name = p.history.id(t)
			}
		}
		p.goal = rollout.GoalFromGrant(&local)
		return
	}
	p.goal = rollout.GoalFromSpec(rollout.Spec{
		Budget: setspec.BudgetOf(&p.set.Spec), Paused: p.set.Spec.UpdateStrategy.Paused,
		Current: p.history.id(p.current), Update: p.history.id(p.order.update),
	}, p.snapshot, p.now)
}
