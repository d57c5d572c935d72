// Package gang decides what to do to the Pods of one Instance, and what its
// status is. It is pure: all that it knows is in the Instance and its Pods.
//
// A step that destroys something is planned only after the Instance's stored
// status has announced it. So no crash between two writes can lose a decision,
// and nobody reads an Instance as ready while its containers are replaced.
package gang

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/member/change"
)

// Input is what a decision rests on. Decide changes none of it.
type Input struct {
	Instance *workloads.Instance
	// Pods are those that the Instance controls. They must show every earlier write.
	Pods []*corev1.Pod
	Now  time.Time
	// Blocked says that the spec cannot be carried out, so no running Pod may be disturbed for it.
	Blocked bool
	// InPlaceOnly forbids recreating a Pod because its resize failed.
	InPlaceOnly bool
}

// Edit is a change to a Pod. It is valid only for From's resourceVersion.
type Edit struct{ From, To *corev1.Pod }

// Plan is the next step. Its writes do not depend on each other.
type Plan struct {
	// Trials must pass before any of the rest is done. If one fails, decide again with Blocked.
	Trials []Trial
	Gates  []GateChange
	Edits  []Edit
	// Resizes go through the resize subresource.
	Resizes []Edit
	Delete  []*corev1.Pod
	// Finished are Failed or Succeeded Pods, to delete at a pace that the caller chooses.
	Finished []*corev1.Pod
	Create   []*corev1.Pod
	// FailedResize says why a Pod cannot be resized, if one cannot.
	FailedResize string
	// Wake is when the decision changes with time alone. It is zero for never.
	Wake time.Time

	blueprint
	in         Input
	members    []*member
	surplus    []*corev1.Pod
	epoch      int32
	restart    *workloads.InstanceRestart
	recreating []workloads.RecreatedPod
	// draining is set while Pods must leave service for an update.
	draining bool
}

// Decide returns the next step towards the Instance's spec.
func Decide(in Input) *Plan {
	p := observe(in)
	if in.Instance.DeletionTimestamp != nil {
		// A finalizer may keep the Pods for long, and its hook may want them out of service.
		if p.held() {
			p.planGates(false)
		}
		return p
	}
	p.assessNeeds()
	p.planTrials()
	p.planRestart()
	done := p.planUpdate()
	p.planGates(done)
	p.planDeletions()
	p.planCreations()
	return p
}

func observe(in Input) *Plan {
	p := &Plan{blueprint: blueprintOf(in.Instance), in: in, restart: in.Instance.Status.Restart.DeepCopy()}
	if p.restart != nil {
		p.epoch = p.restart.Count
	}
	pods := make(map[string]*corev1.Pod, len(in.Pods))
	for _, pod := range in.Pods {
		pods[pod.Name] = pod
	}
	listed := make(map[string]workloads.RecreatedPod, len(in.Instance.Status.Recreating))
	for _, old := range in.Instance.Status.Recreating {
		listed[old.Name] = old
	}
	for _, s := range p.slots {
		m := &member{slot: s, pod: pods[s.name]}
		delete(pods, s.name)
		p.members = append(p.members, m)
		if m.pod != nil {
			p.read(m)
		}
		if old, ok := listed[s.name]; ok && (m.pod == nil || m.pod.UID == old.UID) {
			p.recreating, m.doomed = append(p.recreating, old), m.pod != nil
		}
	}
	for _, pod := range in.Pods {
		if pods[pod.Name] != nil {
			p.surplus = append(p.surplus, pod)
		}
	}
	return p
}

// read compares a Pod's record with the spec.
func (p *Plan) read(m *member) {
	var ok bool
	if m.record, ok = readRecord(m.pod); !ok {
		// Someone removed the record, or a newer agent wrote it. The label still tells whether the Pod is current.
		m.record = record{Size: len(p.slots), Epoch: p.epoch, Scheduler: SchedulerFor(p.spec)}
		if m.pod.Labels[workloads.RevisionLabel] == p.revision {
			m.record.Basis, m.need = p.bases[m.component], change.Live
		}
	}
	m.doomed = m.record.Epoch < p.epoch
	m.delta = change.Compare(m.record.Basis, p.bases[m.component])
	m.need = max(m.need, m.delta.Kind)
	if m.pod.Labels[workloads.RevisionLabel] != p.revision || m.record.Size != len(p.slots) || m.record.Watched != p.restartsTogether() {
		m.need = max(m.need, change.Live)
	}
}

func (p *Plan) planDeletions() {
	stored := &p.instance.Status
	announced := make(map[types.UID]bool, len(stored.Recreating))
	for _, old := range stored.Recreating {
		announced[old.UID] = true
	}
	restartDue := stored.Restart != nil && p.due(stored.Restart.Time.Time)
	for _, m := range p.members {
		switch {
		case m.pod == nil || m.pod.DeletionTimestamp != nil:
		case !m.doomed:
			if finished(m.pod) {
				p.Finished = append(p.Finished, m.pod)
			}
		case p.in.Blocked:
		case announced[m.pod.UID], restartDue && m.record.Epoch < stored.Restart.Count:
			p.Delete = append(p.Delete, m.pod)
		}
	}
	for _, pod := range p.surplus {
		if pod.DeletionTimestamp == nil && !p.in.Blocked && p.announced() {
			p.Delete = append(p.Delete, pod)
		}
	}
}

// planCreations waits until every doomed Pod is gone, so that no new Pod joins a dying peer.
func (p *Plan) planCreations() {
	if p.in.Blocked || p.backingOff() || p.any(func(m *member) bool { return m.doomed || m.live() && m.need == change.RecreatePods }) {
		return
	}
	nodes := make(map[string]string, len(p.recreating))
	for _, old := range p.recreating {
		nodes[old.Name] = old.Node
	}
	for _, m := range p.members {
		if m.pod == nil {
			p.Create = append(p.Create, p.render(m.slot, p.epoch, nodes[m.name]))
		}
	}
}

// announced reports whether the stored status describes the present spec.
func (p *Plan) announced() bool { return p.instance.Status.ObservedGeneration == p.instance.Generation }

// due reports whether t has come, and otherwise asks to be woken then.
func (p *Plan) due(t time.Time) bool {
	if !p.in.Now.Before(t) {
		return true
	}
	if p.Wake.IsZero() || t.Before(p.Wake) {
		p.Wake = t
	}
	return false
}

func (p *Plan) any(test func(*member) bool) bool { return slices.ContainsFunc(p.members, test) }

func (p *Plan) anyLive(test func(*member) bool) bool {
	return p.any(func(m *member) bool { return m.live() && test(m) })
}

// allLive also requires that every slot has a live Pod.
func (p *Plan) allLive(test func(*member) bool) bool {
	return !p.any(func(m *member) bool { return !m.live() || !test(m) })
}
