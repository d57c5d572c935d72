package fleet

import (
	"fmt"
	"slices"
	"strings"

	"github.com/fedset/fedset/internal/condition"
)

const reasonPaused = "Paused"

// summarize says where a planned set stands: first what needs a person, then what it waits for.
func (p *pass) summarize() condition.Summary {
	for _, judge := range []func() *condition.Summary{p.refused, p.lacksRoom, p.underWay, p.heldBack} {
		if summary := judge(); summary != nil {
			if m := p.first(func(m *member) bool { return m.Health.Heard && m.peak > 0 && m.status().Trouble != "" }); m != nil && summary.Phase == condition.Reconciling {
				summary.Message += fmt.Sprintf("; in %s: %s", m.name, m.status().Trouble)
			}
			return *summary
		}
	}
	notes := []string{fmt.Sprintf("%d of %d available", p.budget.Replicas, p.budget.Replicas)}
	if p.rollout.held > 0 {
		notes = append(notes, fmt.Sprintf("the partition keeps %d on the old revision", p.rollout.held))
	}
	if lost := p.those(func(m *member) bool { return m.lost && m.peak > 0 }); len(lost) > 0 {
		notes = append(notes, "failed over from "+nameSome(lost))
	}
	return condition.Summary{Phase: condition.Ready, Reason: "AllAvailable", Message: strings.Join(append(notes, p.split.Unmet...), "; ")}
}

// refused finds a member that cannot or will not follow its order.
func (p *pass) refused() *condition.Summary {
	for _, m := range p.members {
		switch status := m.status(); {
		case !m.Health.Heard || m.peak == 0 || m.ordered && m.answered:
		case status.Detached:
			_, why := m.standing()
			return stalled("Detached", "cluster %s is %s", m.name, why)
		case status.StalledReason != "" && status.Ahead == nil && !m.ordered && status.StalledSequence == m.Assignment.Spec.Grant.Sequence:
			// Of an earlier order it would fail whoever waits for the repair.
			return stalled(status.StalledReason, "in %s: %s", m.name, status.Trouble)
		}
	}
	return nil
}

func (p *pass) lacksRoom() *condition.Summary {
	stranded := p.first(func(m *member) bool { return m.share.Stranded > 0 })
	eligible := slices.ContainsFunc(p.all, func(m *member) bool { return m.share.Eligible })
	switch {
	case stranded != nil && (eligible || stranded.Cluster.Spec.Drain):
		what := "move out"
		if stranded.Cluster.Spec.Drain {
			what = "drain"
		}
		return stalled("NoRoom", "the %s of %s is blocked, so it keeps %s; add room, or let the policy use another cluster (%s)",
			what, stranded.name, count(stranded.share.Stranded, "replica"), p.reasons())
	case !eligible && p.budget.Replicas > 0 && len(p.all) == 0:
		return stalled("NoEligibleCluster", "the fleet has no member; add one with `fedset join`")
	case !eligible && p.budget.Replicas > 0:
		return stalled("NoEligibleCluster", "PlacementPolicy %s matches no cluster; correct its spec.clusters or the clusters' labels; whatever runs keeps running (%s)",
			p.Policy.Name, p.reasons())
	case p.rollout.noRoom:
		return stalled("NoRoom", "the update needs a surge, as maxUnavailable is 0, and no cluster has room for one; add room, or raise spec.updateStrategy.maxUnavailable")
	case p.split.Unplaced > 0 && p.split.Unplaced >= p.budget.MaxUnavailable && !p.Set.Spec.UpdateStrategy.Paused &&
		p.first(func(m *member) bool { return m.outdated() > 0 }) != nil && p.first(func(m *member) bool { return !m.lost && !m.settled() }) == nil:
		return stalled("NoRoom", "the update cannot start, as %d unplaced replicas use up maxUnavailable; add room, lower spec.replicas, or raise spec.updateStrategy.maxUnavailable",
			p.split.Unplaced)
	}
	return nil
}

