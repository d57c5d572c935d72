package simulation

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/hub/roster"
	"github.com/fedset/fedset/placement"
	"github.com/fedset/fedset/placement/fleet"
)

// stepHub does what hub/sets does. It decides only when that would be woken, so a missing wake-up shows as no convergence.
func (w *world) stepHub() {
	if w.now.Before(w.hubDown) {
		return
	}
	if len(w.clock.Tick(w.now)) > 0 || !w.wake.IsZero() && !w.now.Before(w.wake) {
		w.dirty = true
	}
	if !w.dirty || w.sitsOut() {
		return
	}
	in := w.input()
	honest := w.judge.observe(w, in)
	if w.tamper.input != nil {
		w.tamper.input(&in)
	}
	decision := fleet.Decide(in)
	if w.tamper.decision != nil {
		w.tamper.decision(w, &decision)
	}
	w.judge.decided(w, honest, &decision)

	if name := decision.Status.UpdateRevision; in.Policy != nil && w.history[name] == nil {
		w.history[name] = new(fleet.RevisionOf(w.set.DeepCopy(), w.policy.DeepCopy()))
	}
	before := w.ready()
	// A new revision or an order changes what the next pass sees. TestFleet checks that nothing else does.
	w.dirty = len(decision.Orders) > 0 && w.rand.IntN(4) == 0 || decision.Status.CurrentRevision != w.set.Status.CurrentRevision || len(decision.Events) > 0
	w.set.Status, w.wake, w.wantsRoom = decision.Status, decision.Wake, decision.WantsRoom
	if w.trace != nil && (before.Reason != w.ready().Reason || before.Message != w.ready().Message) {
		w.logf("hub says %s", w.says())
	}
	for _, name := range decision.FailedOver {
		w.clock.WriteOff(name, w.now)
	}
	for _, order := range decision.Orders {
		if w.lag > 0 && w.rand.IntN(40) == 0 {
			w.logf("the order for %s is not written", order.Cluster)
			w.dirty = true
			continue
		}
		w.member(order.Cluster).write(order.Spec)
	}
}

func (w *world) member(name string) *member { return w.members[name[0]-'a'] }

// plainNode tells whether a gang fits anywhere. A member's slots say how often.
var plainNode = placement.NewNodes(&federation.Capacity{Groups: []federation.NodeGroup{{
	Shapes: []federation.NodeShape{{Count: 1, Free: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")}}},
}}})

func (w *world) input() fleet.Input {
	in := fleet.Input{Now: w.now, Set: w.set, Policy: w.policy, Current: w.history[w.set.Status.CurrentRevision]}
	if w.noPolicy {
		in.Policy = nil
	}
	in.Members = make([]fleet.Member, len(w.members))
	for i, m := range w.members {
		in.Members[i] = fleet.Member{
			Cluster: m.cluster, Health: w.clock.Health(m.cluster.Name), Assignment: m.assignment, Unassigned: m.report.unassigned,
			Room: func(gang *placement.Gang) placement.Room {
				if plainNode.Room(gang, nil).Replicas == 0 {
					return placement.Room{}
				}
				return placement.Room{Replicas: max(m.report.free-max(total(m.assignment)-m.report.counted, 0), 0)}
			},
		}
	}
	return in
}

func total(a *federation.Assignment) int32 {
	if a == nil {
		return 0
	}
	return totalOf(&a.Spec)
}

func totalOf(spec *federation.AssignmentSpec) (n int32) {
	for _, r := range spec.Grant.Revisions {
		n += r.Replicas
	}
	return n
}

// write stores an order on the hub, and sends it on its way to the agent.
func (m *member) write(spec *federation.AssignmentSpec) {
	m.orders++
	if spec == nil {
		m.logf("hub deletes the Assignment of %s", m.cluster.Name)
		m.assignment, m.answers, m.world.dirty = nil, nil, true
	} else {
		next := &federation.Assignment{ObjectMeta: metav1.ObjectMeta{Name: "default.chat"}, Spec: *spec}
		if m.assignment != nil {
			next.Status = m.assignment.Status
		} else {
			m.answers, m.answered = nil, nil
		}
		m.assignment, m.unclaimed = next, m.unclaimed && !spec.Adopt
		if m.trace != nil {
			m.logf("hub orders %s #%d: %s floor %d %s", m.cluster.Name, spec.Grant.Sequence, counts(spec.Grant.Revisions), spec.Grant.MinAvailable, spec.Remove)
		}
	}
	m.inbox = append(m.inbox, m.assignment)
}

func counts(revisions []workloads.GrantedRevision) (text string) {
	for _, r := range revisions {
		text += fmt.Sprintf("%s=%d ", r.Name[:3], r.Replicas)
	}
	return text
}

// restartHub is a new leader after a gap. It keeps what MemberClusters record.
func (w *world) restartHub(gap time.Duration) {
	w.logf("hub restarts after %s", gap)
	w.hubDown, w.dirty = w.now.Add(gap), true
	old := w.clock
	w.clock = roster.NewClock(memberTimeout)
	for _, m := range w.members {
		w.clock.Resume(m.cluster.Name, old.Health(m.cluster.Name), w.hubDown)
	}
}

// rebuildHub loses everything but the manifests. Members report as they join again.
func (w *world) rebuildHub() {
	w.logf("hub is rebuilt from its manifests")
	w.judge.rolling = true
	w.set.Status, w.history, w.clock, w.dirty = workloads.InstanceSetStatus{}, map[string]*fleet.Revision{}, roster.NewClock(memberTimeout), true
	for _, m := range w.members {
		m.assignment, m.order, m.inbox, m.answers, m.answered = nil, nil, nil, nil, nil
		m.report, m.dirty, m.unclaimed = m.measure(), true, m.duplicate != nil
		w.clock.Resume(m.cluster.Name, fleet.Health{}, w.now)
	}
}

// resume is `fedset rollout resume` on a hub that is behind.
func (w *world) resume() {
	if fleet := w.set.Status.Fleet; fleet != nil && fleet.ResumeToken != "" && w.set.Annotations[federation.ResumeAnnotation] != fleet.ResumeToken {
		w.logf("user resumes")
		w.judge.rolling, w.judge.disturbed = true, true
		w.set.Annotations[federation.ResumeAnnotation], w.dirty = fleet.ResumeToken, true
	}
}

// approve is `fedset rollout approve` for every stage.
func (w *world) approve() {
	var approvals string
	for _, stage := range w.policy.Spec.Rollout.Stages {
		approvals += stage.Name + "=" + w.set.Status.UpdateRevision + ","
	}
	if w.set.Annotations[federation.ApprovedAnnotation] != approvals {
		w.logf("user approves")
		w.set.Annotations[federation.ApprovedAnnotation], w.dirty = approvals, true
	}
}
