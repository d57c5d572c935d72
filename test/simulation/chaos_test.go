package simulation

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

const (
	mostReplicas = 8
	roomy        = 3 * mostReplicas
)

func pick[T any](w *world, choices ...T) T { return choices[w.rand.IntN(len(choices))] }

func (w *world) chance(oneIn int) bool { return w.rand.IntN(oneIn) == 0 }

func randomWorld(seed uint64) *world {
	w := newWorld(seed, int32(1+seed%mostReplicas), []int{roomy, roomy, roomy, roomy}[:2+seed/mostReplicas%3]...)
	w.randomBudget()
	w.randomRules()
	w.set.Spec.UpdateStrategy.Type = pick(w, workloads.UpdateRecreate, workloads.UpdateInPlaceIfPossible)
	if w.chance(5) {
		w.set.Spec.ScaleStrategy.MaxUnavailable = new(intstr.FromInt32(2))
	}
	spec := &w.policy.Spec
	spec.Rebalance = pick(w, federation.ModeAutomatic, federation.ModeAutomatic, federation.ModeManual)
	spec.Failover = federation.Failover{
		Mode:         pick(w, federation.ModeAutomatic, federation.ModeAutomatic, federation.ModeAutomatic, federation.ModeManual),
		AfterSeconds: new(pick[int32](w, 0, 60, 120)), FailbackSeconds: new(pick[int32](w, 0, 60, 120)), UnschedulableSeconds: new(int32(60)),
	}
	if w.chance(3) {
		spec.Rollout.Stages = []federation.Stage{
			{Name: "canary", ClusterMatch: federation.ClusterMatch{Names: []string{"a"}}, MaxReplicas: new(int32(1)), SoakSeconds: 40},
			{Name: "rest", Approval: pick(w, federation.ModeAutomatic, federation.ModeManual)},
		}
	}
	return w
}

func (w *world) randomBudget() {
	budget := pick(w, [2]string{"1", "0"}, [2]string{"1", "0"}, [2]string{"0", "1"}, [2]string{"2", "1"}, [2]string{"30%", "0"}, [2]string{"0", "50%"})
	w.set.Spec.UpdateStrategy.MaxUnavailable, w.set.Spec.UpdateStrategy.MaxSurge = new(intstr.Parse(budget[0])), new(intstr.Parse(budget[1]))
}

func (w *world) randomRules() {
	spec := &w.policy.Spec
	spec.Strategy = pick(w, federation.StrategyWeighted, federation.StrategyWeighted, federation.StrategyCapacity, federation.StrategyPacked)
	spec.Clusters, spec.Spread, spec.MaxClusters = nil, nil, nil
	for _, m := range w.members {
		rule := federation.ClusterRule{
			ClusterMatch: federation.ClusterMatch{Names: []string{m.cluster.Name}},
			Weight:       new(pick[int32](w, 1, 1, 2, 10)), Priority: pick[int32](w, 0, 0, 0, 1), MinReplicas: pick[int32](w, 0, 0, 0, 1),
		}
		if w.chance(6) {
			rule.MaxReplicas = new(int32(1 + w.rand.IntN(4)))
		}
		if !w.chance(8) {
			spec.Clusters = append(spec.Clusters, rule)
		}
	}
	if w.chance(5) {
		spec.Spread = []federation.Spread{{TopologyKey: "zone", MaxSkew: 1}}
	}
	if w.chance(8) {
		spec.MaxClusters = new(int32(1 + w.rand.IntN(2)))
	}
}

// userEdit is a change to the set that gives no cause to move a replica.
func (w *world) userEdit() {
	switch w.rand.IntN(9) {
	case 0, 1:
		replicas := int32(w.rand.IntN(mostReplicas + 1))
		w.judge.scaledIn = w.judge.scaledIn || replicas < *w.set.Spec.Replicas
		w.logf("user scales to %d", replicas)
		w.edit(func(spec *workloads.InstanceSetSpec) { spec.Replicas = &replicas })
	case 2, 3, 4:
		w.images++
		w.setImage(pick(w, fmt.Sprint("v", w.images), fmt.Sprint("v", w.images), fmt.Sprint("bad", w.images), "v0", "v0", misfit))
	case 5:
		partition := intstr.FromInt32(int32(w.rand.IntN(mostReplicas)))
		w.logf("user sets the partition to %s", partition.String())
		w.judge.rolling = true
		w.edit(func(spec *workloads.InstanceSetSpec) { spec.UpdateStrategy.Partition = &partition })
	case 6:
		w.logf("user sets paused to %t", !w.set.Spec.UpdateStrategy.Paused)
		w.judge.rolling = true
		w.edit(func(spec *workloads.InstanceSetSpec) { spec.UpdateStrategy.Paused = !spec.UpdateStrategy.Paused })
	case 7:
		w.judge.scaledIn = true // A lower maxSurge leaves a surplus as a scale-in does.
		w.edit(func(*workloads.InstanceSetSpec) { w.randomBudget() })
		w.logf("user sets maxUnavailable %s, maxSurge %s", w.set.Spec.UpdateStrategy.MaxUnavailable, w.set.Spec.UpdateStrategy.MaxSurge)
	case 8:
		w.approve()
	}
}

