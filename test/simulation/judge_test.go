package simulation

import (
	"math"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/setspec"
	"github.com/fedset/fedset/placement/fleet"
)

// judge holds the hub to the safety rules. It counts what runs, never what is reported.
type judge struct {
	// rolling is true once there has been a change that may update replicas.
	rolling bool
	// disturbed is the same for anything but a change of replicas or of the template.
	disturbed bool
	// scaledIn is true once there may be replicas that a scale-in has yet to remove.
	scaledIn bool
	// bounds has an entry for each decision. grants says, by member and order id, which decision gave it.
	bounds []bound
	grants map[string]grant
	// fewest is the least availability that any takedown left, since a test last reset it.
	fewest int32
}

// bound is how many replicas must stay available when one is updated, and when one is removed for good.
type bound struct{ update, removal int32 }

type grant struct {
	decision int
	// heard is each member's failures as the hub knew them, or -1 for a silent member, on which it may not count.
	heard []int32
}

// observed is the hub's input before any tampering.
type observed struct {
	setspec.Budget
	health []fleet.Health
}

func (j *judge) observe(w *world, in fleet.Input) observed {
	o := observed{Budget: setspec.BudgetOf(&w.set.Spec)}
	for _, m := range in.Members {
		o.health = append(o.health, m.Health)
	}
	b := bound{update: o.Replicas - o.MaxUnavailable, removal: o.Replicas}
	if j.rolling {
		// An update may spend its budget while a move goes on.
		b.removal = b.update
	}
	j.bounds = append(j.bounds, b)
	return o
}

// tookDown checks rules 1 and 2 as an Instance is about to be updated or deleted.
func (j *judge) tookDown(m *member, in *instance, orderID string, forGood bool) {
	switch {
	case !in.available():
		return
	case in.Named:
		m.failures++
		return
	}
	g := j.grants[m.cluster.Name+orderID]
	// An order in flight is held to the laxest spec since it was given.
	least := bound{math.MaxInt32, math.MaxInt32}
	for _, b := range j.bounds[g.decision:] {
		least = bound{min(least.update, b.update), min(least.removal, b.removal)}
	}
	left := m.world.available() - 1
	j.fewest = min(j.fewest, left)
	var unheard int32
	for i, other := range m.members {
		if g.heard[i] >= 0 {
			unheard += other.failures - g.heard[i]
		}
	}
	if left+unheard < least.update {
		m.fail("rule 1: %s takes %s down, leaving %d available and %d failures unheard of; the floor is %d", m.cluster.Name, in.Name, left, unheard, least.update)
	}
	if forGood && left+unheard < least.removal {
		m.fail("rule 2: %s removes %s before its replacement is available, leaving %d of %d", m.cluster.Name, in.Name, left, least.removal)
	}
}

// decided checks what can be told from the orders, before they are written.
func (j *judge) decided(w *world, o observed, d *fleet.Decision) {
	if j.grants == nil {
		j.grants = map[string]grant{}
	}
	for _, order := range d.Orders {
		if order.Spec == nil {
			continue
		}
		g := grant{decision: len(j.bounds) - 1}
		for i, m := range w.members {
			if g.heard = append(g.heard, m.heardFailures); !o.health[i].Heard {
				g.heard[i] = -1
			}
		}
		j.grants[order.Cluster+order.Spec.Grant.ID] = g
		if !o.health[order.Cluster[0]-'a'].Heard && totalOf(order.Spec) != total(w.member(order.Cluster).assignment) {
			w.fail("rule 4: the target of %s changes while it is silent", order.Cluster)
		}
	}
	if w.noPolicy && len(d.Orders) > 0 {
		w.fail("rule 5: orders are given with no policy")
	}
	if d.Status.Fleet.ResumeToken != "" && len(d.Orders) > 0 && !w.noPolicy {
		w.fail("rule 6: a hub that is behind gives orders")
	}
	j.checkCeiling(w, o, d)
	j.checkMonotone(w, d)
	j.checkFailover(w, o, d)
	j.checkGates(w, o, d)
}

// after returns each member's order once the decision is written.
func after(w *world, d *fleet.Decision) []*federation.AssignmentSpec {
	specs := make([]*federation.AssignmentSpec, len(w.members))
	for i, m := range w.members {
		if specs[i] = (&federation.AssignmentSpec{}); m.assignment != nil {
			specs[i] = &m.assignment.Spec
		}
	}
	for _, order := range d.Orders {
		if order.Spec != nil {
			specs[order.Cluster[0]-'a'] = order.Spec
		}
	}
	return specs
}

func failedOver(status *workloads.InstanceSetStatus, name string) bool {
	return slices.Contains(status.Fleet.Awaited, workloads.AwaitedCluster{Name: name, FailedOver: true})
}

