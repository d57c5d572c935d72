package fleet

import (
	"slices"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

// This file moves the granted counts towards the desired ones, one safe step at a time.
//
// Two numbers in each order keep the budget. The counts say which replicas must
// change, and the floor says how far availability may fall meanwhile. Counts go by
// reports that may be stale, so it is the floor that gives the guarantee: it stays
// above all that the member runs until lowerFloors finds the budget to lower it.

// spare is how many available replicas the fleet can lose, beyond those that the
// granted counts already take, and still have bound.
func (p *pass) spare(bound int32) int32 {
	for _, m := range p.members {
		bound -= min(m.assured, m.kept())
	}
	return max(-bound, 0)
}

// minAvailable is the bound for updates. A replica that goes for good needs all of spec.replicas to stay.
func (p *pass) minAvailable() int32 { return p.budget.Replicas - p.budget.MaxUnavailable }

// outdated is how many of the member's replicas are to be converted to the update.
func (m *member) outdated() int32 { return clamp(m.wantNew-m.updated(), m.total()-m.updated()) }

// overdone is how many are to be converted back, for a raised partition. A surplus is removed instead.
func (m *member) overdone() int32 {
	if m.update.name == m.stable.name {
		return 0
	}
	return max(m.updated()-m.wantNew-max(m.total()-m.desired, 0), 0)
}

// reprieve takes back a removal that was ordered as free, and then met a replica that had become
// available. The floor has kept that replica, and it must now wait for its replacement like any other.
func (m *member) reprieve() {
	if !m.answered || !m.steerable() {
		return
	}
	for _, r := range m.seen {
		known := &rendered{name: r.Name}
		switch {
		case m.isUpdate(r.Name):
			known = m.update
		case r.Name == m.stable.name && m.stable.spec != nil:
			known = m.stable
		case m.grantedAt(r.Name) == 0:
			continue // Nobody has its template, so it is left to lowerFloors.
		}
		m.add(known, clamp(servingOf(r)-m.grantedAt(r.Name), m.assured-m.total()))
	}
}

// blocked is how many conversions were ordered as free, and then met a replica that had become available.
func (m *member) blocked() int32 { return max(min(m.assured, m.total())-m.kept(), 0) }

// replacing is how many of its surplus replicas are still starting, each to take the place of one of another revision.
func (m *member) replacing() (n int32) {
	tooNew, tooOld := m.updated()-m.wantNew, m.total()-m.updated()-(m.desired-m.wantNew)
	for _, r := range m.granted {
		switch {
		case m.isUpdate(r.Name):
			n += clamp(m.idle(r), tooOld)
		case r.Name == m.stable.name:
			n += clamp(m.idle(r), tooNew)
		}
	}
	return clamp(n, m.total()-m.desired)
}

// surge raises targets above the desired shares while there are replicas to convert.
// The extra replicas stand in for those being converted, wherever that is.
func (p *pass) surge() {
	if p.Set.Spec.UpdateStrategy.Paused {
		return
	}
	canHost := func(m *member) bool { return m.steerable() && !m.returning && m.update != nil }
	for _, m := range p.all {
		// The share counts room for the old revision there, and this surge would run the update.
		if m.limit = m.share.Limit; p.budget.MaxSurge > 0 && m.addsOld && m.outdated() > 0 && m.Room != nil && !m.Cluster.Spec.Elastic {
			m.limit = m.total() + min(m.Room(m.update.needs()).Replicas, m.limit-m.total())
		}
	}
	headroom := func(m *member) int32 { return m.limit - m.target }
	give := func(m *member, k int32) { m.target += k }
	unused := deal(p.those(canHost), p.budget.MaxSurge, func(m *member) int32 { return min(m.desired+m.replacing()-m.target, headroom(m)) }, give)

	var work int32
	for _, m := range p.members {
		if m.steerable() {
			work += min(m.outdated(), m.kept()) + m.overdone() + m.blocked()
		}
	}
	n := min(work, unused)
	if n == 0 {
		return
	}
	hosts := slices.DeleteFunc(slices.Clone(p.all), func(m *member) bool { return !canHost(m) })
	left := deal(hosts, n, func(m *member) int32 { return min(m.total()-m.target, headroom(m)) }, give)
	left = deal(hosts, left, func(m *member) int32 { return min(m.outdated()+m.overdone()-(m.target-m.desired), headroom(m)) }, give)
	for _, inUse := range []bool{true, false} {
		left = deal(hosts, left, func(m *member) int32 {
			if !m.open || inUse && m.desired == 0 {
				return 0
			}
			return headroom(m)
		}, give)
	}
	p.out.WantsRoom = p.out.WantsRoom || left > 0
	p.rollout.noRoom = left == n && unused == p.budget.MaxSurge && p.budget.MaxUnavailable == 0
	for _, m := range hosts {
		if m.Assignment == nil && m.desired == 0 && !m.adopting && m.target > 0 {
			p.members = append(p.members, m)
		}
	}
}

// take lowers the counts of the revisions that pass, by up to n in all, and returns by how much.
// Unavailable replicas go first, and available ones only up to paid.
func (m *member) take(n, paid int32, pass func(name string) bool) (taken int32) {
	// A revision that was given up on goes before the one that is known to work.
	for _, limit := range []func(workloads.GrantedRevision) int32{m.idle, nil} {
		for _, stable := range []bool{false, true} {
			for i := range m.granted {
				r := &m.granted[i]
				if !pass(r.Name) || (r.Name == m.stable.name) != stable {
					continue
				}
				k := min(n-taken, r.Replicas)
				if limit != nil {
					k = min(k, limit(*r))
				} else {
					k = min(k, paid)
					paid -= k
				}
				r.Replicas -= k
				taken += k
			}
		}
	}
	return taken
}

func (m *member) isUpdate(name string) bool { return name == m.update.name }
func (m *member) isOld(name string) bool    { return name != m.update.name }

// keeps is the member's target or, while it is back from an outage and may get its share again, what it has.
func (p *pass) keeps(m *member) int32 {
	if m.returning && m.share.Eligible {
		return max(m.target, min(m.total(), p.budget.Replicas))
	}
	return m.target
}

// shrink removes what is above each target: named and unavailable replicas at once,
// and available ones only while the fleet has all its replicas without them.
func (p *pass) shrink() {
	spare := p.spare(p.budget.Replicas)
	for _, m := range p.members {
		keeps := p.keeps(m)
		surplus := func() int32 { return max(m.total()-keeps, 0) }
		if surplus() == 0 || !m.steerable() || m.adopting {
			continue
		}
		for i := range m.granted {
			r := &m.granted[i]
			r.Replicas -= min(surplus(), r.Replicas, m.seenAt(r.Name).Named)
		}
		if !m.answered && len(m.granted) > 1 {
			// Which revision has the unavailable replicas is not known yet.
			continue
		}
		m.take(surplus(), 0, m.isOld)
		m.take(surplus(), 0, m.isUpdate)
		if m.answered {
			spare -= m.take(clamp(m.updated()-m.wantNew, surplus()), spare, m.isUpdate)
			spare -= m.take(surplus(), spare, m.isOld)
		}
	}
}

// grow adds what is below each target, as far as the fleet's ceiling and the scale-out limit allow.
func (p *pass) grow() {
	var footprint, starting int32
	for _, m := range p.members {
		switch {
		case m.lost:
		case m.returning:
			footprint += min(m.peak, m.target)
		default:
			footprint += m.peak
		}
		if m.Health.Heard {
			starting += max(m.total()-m.serving(), 0)
		}
	}
	replicas, surge := p.budget.Replicas, p.budget.MaxSurge
	allowed := max(p.budget.MaxStarting-starting, 0)
	add := func(ceiling int32, goal func(*member) int32) {
		give := func(m *member, k int32) {
			p.start(m, k)
			footprint += max(m.total()-m.peak, 0)
			m.peak = max(m.peak, m.total())
		}
		want := func(m *member, most int32) int32 {
			if !m.steerable() || m.adopting {
				return 0
			}
			return min(goal(m), most) - m.total()
		}
		// A replica that takes the place of a terminating one adds nothing, as the member waits for that to go.
		allowed = deal(p.members, allowed, func(m *member) int32 { return want(m, m.peak) }, give)
		n := clamp(ceiling-footprint, allowed)
		allowed -= n - deal(p.members, n, func(m *member) int32 { return want(m, m.target) }, give)
	}
	// Only a move can take the fleet past spec.replicas while every member is within its share.
	add(replicas+max(surge, (replicas+3)/4), func(m *member) int32 { return m.desired })
	add(replicas+surge, func(m *member) int32 { return m.target })
}

// start grants k more replicas, at the update as far as its stage and the partition allow.
func (p *pass) start(m *member, k int32) {
	fresh := clamp(m.wantNew-m.updated(), k)
	if m.wantNew == m.desired && m.open && p.rollout.stage == "" && p.rollout.held == 0 {
		fresh = k
	}
	m.add(m.update, fresh)
	m.add(m.stable, k-fresh)
}

// convert changes the revision of replicas: unavailable ones at once, and available ones within the budget.
func (p *pass) convert() {
	if p.Set.Spec.UpdateStrategy.Paused {
		return
	}
	step := func(m *member, paid int32) {
		m.add(m.update, m.take(m.outdated(), paid, m.isOld))
		m.add(m.stable, m.take(m.overdone(), paid, m.isUpdate))
	}
	ready := slices.DeleteFunc(slices.Clone(p.members), func(m *member) bool { return !m.steerable() || !m.answered })
	for _, m := range ready {
		step(m, 0)
		// What a broken revision left in a closed stage would hold the budget that its repair needs.
		m.add(m.stable, m.take(m.total(), 0, func(name string) bool { return m.isOld(name) && name != m.stable.name }))
	}
	deal(ready, p.spare(p.minAvailable()), func(m *member) int32 { return m.outdated() + m.overdone() }, step)
}

// raiseFloors takes back what a member has finished with. Left low, a floor would let
// it replace serving replicas unasked, as when a detached copy is attached again.
func (p *pass) raiseFloors() {
	for _, m := range p.members {
		if a := m.Assignment; a != nil && m.steerable() && m.answered && m.serving() == m.kept() && a.Spec.Grant.MinAvailable < m.serving() {
			m.floor, m.setFloor = m.peak, true
		}
	}
}

// lowerFloors lets members take down the available replicas that their counts leave no place for.
func (p *pass) lowerFloors() {
	var assured int32
	var waiting []*member
	for _, m := range p.members {
		assured += m.assured
		if m.steerable() && m.serving() > m.kept() {
			waiting = append(waiting, m)
		}
	}
	if assured < p.minAvailable() {
		// Something failed since the grants were made. What is not spent yet is taken back.
		for _, m := range waiting {
			if m.Assignment.Spec.Grant.MinAvailable < m.serving() {
				m.floor, m.setFloor = m.peak, true
			}
		}
		return
	}
	lower := func(m *member, k int32) {
		m.assured -= k
		assured -= k
		m.floor, m.setFloor = m.assured, true
	}
	deal(waiting, assured-p.budget.Replicas, func(m *member) int32 { return m.assured - m.total() }, lower)
	if p.Set.Spec.UpdateStrategy.Paused {
		return
	}
	deal(waiting, assured-p.minAvailable(), func(m *member) int32 {
		if m.assured > m.total() || !m.answered && m.serving() > m.total() {
			return 0
		}
		return m.assured - m.kept()
	}, lower)
}
