package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/hub/roster"
	"github.com/fedset/fedset/internal/names"
	"github.com/fedset/fedset/placement"
	"github.com/fedset/fedset/placement/fleet"
)

// orderFor is an order for a number of replicas in one cluster, with the template as the
// hub would render it there. It is nil if the hub would refuse the set or its overrides.
func orderFor(set *workloads.InstanceSet, policy *federation.PlacementPolicy, cluster *federation.MemberCluster, replicas int32) *federation.AssignmentSpec {
	// Only a decision renders, so this asks for one that has no other place to go.
	decision := fleet.Decide(fleet.Input{
		Set: &workloads.InstanceSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: set.Namespace, Name: set.Name, Labels: set.Labels},
			Spec:       workloads.InstanceSetSpec{Replicas: new(int32(1)), InstanceTemplate: set.Spec.InstanceTemplate},
		},
		Policy: &federation.PlacementPolicy{Spec: federation.PlacementPolicySpec{Overrides: policy.Spec.Overrides}},
		Members: []fleet.Member{{
			Cluster: &federation.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: cluster.Name, Labels: cluster.Labels}},
			Health:  fleet.Health{Joined: true, Heard: true},
		}},
	})
	if len(decision.Orders) == 0 {
		return nil
	}
	order := decision.Orders[0].Spec
	order.Grant.Revisions[0].Replicas = replicas
	return order
}

// standIn makes up the Assignments that a set's status tells of, for files that lack them.
func (p *planner) standIn(set *workloads.InstanceSet) {
	key, policy := client.ObjectKeyFromObject(set), p.policyOf(set)
	if policy == nil || len(set.Status.Clusters) == 0 || len(p.assignments[key]) > 0 {
		return
	}
	if set.Status.Fleet == nil {
		p.remember(set, policy)
	}
	p.assignments[key] = map[string]*federation.Assignment{}
	for _, c := range set.Status.Clusters {
		m, cluster := p.fleet[c.Name], roster.Departed(c.Name).Cluster
		if m != nil {
			cluster = m.cluster
		}
		order := orderFor(set, policy, cluster, max(c.DesiredReplicas, c.Replicas))
		if order == nil {
			continue
		}
		a := &federation.Assignment{Spec: *order}
		a.Status.Sequence = order.Grant.Sequence
		a.Status.Revisions = []workloads.RevisionStatus{{
			Name: order.Grant.Revisions[0].Name, Replicas: c.Replicas, Ready: max(c.ReadyReplicas, c.AvailableReplicas), Available: c.AvailableReplicas,
		}}
		p.assignments[key][c.Name] = a
		if m != nil {
			if _, known := m.counted[names.Assignment(key)]; !known {
				m.counted[names.Assignment(key)] = c.Replicas
			}
			m.promise(key, order)
		}
	}
}

// remember completes a status that was written by hand, so that its split counts as the hub's own.
func (p *planner) remember(set *workloads.InstanceSet, policy *federation.PlacementPolicy) {
	if !slices.ContainsFunc(set.Status.Clusters, func(c workloads.ClusterStatus) bool { return c.DesiredReplicas > 0 }) {
		for i := range set.Status.Clusters {
			set.Status.Clusters[i].DesiredReplicas = set.Status.Clusters[i].Replicas
		}
	}
	req := placement.Request{Set: client.ObjectKeyFromObject(set), Policy: &policy.Spec}
	for _, m := range p.fleet {
		if m.health.Joined {
			req.Clusters = append(req.Clusters, placement.Cluster{Member: m.cluster})
		}
	}
	// The decision reports a policy that is invalid.
	if inputs, err := placement.Inputs(req); err == nil {
		set.Status.Fleet = &workloads.FleetState{Inputs: inputs}
	}
}
