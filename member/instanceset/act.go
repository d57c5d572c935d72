package instanceset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/condition"
	"github.com/fedset/fedset/member/change"
	"github.com/fedset/fedset/member/rollout"
)

const (
	// maxActions bounds a pass, so that a large set neither starves others nor outruns a new spec.
	maxActions = 256
	maxBatch   = 16
	// retryRefused is the longest wait before asking again for something that was refused.
	retryRefused = 30 * time.Second
)

// act plans the next step and takes it, then observes the result.
func (p *pass) act(ctx context.Context) error {
	hooks := hooksOf(p.set)
	changes := map[rollout.Step]change.Change{}
	between := func(from, to string) change.Change {
		step := rollout.Step{From: from, To: to}
		if _, ok := changes[step]; !ok {
			changes[step] = change.Between(p.history.templates[from].spec, p.history.templates[to].spec)
		}
		return changes[step]
	}
	plan := rollout.Next(p.goal, p.snapshot, rollout.Policy{
		Method: func(from, to string) rollout.Method {
			return method(p.set.Spec.UpdateStrategy.Type, between(from, to))
		},
		Refused:       p.tryRevisions(ctx),
		HoldForUpdate: hooks.InPlaceUpdate != nil && hooks.InPlaceUpdate.MarkPodNotReady,
		HoldForDelete: hooks.PreDelete != nil && hooks.PreDelete.MarkPodNotReady,
	}, p.now)
	if step := plan.Impossible; step != nil {
		p.faults.notInPlace = fmt.Errorf("%s cannot change in place; revert it, or set updateStrategy.type to InPlaceIfPossible",
			between(step.From, step.To).Field)
	}

	actions := p.withoutRefusedCreations(plan.Actions)
	if len(actions) > maxActions {
		actions = actions[:maxActions]
		p.wakeAt(p.now)
	}
	if len(actions) == 0 {
		return nil
	}
	// Batches grow from one, so that a refusal costs one request and not hundreds.
	for size := 1; len(actions) > 0; size = min(2*size, maxBatch) {
		batch := actions[:min(size, len(actions))]
		actions = actions[len(batch):]
		if p.runBatch(ctx, batch, between) {
			failed := batch[len(batch)-1].Verb
			actions = slices.DeleteFunc(actions, func(a rollout.Action) bool { return a.Verb == failed })
		}
	}
	if err := p.observe(ctx); err != nil {
		p.faults.blind = true
		return err
	}
	return nil
}

func method(strategy workloads.UpdateStrategyType, c change.Change) rollout.Method {
	switch {
	case strategy == workloads.UpdateInPlaceOnly && (c.Kind == change.RecreatePods || c.Kind == change.RecreateInstance):
		return rollout.Impossible
	case strategy == workloads.UpdateInPlaceOnly, strategy == workloads.UpdateInPlaceIfPossible && c.Kind != change.RecreateInstance:
		return rollout.InPlace
	default:
		return rollout.Recreate
	}
}

// refusal is a request that the API server keeps turning down.
type refusal struct {
	err          error
	since, retry time.Time
}

// refuse notes one more refusal. The wait grows with the time that it has lasted.
func refuse(earlier *refusal, err error, now time.Time) *refusal {
	since := now
	if earlier != nil {
		since = earlier.since
	}
	return &refusal{err: err, since: since, retry: now.Add(min(max(now.Sub(since), time.Second), retryRefused))}
}

func (p *pass) withoutRefusedCreations(actions []rollout.Action) []rollout.Action {
	first := slices.IndexFunc(actions, func(a rollout.Action) bool { return a.Verb == rollout.Create })
	switch {
	case first < 0:
		p.createRefusal = nil
	case p.createRefusal != nil && p.now.Before(p.createRefusal.retry):
		p.wakeAt(p.createRefusal.retry)
		return actions[:first]
	}
	return actions
}

