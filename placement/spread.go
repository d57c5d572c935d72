package placement

import (
	"cmp"
	"container/heap"
	"math"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
)

// domain is the clusters with one value of the topology label.
type domain struct {
	// level is its replicas when adding, and their negative when removing, so it only rises.
	level int32
	sites queue[*site]
}

// moveBySpread moves one replica at a time, in the best cluster whose domain stays within
// maxSkew of the others. A domain that can move no further holds nobody back.
func (d *divider) moveBySpread(sites []*site, n int32, dir direction) int32 {
	before := d.nextReplica(dir)
	domains := map[string]*domain{}
	for _, s := range sites {
		if domains[s.domain] == nil {
			domains[s.domain] = &domain{sites: queue[*site]{less: before}}
		}
		heap.Push(&domains[s.domain].sites, s)
	}
	for _, s := range d.sites {
		if dom := domains[s.domain]; dom != nil && s.labeled {
			dom.level += s.count * int32(dir)
		}
	}

	open := queue[*domain]{less: func(a, b *domain) bool { return before(a.sites.items[0], b.sites.items[0]) }}
	waiting := queue[*domain]{less: func(a, b *domain) bool { return a.level < b.level }}
	atLevel, lowest := map[int32]int{}, int32(math.MaxInt32)
	for _, dom := range domains {
		heap.Push(&waiting, dom)
		atLevel[dom.level]++
		lowest = min(lowest, dom.level)
	}
	skew := max(d.policy.Spread[0].MaxSkew, 1)
	for ; n > 0 && open.Len()+waiting.Len() > 0; n-- {
		for atLevel[lowest] == 0 {
			lowest++
		}
		for waiting.Len() > 0 && waiting.items[0].level < lowest+skew {
			heap.Push(&open, heap.Pop(&waiting))
		}
		dom := open.items[0]
		s := dom.sites.items[0]
		s.count += int32(dir)
		if s.leeway(dir) == 0 {
			heap.Pop(&dom.sites)
		} else {
			heap.Fix(&dom.sites, 0)
		}
		atLevel[dom.level]--
		dom.level++
		if dom.sites.Len() == 0 {
			heap.Pop(&open)
			continue
		}
		atLevel[dom.level]++
		if dom.level < lowest+skew {
			heap.Fix(&open, 0)
		} else {
			heap.Push(&waiting, heap.Pop(&open))
		}
	}
	return n
}

// nextReplica reports whether a is the next to gain a replica, or to lose one, rather than b.
func (d *divider) nextReplica(dir direction) func(a, b *site) bool {
	packed := d.policy.Strategy == federation.StrategyPacked
	return func(a, b *site) bool {
		var order int
		switch {
		case a.rule.Priority != b.rule.Priority:
			order = cmp.Compare(b.rule.Priority, a.rule.Priority)
		case packed:
			order = cmp.Compare(a.rank, b.rank)
		case dir == up:
			order = compareClaims(a, b, a.count, b.count)
		default:
			order = compareClaims(a, b, a.count-1, b.count-1)
		}
		return order*int(dir) < 0
	}
}

// queue adapts a slice to container/heap.
type queue[T any] struct {
	items []T
	less  func(a, b T) bool
}

func (q *queue[T]) Len() int           { return len(q.items) }
func (q *queue[T]) Less(i, j int) bool { return q.less(q.items[i], q.items[j]) }
func (q *queue[T]) Swap(i, j int)      { q.items[i], q.items[j] = q.items[j], q.items[i] }
func (q *queue[T]) Push(item any)      { q.items = append(q.items, item.(T)) } //nolint:forcetypeassert // Only this file pushes.

func (q *queue[T]) Pop() any {
	last := q.items[len(q.items)-1]
	q.items = q.items[:len(q.items)-1]
	return last
}
