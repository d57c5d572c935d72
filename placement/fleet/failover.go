package fleet

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/placement"
)

// avoidFor is how long a cluster where replicas got stuck is left alone, once none is stuck anywhere.
const avoidFor = time.Hour

// MassSilence reports whether so many members are silent that the fault is more
// likely the hub's: more than half of those not yet written off, and at least two.
func MassSilence(members []Health) bool {
	var counted, silent int
	for _, h := range members {
		if h.Joined && !h.WrittenOff {
			counted++
			if !h.Heard {
				silent++
			}
		}
	}
	return silent >= 2 && silent*2 > counted
}

func seconds(n *int32, fallback int32) time.Duration {
	return time.Duration(ptr.Deref(n, fallback)) * time.Second
}

// judgeHealth marks members as lost or returning, and reports whether one that
// missed its share can now take it.
func (p *pass) judgeHealth() (failback bool) {
	health := make([]Health, len(p.all))
	for i, m := range p.all {
		health[i] = m.Health
	}
	p.braked = MassSilence(health)

	var still []workloads.AwaitedCluster
	for _, m := range p.all {
		awaited := p.awaited(m)
		failedOver := awaited != nil && awaited.FailedOver
		switch {
		case !m.Health.Heard:
			m.lost = failedOver || p.givesUp(m)
			if m.lost && !failedOver && (m.desired > 0 || m.peak > 0) {
				awaited = &workloads.AwaitedCluster{Name: m.name, FailedOver: true}
				p.out.FailedOver = append(p.out.FailedOver, m.name)
				p.event(true, "FailedOver", "Cluster %s is silent; replacing its %s", m.name, count(m.desired, "replica"))
			}
		case failedOver && !p.wakeAt(m.Health.Since.Add(seconds(p.Policy.Spec.Failover.FailbackSeconds, 300))):
			m.returning = true
		case awaited != nil && !m.share.Eligible:
			awaited = nil
		case awaited != nil && !m.share.Cordoned && !m.frozen():
			awaited, failback = nil, true
		case failedOver:
			awaited = &workloads.AwaitedCluster{Name: m.name}
		}
		if awaited != nil {
			still = append(still, *awaited)
		}
	}
	p.memory.Awaited = still
	return failback
}

// givesUp reports whether a silent member's replicas are to be replaced.
func (p *pass) givesUp(m *member) bool {
	failover := p.Policy.Spec.Failover
	deadline := m.Health.Since.Add(seconds(failover.AfterSeconds, 300))
	switch {
	case !m.Health.Joined && m.Assignment == nil:
		return false
	case placement.Draining(m.Cluster, &p.Policy.Spec):
		return true
	case failover.Mode == federation.ModeManual || p.braked:
		return false
	case m.desired == 0 && m.peak == 0:
		// Nothing happens at the deadline, so there is no need to wake for it.
		return !p.Now.Before(deadline)
	}
	return p.wakeAt(deadline)
}

func (p *pass) awaited(m *member) *workloads.AwaitedCluster {
	if i := slices.IndexFunc(p.memory.Awaited, func(a workloads.AwaitedCluster) bool { return a.Name == m.name }); i >= 0 {
		return &p.memory.Awaited[i]
	}
	return nil
}

// avoidStuck holds each cluster with stuck replicas at the number that did start.
// A limit outlives its stuck replicas, or they would be sent straight back.
func (p *pass) avoidStuck(forget bool) {
	unproven := p.unproven()
	stuck := func(m *member) int32 {
		if !m.steerable() {
			return 0
		}
		n := m.status().StuckReplicas
		if unproven && m.touched() {
			// A stuck canary stays. Its replacement would run the old revision and free the
			// budget for the next canary, until the stage was empty and passed.
			n -= m.updated()
		}
		return clamp(n, m.peak-m.available())
	}
	anyStuck := slices.ContainsFunc(p.members, func(m *member) bool { return stuck(m) > 0 })
	forget = forget || p.Set.Status.UpdateRevision != p.out.Status.UpdateRevision

	var still []workloads.AvoidedCluster
	for _, m := range p.all {
		avoided := p.avoided(m)
		limit := max(m.total()-stuck(m), min(m.available(), m.total()))
		switch {
		case stuck(m) > 0 && m.answered && m.replicas() <= m.total():
			if avoided == nil {
				p.event(true, "ReplicasStuck", "Trying other clusters for %s stuck in %s: %s", count(stuck(m), "replica"), m.name, m.status().Trouble)
			}
			if avoided == nil || avoided.Limit != limit {
				avoided = &workloads.AvoidedCluster{Name: m.name, Limit: limit, Since: metav1.NewTime(p.Now.Truncate(time.Second))}
			}
		case avoided == nil:
		case forget, min(m.available(), m.total()) > avoided.Limit, !anyStuck && p.wakeAt(avoided.Since.Add(avoidFor)):
			avoided = nil
		}
		if avoided != nil {
			still = append(still, *avoided)
		}
	}
	p.memory.Avoided = still
}

func (p *pass) avoided(m *member) *workloads.AvoidedCluster {
	if i := slices.IndexFunc(p.memory.Avoided, func(a workloads.AvoidedCluster) bool { return a.Name == m.name }); i >= 0 {
		return &p.memory.Avoided[i]
	}
	return nil
}

func (p *pass) stuckAfterSeconds(m *member) int32 {
	fallback := int32(120)
	if m.Cluster.Spec.Elastic {
		fallback = 900
	}
	return ptr.Deref(p.Policy.Spec.Failover.UnschedulableSeconds, fallback)
}
