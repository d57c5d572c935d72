package capacity

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"maps"
	"math"
	"math/bits"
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
	// significantBits is what is left of an amount that is rounded down.
	significantBits = 7
)

// precision says how far apart, in powers of two, the amounts of one shape's nodes
// may be. With 0 they are equal.
type precision struct{ compute, other, extended float64 }

// precisions are tried in order. Only the last gives up exact extended resources.
var precisions = []precision{
	{0, 0, 0}, {1.0 / 32, 1.0 / 8, 0}, {1.0 / 8, 1, 0}, {1.0 / 4, 2, 0}, {1.0 / 2, 2, 0},
	{1, 2, 0}, {1, 4, 0}, {2, 4, 0}, {4, 8, 0}, {64, 64, 0}, {4, 64, 1},
}

func (p precision) of(name corev1.ResourceName) float64 {
	switch {
	case name == corev1.ResourceCPU, name == corev1.ResourceMemory:
		return p.compute
	case extended(name):
		return p.extended
	}
	return p.other
}

// Build returns the report of a snapshot. It is exact for a small cluster. To stay
// under 100 KiB it omits labels, then rounds down and merges shapes, and last drops
// groups, so that no node ever shows more room than it has. Counted is never cut.
func Build(s *Snapshot, counted map[string]int32) *federation.Capacity {
	t := newTable(s.nodes)
	budget := max(reportBytes-(sizeOf(counted)/countedStep+1)*countedStep, leastBytes)
	report := &federation.Capacity{CapacitySummary: t.summarize(s.nodes), OmittedLabels: labelsToOmit(s.nodes, budget/2)}
	budget -= sizeOf(report)
	if len(counted) > 0 {
		report.Counted = counted
	}

	omitted := sets.New(report.OmittedLabels...)
	keep := func(key string) bool { return !omitted.Has(key) }
	var groups []*group
	for _, members := range groupNodes(s.nodes, keep) {
		groups = append(groups, t.newGroup(members))
	}
	for i, p := range precisions {
		var shapes int
		for _, g := range groups {
			g.shapes = t.merge(g.rows, p)
			shapes += len(g.shapes)
		}
		last := i == len(precisions)-1
		if shapes > maxShapes && !last {
			continue
		}
		var whole bool
		if report.Groups, whole = t.fit(groups, keep, budget); whole {
			break
		}
	}
	return report
}

// table gives each reported resource a column.
type table struct {
	names   []corev1.ResourceName
	columns map[unique.Handle[corev1.ResourceName]]int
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
	}
	return t
}

func (t *table) list(row []int64) corev1.ResourceList {
	list := corev1.ResourceList{}
	for i, value := range row {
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
	sample *node
	// rows is each node's free room.
	rows   [][]int64
	shapes []shape
	// devices is true if a node has extended resources, free or not.
	devices bool
}

type shape struct {
	count int32
	free  []int64
}

func (t *table) newGroup(members []measured) *group {
	g := &group{sample: members[0].node}
	for _, n := range members {
		row := make([]int64, len(t.names))
		for i, a := range n.allocatable {
			if column, ok := t.columns[a.name]; ok {
				row[column], g.devices = n.free[i], g.devices || extended(a.name.Value())
			}
		}
		g.rows = append(g.rows, row)
	}
	return g
}

// merge gives nodes of like room one shape, which has the least of each resource. The most common come first.
func (t *table) merge(rows [][]int64, p precision) []shape {
	widths := make([]float64, len(t.names))
	for i, name := range t.names {
		widths[i] = p.of(name)
	}
	var shapes []shape
	var id []byte
	index := map[string]int{}
	for _, row := range rows {
		id = id[:0]
		for i, class := range row {
			if class > 0 && widths[i] > 0 {
				class = 1 + int64(math.Log2(float64(class))/widths[i])
			}
			id = binary.AppendVarint(id, class)
		}
		at, ok := index[string(id)]
		if !ok {
			at, index[string(id)] = len(shapes), len(shapes)
			shapes = append(shapes, shape{free: slices.Clone(row)})
		}
		s := &shapes[at]
		s.count++
		for i, value := range row {
			if widths[i] > 0 {
				s.free[i] = min(s.free[i], roundDown(value))
			}
		}
	}
	slices.SortFunc(shapes, func(a, b shape) int { return cmp.Or(cmp.Compare(b.count, a.count), slices.Compare(b.free, a.free)) })
	return shapes
}

func roundDown(value int64) int64 {
	shift := max(bits.Len64(uint64(value))-significantBits, 0)
	return value >> shift << shift
}

// fit words as much of the groups as budget allows, and says whether that is all.
// The largest come first, and a node with devices counts for sixteen.
func (t *table) fit(groups []*group, keep func(key string) bool, budget int) (fitted []federation.NodeGroup, whole bool) {
	worth := func(g *group) int {
		if g.devices {
			return len(g.rows) << 4
		}
		return len(g.rows)
	}
	whole, shapesLeft := true, maxShapes
	for _, g := range slices.SortedStableFunc(slices.Values(groups), func(a, b *group) int { return cmp.Compare(worth(b), worth(a)) }) {
		if budget < leastGroupBytes {
			return fitted, false
		}
		out := federation.NodeGroup{Labels: map[string]string{}, Taints: g.sample.taints}
		for _, handle := range g.sample.labels {
			if l := handle.Value(); keep(l.key) {
				out.Labels[l.key] = l.value
			}
		}
		left := budget - sizeOf(out) - 1
		for _, s := range g.shapes {
			next := federation.NodeShape{Count: s.count, Free: t.list(s.free)}
			if left -= sizeOf(next) + 1; left < 0 || shapesLeft == 0 {
				whole = false
				break
			}
			out.Shapes, budget = append(out.Shapes, next), left
			shapesLeft--
		}
		if len(out.Shapes) > 0 {
			fitted = append(fitted, out)
		}
	}
	return fitted, whole
}

// sizeOf is the length of a value as JSON. What cannot be encoded fits nowhere.
func sizeOf(value any) int {
	data, err := json.Marshal(value)
	if err != nil {
		return reportBytes
	}
	return len(data)
}
