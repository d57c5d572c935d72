package capacity

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
)

const (
	// reportBytes bounds a report as JSON, and leaves some of 100 KiB for the object around it.
	reportBytes = 96 << 10
	// countedStep is the unit in which counted is given room, so that a new set seldom reshapes the report.
	countedStep = 8 << 10
	// leastBytes is what the nodes get however many sets there are.
	leastBytes = 32 << 10
	// maxShapes, over all groups, is within the schema's limits on both.
	maxShapes    = 1024
	maxResources = 64
)

// Build returns the report of a snapshot. It is exact for a small cluster. To stay
// under 100 KiB it omits labels, then merges nodes that have the same extended resources
// free, then those that have about the same, and last drops groups. No node ever shows
// more room than it has, and counted is never cut.
func Build(s *Snapshot, counted map[string]int32) *federation.Capacity {
	t := newTable(s.nodes)
	budget := max(reportBytes-(sizeOf(counted)/countedStep+1)*countedStep, leastBytes)
	report := &federation.Capacity{CapacitySummary: t.summarize(s.nodes), OmittedLabels: labelsToOmit(s.nodes, budget*3/4)}
	budget -= sizeOf(report)
	if len(counted) > 0 {
		report.Counted = counted
	}

	omitted := sets.New(report.OmittedLabels...)
	keep := func(key string) bool { return !omitted.Has(key) }
	var groups []*group
	for _, members := range groupNodes(s.nodes, keep) {
		groups = append(groups, t.newGroup(members, keep))
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return cmp.Compare(len(b.rows)*b.weight, len(a.rows)*a.weight) })
	shapes := t.shapesOf(groups, budget)

	slices.SortStableFunc(shapes, func(a, b *shape) int { return slices.Compare(b.free, a.free) })
	for _, s := range shapes {
		s.group.Shapes = append(s.group.Shapes, t.word(s))
	}
	for _, g := range groups {
		if len(g.Shapes) > 0 {
			report.Groups = append(report.Groups, g.NodeGroup)
		}
	}
	return report
}

// table gives each reported resource a column.
type table struct {
	names   []corev1.ResourceName
	columns map[unique.Handle[corev1.ResourceName]]int
	// plain are the columns that are not extended resources.
	plain []int
}

// newTable takes the resources that most nodes have.
func newTable(nodes []measured) *table {
	type name = unique.Handle[corev1.ResourceName]
	offered := map[name]int{}
	for _, n := range nodes {
		for _, a := range n.allocatable {
			offered[a.name]++
		}
	}
	names := slices.SortedFunc(maps.Keys(offered), func(a, b name) int {
		return cmp.Or(cmp.Compare(offered[b], offered[a]), cmp.Compare(a.Value(), b.Value()))
	})
	t := &table{columns: map[name]int{}}
	for i, n := range names[:min(len(names), maxResources)] {
		t.names, t.columns[n] = append(t.names, n.Value()), i
		if !extended(n.Value()) {
			t.plain = append(t.plain, i)
		}
	}
	return t
}

func (t *table) list(values []int64) corev1.ResourceList {
	list := corev1.ResourceList{}
	for i, value := range values {
		if value > 0 {
			list[t.names[i]] = quantityOf(t.names[i], value)
		}
	}
	return list
}

func (t *table) summarize(nodes []measured) federation.CapacitySummary {
	allocatable, free := make([]int64, len(t.names)), make([]int64, len(t.names))
	for _, n := range nodes {
		for i, a := range n.allocatable {
			if column, ok := t.columns[a.name]; ok {
				allocatable[column] += a.value
				free[column] += n.free[i]
			}
		}
	}
	return federation.CapacitySummary{Nodes: int32(len(nodes)), Allocatable: t.list(allocatable), Free: t.list(free)}
}

// group is nodes with the same taints and kept labels.
type group struct {
	federation.NodeGroup
	rows []row
	// weight is what each of its nodes counts for. Devices raise it, free or not.
	weight int
}

func (t *table) newGroup(members []measured, keep func(key string) bool) *group {
	g := &group{NodeGroup: federation.NodeGroup{Labels: map[string]string{}, Taints: members[0].taints}, weight: 1}
	for _, handle := range members[0].labels {
		if l := handle.Value(); keep(l.key) {
			g.Labels[l.key] = l.value
		}
	}
	for _, n := range members {
		r := row{free: make([]int64, len(t.names)), scores: make([]float64, 0, len(t.plain))}
		for i, a := range n.allocatable {
			if column, ok := t.columns[a.name]; ok {
				r.free[column] = n.free[i]
			}
			if extended(a.name.Value()) {
				g.weight = deviceWeight
			}
		}
		g.rows = append(g.rows, r)
	}
	t.score(g.rows)
	return g
}

// shapesOf spends budget on the groups and their shapes. It always keeps some for
// refining, since a shape that was never split shows next to no CPU or memory.
func (t *table) shapesOf(groups []*group, budget int) []*shape {
	for _, class := range []func(int64) int64{exactly, byMagnitude} {
		if shapes, spare, whole := t.fit(groups, class, budget-budget/8); whole {
			return t.refine(shapes, spare+budget/8)
		}
	}
	shapes, spare, _ := t.fit(groups, byMagnitude, budget-budget/3)
	return t.refine(shapes, spare+budget/3)
}

// fit takes a shape for each class of devices in each group, in order, as far as
// budget allows. It returns the bytes left, and whether it took all.
func (t *table) fit(groups []*group, class func(int64) int64, budget int) (shapes []*shape, spare int, whole bool) {
	for _, g := range groups {
		budget -= sizeOf(g.NodeGroup) + 1
		classes := t.byDevices(g, class)
		slices.SortStableFunc(classes, func(a, b *shape) int { return cmp.Compare(len(b.rows), len(a.rows)) })
		for _, s := range classes {
			if budget -= s.bytes; budget < 0 || len(shapes) == maxShapes {
				return shapes, 0, false
			}
			shapes = append(shapes, s)
		}
	}
	return shapes, budget, true
}

// sizeOf is the length of a value as JSON. What cannot be encoded fits nowhere.
func sizeOf(value any) int {
	data, err := json.Marshal(value)
	if err != nil {
		return reportBytes
	}
	return len(data)
}