// checkCeiling fails an order that adds to a fleet which is at its most.
func (j *judge) checkCeiling(w *world, o observed, d *fleet.Decision) {
	var sum int32
	var adds bool
	for i, spec := range after(w, d) {
		m := w.members[i]
		if m.unclaimed {
			continue // Its copy ignores the hub's orders.
		}
		adds = adds || !spec.Adopt && totalOf(spec) > max(total(m.assignment), m.peak())
		if !failedOver(&d.Status, m.cluster.Name) {
			sum += max(totalOf(spec), int32(len(m.instances)+len(m.terminating)))
		}
	}
	most := o.Replicas + o.MaxSurge
	if j.disturbed || j.scaledIn {
		most = max(most, o.Replicas+(o.Replicas+3)/4)
	}
	if adds && sum > most {
		w.fail("rule 1: the fleet may grow to %d Instances; the ceiling is %d", sum, most)
	}
}

// peak is the most that the member may have by orders that it has not answered.
func (m *member) peak() int32 {
	if m.assignment == nil {
		return 0
	}
	return m.assignment.Spec.InFlight.Peak
}

func desired(status *workloads.InstanceSetStatus, name string) int32 {
	for _, c := range status.Clusters {
		if c.Name == name {
			return c.DesiredReplicas
		}
	}
	return 0
}

func (j *judge) checkMonotone(w *world, d *fleet.Decision) {
	var rose, fell bool
	for _, m := range w.members {
		change := desired(&d.Status, m.cluster.Name) - desired(&w.set.Status, m.cluster.Name)
		rose, fell = rose || change > 0, fell || change < 0
	}
	if rose && fell && !j.disturbed {
		w.fail("rule 3: replicas move with no cause but scaling or an update")
	}
}

func (j *judge) checkFailover(w *world, o observed, d *fleet.Decision) {
	failover := w.policy.Spec.Failover
	for _, name := range d.FailedOver {
		health := o.health[name[0]-'a']
		switch {
		case health.Heard:
			w.fail("rule 4: %s is failed over while it is heard", name)
		case w.member(name).cluster.Spec.Drain:
		case failover.Mode == federation.ModeManual, fleet.MassSilence(o.health):
			w.fail("rule 4: %s is failed over in manual mode or in a mass silence", name)
		case w.now.Sub(health.Since) < time.Duration(ptr.Deref(failover.AfterSeconds, 300))*time.Second:
			w.fail("rule 4: %s is failed over before afterSeconds", name)
		}
	}
}

// checkGates fails an order that spreads a new image past a pause, the partition or an approval.
func (j *judge) checkGates(w *world, o observed, d *fleet.Decision) {
	current := w.history[w.set.Status.CurrentRevision]
	image := imageOf(&w.set.Spec.InstanceTemplate)
	if current == nil || imageOf(&current.Template) == image || len(d.Orders) == 0 {
		return
	}
	updated := func(spec *federation.AssignmentSpec) (n int32) {
		for _, r := range spec.Grant.Revisions {
			if r.Template != nil && strings.Contains(string(r.Template.Raw), image+`"`) {
				n += r.Replicas
			}
		}
		return n
	}
	var sum int32
	var spreads bool
	for i, spec := range after(w, d) {
		m := w.members[i]
		sum += min(updated(spec), desired(&d.Status, m.cluster.Name))
		// Taking back the removal of a replica that the member reported spreads nothing.
		if spec.Adopt || updated(spec) <= max(m.ordered(updated), m.reported(image)) {
			continue
		}
		spreads = true
		stages := w.policy.Spec.Rollout.Stages
		gated := len(stages) > 1 && stages[1].Approval == federation.ModeManual && !slices.Contains(stages[0].Names, m.cluster.Name)
		if gated && !strings.Contains(w.set.Annotations[federation.ApprovedAnnotation], d.Status.UpdateRevision) &&
			d.Status.UpdateRevision != d.Status.Fleet.PreviousRevision {
			w.fail("%s gets %s before its stage is approved", m.cluster.Name, image)
		}
	}
	if spreads && w.set.Spec.UpdateStrategy.Paused {
		w.fail("%s spreads while the set is paused", image)
	}
	if spreads && sum > o.Replicas-o.Partition && !j.overridesChanged(w, current) {
		w.fail("%d replicas get %s, and the partition allows %d", sum, image, o.Replicas-o.Partition)
	}
}

func (m *member) ordered(count func(*federation.AssignmentSpec) int32) int32 {
	if m.assignment == nil {
		return 0
	}
	return count(&m.assignment.Spec)
}

func (m *member) reported(image string) (n int32) {
	if m.assignment == nil {
		return 0
	}
	for _, r := range m.assignment.Status.Revisions {
		if m.images[r.Name] == image {
			n += r.Available
		}
	}
	return n
}

// overridesChanged is true when one image may stand for two revisions, which checkGates cannot tell apart.
func (j *judge) overridesChanged(w *world, current *fleet.Revision) bool {
	return len(current.Overrides)+len(w.policy.Spec.Overrides) > 0
}
