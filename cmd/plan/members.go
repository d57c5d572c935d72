package plan

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	"github.com/fedset/fedset/hub/roster"
	"github.com/fedset/fedset/internal/names"
	"github.com/fedset/fedset/placement"
	"github.com/fedset/fedset/placement/fleet"
)

// member is a cluster, with the room that is promised in it so far.
type member struct {
	cluster  *federation.MemberCluster
	health   fleet.Health
	holdings map[types.NamespacedName]*federation.Holding
	// nodes is nil where room is unlimited.
	nodes    *placement.Nodes
	counted  map[string]int32
	promises map[types.NamespacedName]placement.Promise
}

func (s *state) members() map[string]*member {
	members := make(map[string]*member, len(s.clusters))
	for name, cluster := range s.clusters {
		m := &member{
			cluster: cluster, health: s.health(cluster), counted: map[string]int32{},
			holdings: map[types.NamespacedName]*federation.Holding{}, promises: map[types.NamespacedName]placement.Promise{},
		}
		members[name] = m
		if report := s.reports[name]; report != nil {
			m.read(&report.Status)
		} else if !s.offline {
			m.nodes = placement.NewNodes(nil)
		}
	}
	for set, assignments := range s.assignments {
		for cluster, a := range assignments {
			if m := members[cluster]; m != nil {
				m.promise(set, &a.Spec)
			}
		}
	}
	return members
}

// health is what the hub last recorded of a member.
func (s *state) health(cluster *federation.MemberCluster) fleet.Health {
	ready := meta.FindStatusCondition(cluster.Status.Conditions, federation.ConditionReady)
	switch {
	case ready == nil && s.offline:
		return fleet.Health{Joined: true, Heard: true}
	case ready == nil || ready.Reason == federation.ReasonAgentNeverHeard:
		return fleet.Health{}
	}
	return fleet.Health{Joined: true, Heard: ready.Status == metav1.ConditionTrue, Since: ready.LastTransitionTime.Time, WrittenOff: ready.Reason == federation.ReasonWrittenOff}
}

func (m *member) read(report *federation.MemberReportStatus) {
	m.nodes = placement.NewNodes(report.Capacity)
	if report.Capacity != nil {
		maps.Copy(m.counted, report.Capacity.Counted)
	}
	for i := range report.Unassigned {
		u := &report.Unassigned[i]
		m.holdings[types.NamespacedName{Namespace: u.Namespace, Name: u.Name}] = &u.Holding
	}
}

// promise sets aside what an order claims beyond the report.
func (m *member) promise(set types.NamespacedName, order *federation.AssignmentSpec) {
	if m.nodes == nil {
		return
	}
	if p := fleet.Pending(order, m.counted[names.Assignment(set)]); p.Replicas > 0 {
		m.promises[set] = p
	}
}

func (m *member) room(gang *placement.Gang) placement.Room {
	var promised []placement.Promise
	for _, set := range slices.SortedFunc(maps.Keys(m.promises), compareKeys) {
		promised = append(promised, m.promises[set])
	}
	return m.nodes.Room(gang, promised)
}

// membersFor is the fleet as one set sees it, sorted by name.
func (p *planner) membersFor(set types.NamespacedName) []fleet.Member {
	assignments := p.assignments[set]
	all := make([]fleet.Member, 0, len(p.fleet))
	for name, m := range p.fleet {
		view := fleet.Member{Cluster: m.cluster, Health: m.health, Assignment: assignments[name], Unassigned: m.holdings[set]}
		if m.nodes != nil {
			view.Room = m.room
		}
		all = append(all, view)
	}
	for name, a := range assignments {
		if p.fleet[name] == nil {
			gone := roster.Departed(name)
			all = append(all, fleet.Member{Cluster: gone.Cluster, Health: gone.Health, Assignment: a})
		}
	}
	slices.SortFunc(all, func(a, b fleet.Member) int { return cmp.Compare(a.Cluster.Name, b.Cluster.Name) })
	return all
}

func compareKeys(a, b types.NamespacedName) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
