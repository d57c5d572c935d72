package fleet

import (
	"cmp"
	"slices"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/placement"
)

// member is one cluster while a decision is made.
type member struct {
	*Member
	name string
	// update and stable are the set's two revisions as rendered for this cluster.
	update, stable *rendered

	// granted starts as the Assignment's counts, and ends as the next order's.
	granted []workloads.GrantedRevision
	// seen is the member's report, clamped to what it was granted.
	seen []workloads.RevisionStatus
	// answered is true if the report follows the latest order.
	answered bool
	// assured is how many replicas stay available whatever the member does with its orders.
	assured int32
	// peak is how many Instances it may have, terminating ones included.
	peak int32
	// floor is the next order's minAvailable, if setFloor. See lowerFloors.
	floor    int32
	setFloor bool
	// found is a set that runs there and does not follow this hub's orders.
	found *federation.Holding
	// adopting is true if the next order takes found over.
	adopting bool

	// lost members have their replicas replaced. returning ones were lost, and are not trusted yet.
	lost, returning bool
	share           placement.Share
	// desired is the share, and target adds surge to it. Of desired, wantNew should run the update.
	desired, target, wantNew int32
	// limit bounds target. It is set only for a surge.
	limit int32
	// stage is the index of the cluster's stage, or the number of stages. open is true once that is reached.
	stage int
	open  bool
	// addsOld is true if its room is counted for stable. See foresee.
	addsOld bool
	// ordered is true if this pass gives it an order.
	ordered bool
}

// observe reads each member's order and report.
func (p *pass) observe() {
	last := make(map[string]*workloads.ClusterStatus, len(p.Set.Status.Clusters))
	for i, c := range p.Set.Status.Clusters {
		last[c.Name] = &p.Set.Status.Clusters[i]
	}
	members := make([]member, len(p.Members))
	p.all = make([]*member, len(members))
	for i := range members {
		m := &members[i]
		m.Member, m.name, p.all[i] = &p.Members[i], p.Members[i].Cluster.Name, m
		if c := last[m.name]; c != nil {
			// The peak stands only if the Assignment has been deleted, which stops nothing.
			m.desired, m.peak = c.DesiredReplicas, c.Replicas
		}
		m.read()
	}
	slices.SortFunc(p.all, func(a, b *member) int { return cmp.Compare(a.name, b.name) })
	p.involve()
}

// involve narrows the fleet to the members that matter to this set.
func (p *pass) involve() {
	p.members = p.members[:0]
	for _, m := range p.all {
		if m.Assignment != nil || m.desired > 0 || m.adopting {
			p.members = append(p.members, m)
		}
	}
}

func (m *member) read() {
	if m.Assignment == nil {
		m.found, m.answered = m.Unassigned, true
		return
	}
	spec, status := &m.Assignment.Spec, &m.Assignment.Status
	m.answered = status.Sequence == spec.Grant.Sequence && status.Ahead == nil
	if ahead := status.Ahead; ahead != nil && (!spec.Adopt || ahead.Sequence >= spec.Grant.Sequence) {
		m.found = ahead
	}
	if spec.Remove == "" {
		m.granted = slices.Clone(spec.Grant.Revisions)
	}

	// A member that claimed more than it was given could spend the other members' budget.
	credible := max(m.total(), spec.InFlight.Peak)
	left := credible
	for _, r := range status.Revisions {
		r.Replicas = clamp(r.Replicas, left)
		r.Ready = clamp(r.Ready, r.Replicas)
		r.Available = clamp(r.Available, r.Ready)
		r.Named = clamp(r.Named, r.Replicas)
		left -= r.Replicas
		if r.Replicas > 0 && m.seenAt(r.Name).Replicas == 0 {
			m.seen = append(m.seen, r)
		}
	}
	m.peak = max(m.total(), min(m.replicas()+clamp(status.TerminatingReplicas, credible), credible))
	if !m.answered {
		m.peak = credible
	}

	switch {
	case !m.Health.Heard || spec.Remove != "" || status.Ahead != nil:
	case m.answered:
		m.assured = max(m.kept(), min(m.serving(), spec.Grant.MinAvailable))
	default:
		m.assured = min(m.serving(), spec.InFlight.Assured)
	}
}

func clamp(n, most int32) int32 { return max(min(n, most), 0) }

// steerable members can be given a new order.
func (m *member) steerable() bool { return m.Health.Heard && !m.frozen() }

// frozen members would not follow a new order.
func (m *member) frozen() bool {
	if m.adopting {
		return false
	}
	a := m.Assignment
	return m.found != nil || a != nil && (a.Status.Detached || a.Spec.Remove != "" || !a.DeletionTimestamp.IsZero())
}

func (m *member) total() (n int32) {
	for _, r := range m.granted {
		n += r.Replicas
	}
	return n
}

func (m *member) grantedAt(name string) int32 {
	for _, r := range m.granted {
		if r.Name == name {
			return r.Replicas
		}
	}
	return 0
}

// add changes the count of one revision.
func (m *member) add(revision *rendered, n int32) {
	if n == 0 {
		return
	}
	if i := slices.IndexFunc(m.granted, func(r workloads.GrantedRevision) bool { return r.Name == revision.name }); i >= 0 {
		m.granted[i].Replicas += n
		return
	}
	m.granted = append(m.granted, workloads.GrantedRevision{Name: revision.name, Replicas: n, Template: revision.raw()})
}

func (m *member) seenAt(name string) workloads.RevisionStatus {
	for _, r := range m.seen {
		if r.Name == name {
			return r
		}
	}
	return workloads.RevisionStatus{}
}

func (m *member) sum(of func(workloads.RevisionStatus) int32) (n int32) {
	for _, r := range m.seen {
		n += of(r)
	}
	return n
}

func (m *member) replicas() int32 {
	return m.sum(func(r workloads.RevisionStatus) int32 { return r.Replicas })
}

func (m *member) available() int32 {
	return m.sum(func(r workloads.RevisionStatus) int32 { return r.Available })
}

// servingOf leaves out the Instances that the user has named, which go whatever the floor says.
func servingOf(r workloads.RevisionStatus) int32 { return max(r.Available-r.Named, 0) }

func (m *member) serving() int32 { return m.sum(servingOf) }

// kept is how many available replicas are left once the member has reached the granted counts.
func (m *member) kept() (n int32) {
	for _, r := range m.granted {
		n += min(servingOf(m.seenAt(r.Name)), r.Replicas)
	}
	return n
}

// idle is how many of a revision's granted replicas are not available, and so cost nothing to take.
func (m *member) idle(r workloads.GrantedRevision) int32 {
	return max(r.Replicas-servingOf(m.seenAt(r.Name)), 0)
}

func (m *member) updated() int32 { return m.grantedAt(m.update.name) }

func (m *member) status() *federation.AssignmentStatus {
	if m.Assignment == nil {
		return &federation.AssignmentStatus{}
	}
	return &m.Assignment.Status
}

// settled members run exactly what they are granted, all of it available.
func (m *member) settled() bool {
	if m.total() == 0 && m.peak == 0 {
		return true
	}
	return m.Health.Heard && m.answered && !m.ordered && m.peak == m.total() &&
		m.replicas() == m.total() && m.kept() == m.total() && m.status().TerminatingReplicas <= 0
}
