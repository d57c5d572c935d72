package fleet

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/condition"
	"github.com/fedset/fedset/placement"
)

func (p *pass) request(replicas int32, clusters []placement.Cluster) placement.Request {
	set := types.NamespacedName{Namespace: p.Set.Namespace, Name: p.Set.Name}
	return placement.Request{Set: set, Replicas: replicas, Policy: &p.Policy.Spec, Clusters: clusters}
}

// eligibility says, for each of p.all, whether the policy allows it and whether it is cordoned.
func (p *pass) eligibility() ([]placement.Share, error) {
	clusters := make([]placement.Cluster, len(p.all))
	for i, m := range p.all {
		clusters[i] = placement.Cluster{Member: m.Cluster, Standing: placement.Closed}
	}
	result, err := placement.Split(p.request(0, clusters))
	return result.Shares, err
}

// place works out each member's desired share.
func (p *pass) place() *condition.Summary {
	failback := p.judgeHealth()
	asked := p.Set.Annotations[federation.RebalanceAnnotation]
	requested := asked != "" && asked != p.memory.Rebalanced
	p.locating = p.locateNamed()

	replicas := p.budget.Replicas
	var before int32
	var joined []placement.Cluster
	for _, m := range p.all {
		m.inferStable()
		m.reprieve()
		before += m.desired
		if m.Health.Joined {
			joined = append(joined, placement.Cluster{Member: m.Cluster})
		}
	}
	if p.locating {
		// The scale-in waits, so that it can fall where the named Instances are.
		replicas = max(replicas, before)
	}
	inputs, err := placement.Inputs(p.request(replicas, joined))
	if err != nil {
		return p.invalidPolicy(err)
	}
	fresh := p.memory.Inputs == "" || p.memory.Inputs == adopted
	edited := !fresh && inputs != p.memory.Inputs
	p.avoidStuck(edited || requested)
	p.foresee()

	req := p.request(replicas, p.clusters())
	req.Rebalance = !fresh && (requested || (edited || failback) && p.Policy.Spec.Rebalance != federation.ModeManual)
	if p.memory.Rebalancing = p.Policy.Spec.Rebalance == federation.ModeManual && (req.Rebalance || p.memory.Rebalancing && !edited); p.memory.Rebalancing {
		// What the request could not move yet leaves when there is room.
		automatic := p.Policy.Spec
		automatic.Rebalance, req.Policy = federation.ModeAutomatic, &automatic
	}
	if p.split, err = placement.Split(req); err == nil && p.split.Unplaced > 0 {
		err = p.useReturning(req)
	}
	if err != nil {
		return p.invalidPolicy(err)
	}

	var moved, added, stranded int32
	for i, m := range p.all {
		m.share = p.split.Shares[i]
		moved += max(m.desired-m.share.Replicas, 0)
		added += max(m.share.Replicas-m.desired, 0)
		stranded += m.share.Stranded
		m.desired, m.target = m.share.Replicas, m.share.Replicas
		p.out.WantsRoom = p.out.WantsRoom || m.share.Stranded > 0 || req.Clusters[i].Standing == placement.Limited
	}
	if moved = min(moved, added); moved > 0 && len(p.out.FailedOver) == 0 {
		p.event(false, "Moving", "Moving %s; each old one goes when its replacement is available", count(moved, "replica"))
	}
	if added > 0 || req.Rebalance {
		p.await(req)
	}
	p.memory.Inputs, p.memory.Rebalanced = inputs, cmp.Or(asked, p.memory.Rebalanced)
	p.memory.Rebalancing = p.memory.Rebalancing && stranded > 0
	p.out.WantsRoom = p.out.WantsRoom || p.split.Unplaced > 0
	p.out.members, p.out.Unmet = p.all, p.split.Unmet
	p.involve()
	return nil
}

// clusters describes p.all to placement.
func (p *pass) clusters() []placement.Cluster {
	clusters := make([]placement.Cluster, len(p.all))
	for i, m := range p.all {
		c := &clusters[i]
		*c = placement.Cluster{Member: m.Cluster, Current: m.desired, Held: m.total()}
		c.Named = min(m.sum(func(r workloads.RevisionStatus) int32 { return r.Named }), m.desired)
		c.Unavailable = max(m.desired-m.serving(), 0)
		if m.Assignment == nil {
			// Deleting an Assignment stops nothing, so what ran needs no room.
			c.Held = max(c.Held, min(m.desired, m.peak))
		}
		if m.Room != nil && m.update != nil {
			c.Room = m.room
		}
		c.Standing, c.Why = m.standing()
		if avoided := p.avoided(m); avoided != nil && c.Standing == placement.Open {
			c.Standing, c.Limit = placement.Limited, avoided.Limit
			c.Why = fmt.Sprintf("replicas got stuck here, so it is held at %d", avoided.Limit)
		}
	}
	return clusters
}

// room counts the replicas that fit of the revision that they would get.
func (m *member) room() placement.Room {
	if m.addsOld {
		return m.Room(m.stable.needs())
	}
	return m.Room(m.update.needs())
}

func (m *member) standing() (placement.Standing, string) {
	switch {
	case m.lost && !m.Cluster.DeletionTimestamp.IsZero():
		return placement.Lost, "its MemberCluster is deleted; its replicas are replaced elsewhere, and may still run there"
	case m.lost:
		return placement.Lost, "silent; its replicas are replaced elsewhere"
	case !m.Health.Joined:
		return placement.Silent, "its agent has not reported yet"
	case !m.Health.Heard:
		return placement.Silent, "silent, so it gets no more replicas"
	case m.status().Detached:
		return placement.Closed, "detached: its copy follows its own spec until the annotation " + federation.DetachAnnotation + " is removed"
	case m.frozen():
		return placement.Closed, "its copy is being removed"
	case m.returning:
		return placement.Closed, "back from an outage; it takes replicas again after failbackSeconds"
	}
	return placement.Open, ""
}

// useReturning gives what would stay unplaced to members that are back from an outage: an
// untrusted cluster is better than none.
func (p *pass) useReturning(req placement.Request) (err error) {
	req.Rebalance, req.Clusters = false, slices.Clone(req.Clusters)
	var opened bool
	for i, m := range p.all {
		c := &req.Clusters[i]
		c.Current = p.split.Shares[i].Replicas
		if m.returning && m.steerable() {
			c.Standing, opened = placement.Open, true
		}
	}
	if opened {
		p.split, err = placement.Split(req)
	}
	return err
}

// await remembers the eligible clusters that this split had to pass by, so that they get their share later.
func (p *pass) await(req placement.Request) {
	for i, m := range p.all {
		closed := req.Clusters[i].Standing >= placement.Closed
		if m.share.Eligible && m.Health.Joined && (m.share.Cordoned || m.lost || closed && req.Rebalance) && p.awaited(m) == nil {
			p.memory.Awaited = append(p.memory.Awaited, workloads.AwaitedCluster{Name: m.name, FailedOver: m.lost})
		}
	}
}