// runBatch sends a batch of writes at once, and reports whether the last was refused.
func (p *pass) runBatch(ctx context.Context, batch []rollout.Action, between func(from, to string) change.Change) (refused bool) {
	names := make([]string, len(batch))
	results := make([]*workloads.Instance, len(batch))
	errs := make([]error, len(batch))
	var writes sync.WaitGroup
	for i, action := range batch {
		old := p.instances[action.Name]
		in := p.desired(action, old)
		names[i], results[i] = cmp.Or(action.Name, in.GetName()), in
		writes.Go(func() { errs[i] = p.send(ctx, action.Verb, old, in) })
	}
	writes.Wait()

	for i, action := range batch {
		err := errs[i]
		if action.Verb == rollout.Delete {
			results[i] = nil
			if p.instances[action.Name].Status.ObservedGeneration < 1 {
				p.cutShort[action.Name] = time.Now().Add(podsInFlight)
			}
		}
		p.overlay.record(names[i], results[i], action.Verb == rollout.Create, err, p.now)
		p.tookDown = p.tookDown || action.Verb != rollout.Create
		refused = err != nil && !stale(err)
		switch {
		case refused:
			p.noteRefusal(action.Verb, names[i], err)
		case err != nil:
			p.wakeAt(p.now.Add(100 * time.Millisecond))
		case action.Verb == rollout.Create:
			p.createRefusal = nil
		case action.Revision != "":
			old := p.instances[action.Name]
			p.announce(old, action, between(p.history.idOf(old), action.Revision))
		}
	}
	return refused
}

// desired is the Instance as an action should leave it.
func (p *pass) desired(action rollout.Action, old *workloads.Instance) *workloads.Instance {
	if action.Verb == rollout.Create {
		return p.newInstance(action.Revision)
	}
	in := old.DeepCopy()
	if action.Verb == rollout.Update {
		p.setRevision(in, action.Revision)
	}
	if action.Verb != rollout.Delete {
		p.setState(in, action)
	}
	return in
}

// send makes one write. It fails if the Instance has changed since the plan saw
// it, as one that was free to take may have become available.
func (p *pass) send(ctx context.Context, verb rollout.Verb, old, in *workloads.Instance) error {
	switch verb {
	case rollout.Create:
		return p.client.Create(ctx, in)
	case rollout.Delete:
		return p.client.Delete(ctx, in, unchanged(old), client.PropagationPolicy(metav1.DeletePropagationBackground))
	default:
		return p.client.Patch(ctx, in, lockedPatch(old))
	}
}

func (p *pass) noteRefusal(verb rollout.Verb, name string, err error) {
	switch verb {
	case rollout.Create:
		p.createRefusal = refuse(p.createRefusal, errors.New("creating an Instance: "+anonymous(err.Error(), name)), p.now)
		p.wakeAt(p.createRefusal.retry)
		return
	case rollout.Delete:
		p.faults.scale = cmp.Or(p.faults.scale, fmt.Errorf("deleting Instance %s: %w", name, err))
	default:
		p.faults.update = cmp.Or(p.faults.update, fmt.Errorf("updating Instance %s: %w", name, err))
	}
	p.wakeAt(p.now.Add(5 * time.Second))
}

// announce says which way an Instance went to its new revision.
func (p *pass) announce(in *workloads.Instance, action rollout.Action, c change.Change) {
	reason, note := "UpdatingInPlace", "is updated in place, and its changed containers restart"
	switch {
	case action.Verb == rollout.Delete && method(p.set.Spec.UpdateStrategy.Type, c) != rollout.Recreate:
		reason, note = "RecreatingInstance", "is replaced by one that the surge added"
	case action.Verb == rollout.Delete && p.set.Spec.UpdateStrategy.Type != workloads.UpdateInPlaceIfPossible:
		reason, note = "RecreatingInstance", "is recreated, as updateStrategy.type is Recreate"
	case action.Verb == rollout.Delete:
		reason, note = "RecreatingInstance", "is recreated, as "+c.Field+" changed"
	case c.Kind == change.RecreatePods:
		reason, note = "RecreatingPods", "stays and has Pods recreated, as "+c.Field+" changed"
	case c.Kind != change.InPlace:
		note = "is updated in place, and no container restarts"
	}
	p.countUpdate(reason)
	p.events.Eventf(p.set, in, corev1.EventTypeNormal, reason, "Update", "%s",
		condition.Clip(fmt.Sprintf("Instance %s %s (revision %s)", in.Name, note, action.Revision), condition.MaxMessage))
}

// stale reports whether a write failed only because our view was out of date.
func stale(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err)
}

func unchanged(o client.Object) client.Preconditions {
	return client.Preconditions{UID: new(o.GetUID()), ResourceVersion: new(o.GetResourceVersion())}
}

func lockedPatch(old client.Object) client.Patch {
	return client.MergeFromWithOptions(old, client.MergeFromWithOptimisticLock{})
}
