package simulation

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/member/link"
	"github.com/fedset/fedset/member/rollout"
)

// member is a cluster: its objects on the hub, the messages in flight, and what really runs.
type member struct {
	*world

	// On the hub.
	cluster    *federation.MemberCluster
	assignment *federation.Assignment
	report     report
	// heardFailures is failures, as of the last answer that reached the hub.
	heardFailures int32
	// unclaimed is true from the loss of its Assignment until the hub adopts the copy again.
	unclaimed bool

	// In flight, oldest first.
	inbox   []*federation.Assignment
	answers []answer

	// In the agent.
	order    *federation.Assignment
	answered *federation.AssignmentStatus
	dirty    bool
	wake     time.Time

	// In the cluster.
	duplicate   *workloads.InstanceSet
	images      map[string]string
	instances   []*instance
	terminating []time.Time
	created     int
	// slots is how many Instances of this set the nodes can hold.
	slots int
	// failures counts the available Instances that were lost through no choice of fedset's.
	failures int32

	// Faults.
	cut, dead, refusing bool
}

type report struct {
	free, counted int32
	unassigned    *federation.Holding
}

func (r report) differs(other report) bool {
	return r.free != other.free || r.counted != other.counted || r.unassigned != other.unassigned && !reflect.DeepEqual(r.unassigned, other.unassigned)
}

type answer struct {
	status   federation.AssignmentStatus
	failures int32
}

type instance struct {
	rollout.Instance
	// readyAt is zero for one that is ready, or never will be.
	readyAt time.Time
}

func (m *member) reachable() bool { return !m.cut && !m.dead }

func (m *member) idle() bool { return !m.dirty && len(m.inbox)+len(m.answers)+len(m.terminating) == 0 }

func (m *member) step() {
	if m.dead {
		return
	}
	m.runNodes()
	if !m.cut && len(m.inbox) > 0 && !m.sitsOut() {
		// A watch may skip orders, and never goes back.
		n := 1 + m.rand.IntN(len(m.inbox))
		m.order, m.inbox, m.dirty = m.inbox[n-1], m.inbox[n:], true
	}
	if (m.dirty || !m.wake.IsZero() && !m.now.Before(m.wake)) && !m.sitsOut() {
		m.dirty = false
		m.follow()
		m.reconcile()
		m.answer()
	}
	if !m.cut {
		m.talk()
	}
}

func (m *member) facts() link.Facts {
	return link.Facts{Set: m.duplicate, Remaining: int32(len(m.instances) + len(m.terminating))}
}

// follows is true when link.Decide would only pass the copy's status on, which saves the simulation most of its time.
func (m *member) follows() bool {
	return m.duplicate != nil && m.duplicate.Spec.Grant != nil && m.duplicate.Spec.Grant.ID == m.order.Spec.Grant.ID && m.order.Spec.Remove == ""
}

func (m *member) follow() {
	if m.order == nil || m.follows() {
		return
	}
	switch d := link.Decide(m.order, m.facts()); d.Action {
	case link.ActionCreate, link.ActionUpdate:
		m.duplicate = d.Set
		m.learnImages()
	case link.ActionDelete:
		for _, in := range slices.Clone(m.instances) {
			m.judge.tookDown(m, in, m.order.Spec.Grant.ID, true)
			m.remove(in)
		}
		m.duplicate = nil
	case link.ActionNone:
	}
}

func (m *member) learnImages() {
	if m.images == nil {
		m.images = map[string]string{}
	}
	for _, r := range m.duplicate.Spec.Grant.Revisions {
		if m.images[r.Name] != "" {
			continue
		}
		spec := &m.duplicate.Spec.InstanceTemplate
		if r.Template != nil {
			spec = &workloads.InstanceSpec{}
			if err := json.Unmarshal(r.Template.Raw, spec); err != nil {
				m.fail("a template does not decode: %v", err)
			}
		}
		m.images[r.Name] = imageOf(spec)
	}
}

func (m *member) snapshot() rollout.Snapshot {
	s := rollout.Snapshot{Instances: make([]rollout.Instance, len(m.instances)), Terminating: make([]rollout.Terminating, len(m.terminating))}
	for i, in := range m.instances {
		in.Named = slices.Contains(m.duplicate.Spec.ScaleStrategy.InstanceToDelete, in.Name)
		s.Instances[i] = in.Instance
	}
	return s
}

// reconcile does what member/instanceset does.
func (m *member) reconcile() {
	if m.duplicate == nil {
		return
	}
	grant := m.duplicate.Spec.Grant
	goal := rollout.GoalFromGrant(grant)
	var policy rollout.Policy
	if m.duplicate.Spec.UpdateStrategy.Type == workloads.UpdateInPlaceIfPossible {
		policy.Method = func(string, string) rollout.Method { return rollout.InPlace }
	}
	for _, action := range rollout.Next(goal, m.snapshot(), policy, m.now).Actions {
		m.dirty = true
		m.act(action, grant, len(m.instances) > int(goal.Replicas()))
	}
	snapshot := m.snapshot()
	m.duplicate.Status.Replicas = int32(len(m.instances))
	m.duplicate.Status.Grant = new(rollout.GrantStatus(grant, snapshot, m.now))
	if slices.ContainsFunc(m.instances, func(in *instance) bool { return !in.Ready && m.broken(in) }) {
		m.duplicate.Status.Grant.Trouble = "the image cannot be pulled"
	}
	m.wake = snapshot.Wake(time.Duration(grant.StuckAfterSeconds)*time.Second, m.now)
}