// underWay describes the work that members have yet to do.
func (p *pass) underWay() *condition.Summary {
	var available, updated int32
	for _, m := range p.members {
		if m.Health.Heard {
			available += m.available()
			updated += m.seenAt(m.update.name).Available
		}
	}
	progress := fmt.Sprintf("%d of %d available", min(available, p.budget.Replicas), p.budget.Replicas)
	paused := p.Set.Spec.UpdateStrategy.Paused
	busy := p.those(func(m *member) bool {
		if m.lost || m.returning && m.desired == 0 && m.peak <= p.keeps(m) {
			return false
		}
		return !m.settled() || m.total() < m.desired || m.total() > m.desired && (!m.returning || m.total() > p.keeps(m)) || !paused && m.outdated()+m.overdone() > 0
	})
	silent := slices.DeleteFunc(slices.Clone(busy), func(m *member) bool { return m.Health.Heard })
	switch {
	case len(silent) > 0 && p.braked:
		return reconciling("MassSilence", "%s; %s silent; most members are, so the hub suspects itself and fails nothing over; `fedset drain` overrides that",
			progress, nameSome(silent))
	case len(silent) > 0:
		return reconciling("MemberSilent", "%s; %s silent", progress, nameSome(silent))
	case p.split.Unplaced > 0:
		return reconciling("Unplaced", "%s; %d unplaced (%s)", progress, p.split.Unplaced, strings.Join(append([]string{p.reasons()}, p.split.Unmet...), "; "))
	case len(busy) == 0:
		return nil
	case !paused && slices.ContainsFunc(busy, (*member).updating):
		progress += fmt.Sprintf(", %d of them updated", min(updated, p.budget.Replicas))
		if p.rollout.stage != "" {
			progress += ", at stage " + p.rollout.stage
		}
		if available < p.minAvailable() {
			progress += "; more than maxUnavailable are down, so no available replica is updated"
		}
		return reconciling("Updating", "%s", progress)
	}
	leaving := p.those(func(m *member) bool { return !m.lost && m.peak > m.desired })
	if len(leaving) > 0 && p.first(func(m *member) bool { return m.serving() < m.desired }) != nil {
		return reconciling("Moving", "%s; moving replicas out of %s", progress, nameSome(leaving))
	}
	return reconciling("Scaling", "%s; waiting for %s", progress, nameSome(busy))
}

func (m *member) updating() bool {
	return m.outdated()+m.overdone() > 0 || m.replicas() > m.seenAt(m.update.name).Replicas && m.wantNew == m.desired ||
		m.update.name != m.stable.name && m.seenAt(m.update.name).Available < m.wantNew
}

// heldBack describes a rollout that rests on purpose.
func (p *pass) heldBack() *condition.Summary {
	old := p.first(func(m *member) bool { return m.updated() < m.desired }) != nil
	switch r := &p.rollout; {
	case p.Set.Spec.UpdateStrategy.Paused && (r.quota > 0 || old && r.held == 0):
		return reconciling(reasonPaused, "the rollout is paused; go on with `fedset rollout resume %s -n %s`", p.Set.Name, p.Set.Namespace)
	case r.waiting != nil && (r.quota > 0 || r.held == 0):
		return r.waiting
	case p.locating:
		return reconciling("Scaling", "looking for the Instances that spec.scaleStrategy.instanceToDelete names")
	}
	return nil
}

// reasons explains the first few clusters, the eligible ones before the others.
func (p *pass) reasons() string {
	const shown = 4
	var lines []string
	for _, eligible := range []bool{true, false} {
		for _, m := range p.all {
			if m.share.Eligible == eligible && len(lines) < shown {
				lines = append(lines, m.name+": "+m.share.Reason())
			}
		}
	}
	if more := len(p.all) - shown; more > 0 {
		lines = append(lines, fmt.Sprintf("`fedset plan` explains %d more", more))
	}
	return strings.Join(lines, "; ")
}

func (p *pass) those(test func(*member) bool) []*member {
	return slices.DeleteFunc(slices.Clone(p.members), func(m *member) bool { return !test(m) })
}

func (p *pass) first(test func(*member) bool) *member {
	if i := slices.IndexFunc(p.members, test); i >= 0 {
		return p.members[i]
	}
	return nil
}

func nameSome(members []*member) string {
	const shown = 3
	var names []string
	for _, m := range members[:min(len(members), shown)] {
		names = append(names, m.name)
	}
	if more := len(members) - shown; more > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), more)
	}
	return strings.Join(names, ", ")
}

func count(n int32, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func stalled(reason, format string, args ...any) *condition.Summary {
	return &condition.Summary{Phase: condition.Stalled, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func reconciling(reason, format string, args ...any) *condition.Summary {
	return &condition.Summary{Phase: condition.Reconciling, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (p *pass) event(warning bool, reason, format string, args ...any) {
	p.out.Events = append(p.out.Events, Event{Warning: warning, Reason: reason, Message: condition.Clip(fmt.Sprintf(format, args...), condition.MaxMessage)})
}
