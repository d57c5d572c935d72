package fleet

import (
	"time"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
)

// remove orders every copy of a deleted set to end, and releases the set once those that can answer have.
func (p *pass) remove() {
	how := federation.RemovalDelete
	switch value := p.Set.Annotations[federation.DeletionPolicyAnnotation]; value {
	case string(federation.RemovalOrphan):
		how = federation.RemovalOrphan
	case "", string(federation.RemovalDelete):
	default:
		// Whoever wrote it meant something other than the default, and a deletion cannot be undone.
		p.report(*stalled("InvalidSpec", "the annotation %s is %q; set it to Orphan or Delete, and the deletion goes on",
			federation.DeletionPolicyAnnotation, value))
		return
	}
	patience := 300 * time.Second
	if p.Policy != nil {
		patience = seconds(p.Policy.Spec.Failover.AfterSeconds, 300)
	}

	var waiting []*member
	for _, m := range p.members {
		m.desired = 0
		switch a := m.Assignment; {
		case a == nil:
			continue
		case m.removed():
			p.out.Orders = append(p.out.Orders, Order{Cluster: m.name})
			continue
		case m.found != nil && m.Health.Heard:
			p.event(true, "LeftRunning", "Cluster %s is ahead of this hub, so its copy is left running", m.name)
			p.out.Orders = append(p.out.Orders, Order{Cluster: m.name})
			continue
		case a.Spec.Remove == "", a.Spec.Remove == federation.RemovalDelete && how == federation.RemovalOrphan:
			p.give(m, m.removal(how))
		}
		// For a member that is long silent the order stays in its Assignment.
		if m.Health.Heard || !m.Health.WrittenOff && !p.wakeAt(m.Health.Since.Add(patience)) {
			waiting = append(waiting, m)
		}
	}
	p.out.Released = len(waiting) == 0
	for _, m := range p.all {
		if p.out.Released && m.Assignment == nil && m.found != nil && m.found.Sequence > 0 {
			p.event(true, "LeftRunning", "Cluster %s has a copy that this hub has not taken over, so it is left running", m.name)
		}
	}
	summary := reconciling("Deleting", "waiting for %s to end the copy", nameSome(waiting))
	for _, m := range waiting {
		switch status := m.status(); {
		case !m.Health.Heard || m.ordered:
		case status.StalledReason != "":
			summary = stalled(status.StalledReason, "the copy in %s cannot be ended: %s", m.name, status.Trouble)
		case status.Detached:
			summary = stalled("Detached", "the copy in %s is detached, and is not deleted until its annotation %s is removed", m.name, federation.DetachAnnotation)
		}
	}
	p.report(*summary)
}

// removal is the last order again, with the order to end the copy.
func (m *member) removal(how federation.Removal) *federation.AssignmentSpec {
	spec := m.Assignment.Spec.DeepCopy()
	spec.Remove, spec.InFlight = how, federation.InFlight{Peak: m.peak}
	return spec
}

func (m *member) removed() bool { return Removed(m.Assignment) }

// Removed reports whether an Assignment's order to end its copy is carried out, so that it can be deleted.
func Removed(a *federation.Assignment) bool {
	return a.Spec.Remove != "" && a.Status.Removed && a.Status.Sequence == a.Spec.Grant.Sequence
}