func (m *member) act(action rollout.Action, grant *workloads.Grant, surplus bool) {
	if action.Verb == rollout.Create {
		m.created++
		m.instances = append(m.instances, &instance{Instance: rollout.Instance{
			Name: fmt.Sprint(m.cluster.Name, m.created), Revision: action.Revision, State: action.State, Created: m.now, Unscheduled: true,
		}})
		m.logf("%s creates %s", m.cluster.Name, m.images[action.Revision])
		return
	}
	in := m.instances[slices.IndexFunc(m.instances, func(in *instance) bool { return in.Name == action.Name })]
	switch action.Verb {
	case rollout.Delete:
		m.logf("%s deletes %s (%s, available: %t)", m.cluster.Name, in.Name, m.images[in.Revision], in.available())
		m.judge.tookDown(m, in, grant.ID, surplus)
		m.remove(in)
	case rollout.Update:
		m.logf("%s updates %s to %s (available: %t)", m.cluster.Name, in.Name, m.images[action.Revision], in.available())
		m.judge.tookDown(m, in, grant.ID, false)
		in.Revision, in.State, in.PodsUpdated = action.Revision, action.State, false
		in.Unscheduled = in.Unscheduled || m.images[in.Revision] == misfit
		m.restart(in)
	default:
		in.State = action.State
	}
}

func (m *member) remove(in *instance) {
	m.instances = slices.DeleteFunc(m.instances, func(other *instance) bool { return other == in })
	if !in.Unscheduled {
		m.terminating = append(m.terminating, m.now.Add(time.Duration(m.rand.IntN(2))*tick))
	}
	m.dirty = true
}

func (m *member) answer() {
	var status *federation.AssignmentStatus
	switch {
	case m.order == nil:
	case m.follows():
		status = &federation.AssignmentStatus{GrantStatus: *m.duplicate.Status.Grant}
	default:
		status = link.Decide(m.order, m.facts()).Status
	}
	if status != nil && !reflect.DeepEqual(status, m.answered) {
		m.answered = status
		m.answers = append(m.answers, answer{status: *status, failures: m.failures})
	}
}

// talk delivers heartbeats, answers and reports. Each may be late, and they keep no order among them.
func (m *member) talk() {
	hubUp := !m.now.Before(m.hubDown)
	if hubUp && m.clock.Beat(m.cluster.Name, m.now) {
		m.logf("%s is heard", m.cluster.Name)
		m.world.dirty = true
	}
	if len(m.answers) > 0 && !m.sitsOut() {
		n := len(m.answers)
		if m.lag > 0 {
			n = 1 + m.rand.IntN(n)
		}
		if m.assignment != nil {
			next := *m.assignment
			next.Status, m.heardFailures = m.answers[n-1].status, m.answers[n-1].failures
			m.assignment, m.world.dirty = &next, true
		}
		m.answers = m.answers[n:]
	}
	if next := m.measure(); next.differs(m.report) && !m.sitsOut() {
		m.world.dirty = m.world.dirty || m.wantsRoom || next.unassigned != nil || m.report.unassigned != nil
		m.report = next
	}
}

func (m *member) measure() (r report) {
	for _, in := range m.instances {
		if !in.Unscheduled {
			r.counted++
		}
	}
	r.free = max(int32(m.slots-len(m.terminating))-r.counted, 0)
	if m.duplicate != nil && m.order == nil {
		if entry, ok := link.Unassigned(m.duplicate, nil); ok {
			r.unassigned = &entry.Holding
		}
	}
	return r
}

// runNodes is the scheduler and the kubelets.
func (m *member) runNodes() {
	if n := len(m.terminating); n > 0 {
		m.terminating = slices.DeleteFunc(m.terminating, func(end time.Time) bool { return m.now.After(end) })
		m.dirty = m.dirty || len(m.terminating) < n
	}
	for _, in := range m.instances {
		switch {
		case in.Unscheduled && !m.refusing && m.images[in.Revision] != misfit && m.measure().free > 0:
			in.Unscheduled, in.StuckSince = false, time.Time{}
			m.restart(in)
		case in.Unscheduled && in.StuckSince.IsZero():
			in.StuckSince, m.dirty = m.now, true
		case !in.readyAt.IsZero() && !m.now.Before(in.readyAt):
			in.Ready, in.ReadySince, in.PodsUpdated, in.readyAt, m.dirty = true, m.now, true, time.Time{}, true
		}
	}
}

func (m *member) broken(in *instance) bool { return strings.HasPrefix(m.images[in.Revision], "bad") }

func (m *member) restart(in *instance) {
	in.Ready, in.readyAt, m.dirty = false, time.Time{}, true
	if !in.Unscheduled && !m.broken(in) {
		in.readyAt = m.now.Add(time.Duration(2+m.rand.IntN(2)) * tick)
	}
}

// crash is a failure that is not fedset's doing.
func (m *member) crash(in *instance) {
	if in.available() {
		m.failures++
	}
	m.restart(in)
}

// kill ends the cluster with all that it runs, until revive.
func (m *member) kill() {
	m.logf("%s dies", m.cluster.Name)
	m.dead = true
	for _, in := range m.instances {
		m.crash(in)
	}
}

func (m *member) revive() {
	if !m.reachable() {
		m.logf("%s is back", m.cluster.Name)
	}
	m.cut, m.dead = false, false
}

func (in *instance) available() bool { return in.Ready && in.State == workloads.LifecycleNormal }

func (m *member) available() (n int32) {
	for _, in := range m.instances {
		if in.available() {
			n++
		}
	}
	return n
}
