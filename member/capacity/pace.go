package capacity

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
)

const (
	// ownDelay gathers the progress of Instances into one write.
	ownDelay = 5 * time.Second
	// gainDelay is how long a little more room must last to be told.
	gainDelay = 30 * time.Second
	// driftSpacing is the least time between writes for slight changes.
	driftSpacing = 5 * time.Minute
	// Material changes in CPU, memory and the like are written at once, up to
	// materialBurst times, and then once in materialSpacing.
	materialBurst   = 5
	materialSpacing = 30 * time.Second
	// materialShare is the part of a pool's free room that is material. As a pool
	// fills, ever smaller changes reach it.
	materialShare = 0.1
)

// Pacer holds back reports that are not yet worth a write. Its zero value is ready for use.
//
// An old report is safe for the hub, which subtracts all that it has assigned beyond
// what that report counts.
type Pacer struct {
	// told is the number of Instances' Pods behind the hub's report, once known.
	told *int
	// Each of these is when that kind of difference began, or zero if there is none.
	ownSince, gainSince, driftSince time.Time
	// materialPaid is when the material writes so far will have been earned.
	materialPaid time.Time
	driftWritten time.Time

	// offered is the last report that was due, and afterOffer the state once it is stored.
	offered    *federation.Capacity
	afterOffer *Pacer
}

// Pace returns the report that the hub should have now: stored, or next, which was built from s.
// If it holds next back, it also returns how long that may last.
func (p *Pacer) Pace(stored, next *federation.Capacity, s *Snapshot, now time.Time) (*federation.Capacity, time.Duration) {
	if stored != nil && stored == p.offered {
		*p = *p.afterOffer
	}
	after := Pacer{told: new(s.instancePods), materialPaid: p.materialPaid, driftWritten: p.driftWritten}
	if equality.Semantic.DeepEqual(stored, next) {
		*p = after
		return stored, 0
	}
	p.told = cmp.Or(p.told, after.told)
	d := compare(stored, next)
	mark(&p.ownSince, d.counted || *p.told != s.instancePods, now)
	mark(&p.gainSince, d.gain, now)
	mark(&p.driftSince, true, now)

	slight := p.driftSince.Add(driftSpacing)
	if d.gain {
		slight = earlier(slight, later(p.gainSince.Add(gainDelay), p.driftWritten.Add(driftSpacing)))
	}
	material, own := slight, slight
	if d.material {
		material = p.materialPaid.Add(-(materialBurst - 1) * materialSpacing)
	}
	if !p.ownSince.IsZero() {
		own = p.ownSince.Add(ownDelay)
	}
	switch {
	case d.urgent:
	case !now.Before(slight):
		after.driftWritten = now
	case !now.Before(own):
	case !now.Before(material):
		after.materialPaid = later(p.materialPaid, now).Add(materialSpacing)
	default:
		return stored, earlier(slight, earlier(own, material)).Sub(now)
	}
	p.offered, p.afterOffer = next, &after
	return next, 0
}

func mark(since *time.Time, holds bool, now time.Time) {
	if !holds {
		*since = time.Time{}
	} else if since.IsZero() {
		*since = now
	}
}

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }
func later(a, b time.Time) time.Time   { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// difference is how a report differs from the one before.
type difference struct {
	// urgent is a change in groups or extended resources, or a fall in counted.
	urgent bool
	// counted is any change in counted.
	counted bool
	// material and gain are about all other resources.
	material, gain bool
}

func compare(old, next *federation.Capacity) difference {
	if old == nil || !slices.Equal(old.OmittedLabels, next.OmittedLabels) || !maps.Equal(outline(old), outline(next)) {
		return difference{urgent: true}
	}
	d := difference{counted: !maps.Equal(old.Counted, next.Counted)}
	for name, count := range old.Counted {
		d.urgent = d.urgent || next.Counted[name] < count
	}
	was, is := pools(old), pools(next)
	for key, before := range was {
		d.measure(before, is[key])
	}
	for key, after := range is {
		if was[key] == nil {
			d.measure(nil, after)
		}
	}
	return d
}

// measure compares the amounts free on a pool's nodes, rank by rank, so that room
// which only moves among them is no change.
func (d *difference) measure(before, after []int64) {
	n := max(len(before), len(after))
	before, after = append(before, make([]int64, n-len(before))...), append(after, make([]int64, n-len(after))...)
	slices.Sort(before)
	slices.Sort(after)
	var total, moved float64
	for i := range n {
		total += float64(before[i])
		moved += float64(max(after[i]-before[i], before[i]-after[i]))
		d.gain = d.gain || after[i] > before[i]
	}
	// The emptiest node bounds the largest Pod, however little it adds to the total.
	was, is := before[n-1], after[n-1]
	d.material = d.material || moved > materialShare*total || float64(max(is-was, was-is)) > materialShare*float64(was)
}

// outline counts nodes by their group and their free extended resources.
func outline(c *federation.Capacity) map[[2]string]int32 {
	nodes := map[[2]string]int32{}
	for i := range c.Groups {
		group := groupID(&c.Groups[i], "")
		for _, s := range c.Groups[i].Shapes {
			var devices []byte
			for _, name := range slices.Sorted(maps.Keys(s.Free)) {
				if extended(name) {
					devices = appendWords(devices, string(name), strconv.FormatInt(valueOf(name, s.Free[name]), 10))
				}
			}
			nodes[[2]string{group, string(devices)}] += s.Count
		}
	}
	return nodes
}

// poolResource is one resource of the nodes that differ only in their hostname.
type poolResource struct {
	pool string
	name corev1.ResourceName
}

// pools lists what each node has free.
func pools(c *federation.Capacity) map[poolResource][]int64 {
	free := map[poolResource][]int64{}
	for i := range c.Groups {
		pool := groupID(&c.Groups[i], corev1.LabelHostname)
		for _, s := range c.Groups[i].Shapes {
			for name, quantity := range s.Free {
				key := poolResource{pool, name}
				free[key] = append(free[key], slices.Repeat([]int64{valueOf(name, quantity)}, int(s.Count))...)
			}
		}
	}
	return free
}

func groupID(g *federation.NodeGroup, without string) string {
	id := appendTaints(nil, g.Taints)
	for _, key := range slices.Sorted(maps.Keys(g.Labels)) {
		if key != without {
			id = appendWords(id, key, g.Labels[key])
		}
	}
	return string(id)
}
