package fleet

import (
	"fmt"
	"slices"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/condition"
	"github.com/fedset/fedset/internal/revision"
)

// adopt takes over what runs without this hub's orders, if it is what the hub wants
// anyway or the user says so. Otherwise the hub may be an old backup, and must give no orders.
func (p *pass) adopt() *condition.Summary {
	// Assignments that the set's status knows nothing of are as doubtful as copies with no Assignment.
	amnesia := p.memory.Inputs == ""
	var doubtful []*member
	var total int32
	for _, m := range p.all {
		switch {
		case m.found != nil && m.Health.Heard && (m.share.Eligible || m.Assignment != nil):
			doubtful = append(doubtful, m)
		case m.found != nil && m.Assignment == nil && m.share.Eligible && m.desired == 0 &&
			!p.wakeAt(m.Health.Since.Add(seconds(p.Policy.Spec.Failover.AfterSeconds, 300))):
			// Placing now would start again what is known to run.
			return reconciling("MemberSilent", "cluster %s has reported a copy of this set; waiting to hear from it before anything is placed", m.name)
		case m.found == nil && amnesia && m.total() > 0:
			doubtful = append(doubtful, m)
		default:
			total += m.desired
		}
	}
	if len(doubtful) == 0 {
		p.memory.ResumeToken = ""
		if p.out.Status.CurrentRevision == "" && amnesia {
			p.startAtUpdate()
		}
		return nil
	}

	var differs string
	evidence := []string{p.out.Status.UpdateRevision, fmt.Sprint(p.budget.Replicas)}
	for _, m := range doubtful {
		for _, r := range m.runs() {
			total += r.Replicas
			if r.Replicas > 0 && r.Name != m.update.name && differs == "" {
				differs = fmt.Sprintf("cluster %s runs another template", m.name)
			}
			evidence = append(evidence, fmt.Sprint(m.name, " ", r.Name, " ", r.Replicas))
		}
		if m.found != nil {
			evidence = append(evidence, fmt.Sprint(m.found.Sequence))
		}
	}
	sameTemplate := differs == ""
	if total != p.budget.Replicas && sameTemplate {
		differs = fmt.Sprintf("the members run %d replicas and spec.replicas is %d", total, p.budget.Replicas)
	}
	// The token is of this very difference, so an annotation left from another time resumes nothing.
	if token := revision.Digest(evidence); differs != "" && p.Set.Annotations[federation.ResumeAnnotation] != token {
		p.memory.ResumeToken = token
		return stalled("HubBehind", "%s, so this hub may be out of date and changes nothing; apply the manifest that the members run, "+
			"or impose this one with `fedset rollout resume %s -n %s`", differs, p.Set.Name, p.Set.Namespace)
	}

	for _, m := range doubtful {
		m.takeOver()
	}
	switch status := &p.out.Status; {
	case sameTemplate && status.CurrentRevision == "":
		p.startAtUpdate()
	case !sameTemplate && status.CurrentRevision == status.UpdateRevision && p.memory.PreviousRevision == "":
		// The set was taken for new before the copies were reported. Partition and stages must still hold.
		status.CurrentRevision = ""
		for _, m := range p.all {
			m.stable = nil
		}
	}
	// Adoption is no reason to move anything.
	p.memory.ResumeToken, p.memory.Inputs = "", adopted
	p.involve()
	p.event(false, "Adopted", "Took over what runs in %s", nameSome(doubtful))
	return nil
}

// adopted stands for the digest of the inputs until place has worked it out.
const adopted = "adopted"

func (p *pass) startAtUpdate() {
	p.out.Status.CurrentRevision = p.out.Status.UpdateRevision
	for _, m := range p.all {
		m.stable = m.update
	}
}

// runs is the last order that the member followed, as far as the hub can tell.
func (m *member) runs() []workloads.GrantedRevision {
	if m.found != nil {
		return m.found.Revisions
	}
	return m.granted
}

func (m *member) takeOver() {
	if m.found != nil {
		runs := slices.Clone(m.found.Revisions)
		m.granted, m.seen, m.adopting, m.answered, m.assured = nil, nil, true, false, 0
		for _, r := range runs {
			known := &rendered{name: r.Name}
			for _, candidate := range []*rendered{m.stable, m.update} {
				// A member that the policy leaves out must not get a template, and so its Secrets, by claiming to run it.
				if candidate != nil && candidate.name == r.Name && m.share.Eligible {
					known = candidate
				}
			}
			m.add(known, r.Replicas)
		}
		if len(m.granted) == 0 && !m.share.Eligible {
			m.granted = []workloads.GrantedRevision{{Name: m.update.name}}
			if len(runs) > 0 {
				m.granted[0].Name = runs[len(runs)-1].Name
			}
		}
		m.peak = max(m.total(), m.found.Replicas)
	}
	m.desired = m.total()
}