// disturbance is a fault, or an edit that may move replicas.
func (w *world) disturbance() {
	m := pick(w, w.members...)
	w.judge.disturbed = true
	switch w.rand.IntN(16) {
	case 0, 1:
		w.randomRules()
		w.logf("user changes the policy")
		w.dirty = true
	case 2:
		m.cluster.Spec.Drain, w.dirty = !m.cluster.Spec.Drain, true
		w.logf("user sets drain of %s to %t", m.cluster.Name, m.cluster.Spec.Drain)
	case 3:
		m.cluster.Spec.Unschedulable, w.dirty = !m.cluster.Spec.Unschedulable, true
		w.logf("user sets unschedulable of %s to %t", m.cluster.Name, m.cluster.Spec.Unschedulable)
	case 4:
		w.logf("user asks for a rebalance")
		w.set.Annotations[federation.RebalanceAnnotation], w.dirty = w.now.String(), true
	case 5:
		w.logf("user changes the overrides")
		w.judge.rolling, w.dirty = true, true
		w.policy.Spec.Overrides = []federation.Override{{
			ClusterMatch:  federation.ClusterMatch{Selector: &metav1.LabelSelector{MatchLabels: m.cluster.Labels}},
			ImageRegistry: pick(w, "one.example", "two.example"),
		}}
	case 6, 7:
		w.logf("%s is cut off", m.cluster.Name)
		m.cut = true
	case 8:
		m.kill()
	case 9, 10:
		for _, m := range w.members {
			m.revive()
		}
	case 11:
		m.slots = pick(w, int(m.measure().counted), int(m.measure().counted)+1, roomy)
		w.logf("%s has room for %d", m.cluster.Name, m.slots)
	case 12:
		m.refusing = !m.refusing
		w.logf("%s refuses Pods: %t", m.cluster.Name, m.refusing)
	case 13:
		w.restartHub(pick(w, 0, time.Minute))
	case 14:
		w.hitInstance(m)
	case 15:
		w.rareFault(m)
	}
}

func (w *world) hitInstance(m *member) {
	if len(m.instances) == 0 {
		return
	}
	in := pick(w, m.instances...)
	if w.chance(2) {
		w.logf("%s crashes", in.Name)
		m.crash(in)
		return
	}
	fewer := min(int32(w.rand.IntN(2)), *w.set.Spec.Replicas)
	w.logf("user names %s for deletion, and scales in by %d", in.Name, fewer)
	w.edit(func(spec *workloads.InstanceSetSpec) {
		spec.ScaleStrategy.InstanceToDelete, spec.Replicas = []string{in.Name}, new(*spec.Replicas-fewer)
	})
}

func (w *world) rareFault(m *member) {
	switch w.rand.IntN(3) {
	case 0:
		w.rebuildHub()
	case 1:
		w.noPolicy, w.dirty = !w.noPolicy, true
		w.logf("the policy is missing: %t", w.noPolicy)
	case 2:
		if m.assignment != nil {
			w.logf("someone deletes the Assignment of %s", m.cluster.Name)
			m.write(nil)
			m.unclaimed = m.duplicate != nil
		}
	}
}

// mend removes every obstacle that a user would have to. It returns a member that stays dead, or nil.
func (w *world) mend() (gone *member) {
	w.logf("everything is mended")
	w.lag, w.noPolicy, w.dirty = 0, false, true
	w.judge.disturbed, w.judge.rolling = true, true
	w.policy.Spec.Clusters, w.policy.Spec.MaxClusters = nil, nil
	if current := w.history[w.set.Status.CurrentRevision]; current != nil && imageOf(&current.Template)[0] == 'b' {
		// Broken replicas in a closed stage use up the budget, and only a user may open that stage.
		w.policy.Spec.Rollout.Stages = nil
	}
	for _, m := range w.members {
		m.slots, m.refusing, m.cluster.Spec = roomy, false, federation.MemberClusterSpec{}
		if m.dead && gone == nil && w.policy.Spec.Failover.Mode != federation.ModeManual {
			gone = m
		} else {
			m.revive()
		}
	}
	w.edit(func(spec *workloads.InstanceSetSpec) {
		spec.UpdateStrategy.Paused, spec.UpdateStrategy.Partition = false, nil
		if image := imageOf(&spec.InstanceTemplate); image[0] == 'b' {
			spec.InstanceTemplate = templateOf(pick(w, "v0", "fixed"))
		}
	})
	return gone
}
