package placement

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr" //nolint:depguard // Only for the type of noLogger.
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
)

// Nodes is a member's report of its free room, made ready for counting. It is safe for concurrent use.
type Nodes struct {
	reported bool
	// resources names the entries of each shape's free.
	resources []corev1.ResourceName
	// groups has a stand-in node for each group of the report.
	groups  []corev1.Node
	shapes  []shape
	omitted []string
}

// shape is count nodes of one group, with the same room free.
type shape struct {
	group int
	count int64
	free  []int64
}

// Promise is replicas that are assigned to a cluster, and that its report does not count yet.
type Promise struct {
	Gang     *Gang
	Replicas int32
}

// NewNodes reads a report. Nil, for a member that has not reported, has no room.
func NewNodes(capacity *federation.Capacity) *Nodes {
	if capacity == nil {
		return &Nodes{}
	}
	n := &Nodes{reported: true, omitted: capacity.OmittedLabels}
	n.resources = resourcesOf(capacity)
	for i, group := range capacity.Groups {
		n.groups = append(n.groups, corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: group.Labels}, Spec: corev1.NodeSpec{Taints: group.Taints}})
		for _, s := range group.Shapes {
			free := make([]int64, len(n.resources))
			for j, name := range n.resources {
				free[j] = amountOf(name, s.Free[name])
			}
			n.shapes = append(n.shapes, shape{group: i, count: int64(min(max(s.Count, 0), maxShapeCount)), free: free})
		}
	}
	return n
}

// Bounds on what a report can cost, far above any that an agent writes.
const (
	maxShapeCount = 1_000_000
	maxAmounts    = 1 << 20
	minResources  = 16
)

// resourcesOf lists a report's resources. If there are too many to keep for every shape, the rarest count as 0.
func resourcesOf(capacity *federation.Capacity) []corev1.ResourceName {
	uses, shapes := map[corev1.ResourceName]int{}, 0
	for _, group := range capacity.Groups {
		shapes += len(group.Shapes)
		for _, s := range group.Shapes {
			for name := range s.Free {
				uses[name]++
			}
		}
	}
	names := slices.SortedFunc(maps.Keys(uses), func(a, b corev1.ResourceName) int {
		return cmp.Or(cmp.Compare(uses[b], uses[a]), cmp.Compare(a, b))
	})
	return names[:min(len(names), max(maxAmounts/max(shapes, 1), minResources))]
}

// Room counts the whole Instances of gang that fit beside what is promised.
//
// It errs on the low side. The scheduler spreads small Pods over nodes that a large
// one needs whole, so the count assumes that small Pods come first, and do just that.
func (n *Nodes) Room(gang *Gang, promised []Promise) Room {
	if !n.reported {
		return Room{needs: shortage{nodes: n}}
	}
	own := make([]demand, len(gang.kinds))
	most, limit := int64(maxSeats), -1
	for i := range gang.kinds {
		own[i] = n.demandOf(&gang.kinds[i])
		if fit := own[i].slots / own[i].kind.size; fit < most {
			most, limit = fit, i
		}
	}
	room := Room{Replicas: int32(most), unknown: n.unknown(gang)}
	if limit >= 0 {
		room.needs = shortage{nodes: n, demand: &own[limit]}
	}
	if most > 0 && (len(own) > 1 || len(promised) > 0) {
		room.Replicas = int32(n.pack(own, promised, most))
	}
	return room
}

// demand is one kind of Pod, measured against these nodes.
type demand struct {
	kind *podKind
	// columns is the index in a shape's free of each request, or -1.
	columns []int
	// allowed says, for each group, whether the Pod may run there.
	allowed []bool
	// slots is how many fit if nothing else comes.
	slots int64
	// pods is how many are promised. perReplica is how many each new replica adds.
	pods, perReplica int64
}

func (n *Nodes) demandOf(kind *podKind) demand {
	d := demand{kind: kind, columns: make([]int, len(kind.requests)), allowed: make([]bool, len(n.groups))}
	for i, r := range kind.requests {
		d.columns[i] = slices.Index(n.resources, r.name)
	}
	for i := range n.groups {
		d.allowed[i] = n.selects(kind, &n.groups[i]) && untolerated(kind, &n.groups[i]) == nil
	}
	for i := range n.shapes {
		d.slots += n.shapes[i].count * d.fitting(&n.shapes[i])
	}
	return d
}

func (n *Nodes) omits(label string) bool { return slices.Contains(n.omitted, label) }

func (n *Nodes) selects(kind *podKind, node *corev1.Node) bool {
	affinity := kind.affinity
	if slices.ContainsFunc(kind.keys, n.omits) {
		affinity = affinityWithout(&kind.rules, n.omitted)
	}
	matches, err := affinity.Match(node)
	return matches && err == nil
}

// noLogger discards what the toleration helper would log.
var noLogger logr.Logger

func untolerated(kind *podKind, node *corev1.Node) *corev1.Taint {
	for i := range node.Spec.Taints {
		taint := &node.Spec.Taints[i]
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !schedulinghelpers.TolerationsTolerateTaint(noLogger, kind.rules.Tolerations, taint, true) {
			return taint
		}
	}
	return nil
}

// fitting is how many of the Pods fit on one node of a shape.
func (d *demand) fitting(s *shape) int64 {
	if !d.allowed[s.group] {
		return 0
	}
	fit := int64(maxSeats)
	for i, column := range d.columns {
		if column < 0 {
			return 0
		}
		fit = min(fit, s.free[column]/d.kind.requests[i].amount)
	}
	return fit
}

func (n *Nodes) unknown(gang *Gang) string {
	const devices = "device room is unknown, as DRA claims are not counted"
	rule := n.uncountedRule(gang)
	switch {
	case !gang.claims:
		return rule
	case rule == "":
		return devices
	}
	return devices + "; " + rule
}

func (n *Nodes) uncountedRule(gang *Gang) string {
	for i := range gang.kinds {
		kind := &gang.kinds[i]
		if j := slices.IndexFunc(kind.keys, n.omits); j >= 0 {
			return "the node label " + kind.keys[j] + " is not in its report, so that rule is not counted"
		}
		if kind.byName {
			return "node names are not in its report, so that rule is not counted"
		}
	}
	return ""
}

// shortage words what limits a count. Most counts limit nothing, so it waits to be asked.
type shortage struct {
	nodes  *Nodes
	demand *demand
}

func (s shortage) String() string {
	if s.demand == nil {
		return "its agent has not reported its nodes"
	}
	d, kind := s.demand, s.demand.kind
	totals := make([]int64, len(kind.requests))
	var usable bool
	var densest int64
	for i := range s.nodes.shapes {
		shape := &s.nodes.shapes[i]
		if !d.allowed[shape.group] {
			continue
		}
		usable, densest = true, max(densest, d.fitting(shape))
		for j, column := range d.columns {
			if column >= 0 {
				totals[j] += shape.count * min(shape.free[column]/kind.requests[j].amount, maxSeats)
			}
		}
	}
	// With no node to go by, an extended resource such as a GPU is the likeliest lack.
	scarce := slices.IndexFunc(kind.requests, func(r request) bool { return strings.Contains(string(r.name), "/") })
	if usable || scarce < 0 {
		scarce = slices.Index(totals, slices.Min(totals))
	}
	text := kind.describe(&kind.requests[scarce], densest <= 1)
	for i := range s.nodes.shapes {
		node := &s.nodes.groups[s.nodes.shapes[i].group]
		if taint := untolerated(kind, node); taint != nil && s.nodes.selects(kind, node) {
			return text + ", and it does not tolerate the node taint " + taint.ToString()
		}
	}
	return text
}
