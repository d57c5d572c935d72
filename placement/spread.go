package placement

import (
	"cmp"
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
		domains[s.domain].sites.push(s)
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
		waiting.push(dom)
		atLevel[dom.level]++
		lowest = min(lowest, dom.level)
	}
	skew := max(d.policy.Spread[0].MaxSkew, 1)
	for ; n > 0 && len(open.items)+len(waiting.items) > 0; n-- {
		for atLevel[lowest] == 0 {
			lowest++
		}
		for len(waiting.items) > 0 && waiting.items[0].level < lowest+skew {
			open.push(waiting.pop())
		}
		dom := open.items[0]
		s := dom.sites.items[0]
		s.count += int32(dir)
		if s.leeway(dir) == 0 {
			dom.sites.pop()
		} else {
			dom.sites.sink()
		}
		atLevel[dom.level]--
		dom.level++
		if len(dom.sites.items) == 0 {
			open.pop()
			continue
		}
		atLevel[dom.level]++
		if dom.level < lowest+skew {
			open.sink()
		} else {
			waiting.push(open.pop())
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

// queue is a binary heap, written out because container/heap's interface calls would be paid for each replica.
type queue[T any] struct {
	items []T
	less  func(a, b T) bool
}

func (q *queue[T]) push(item T) {
	q.items = append(q.items, item)
	q.rise(len(q.items)-1, item)
}

func (q *queue[T]) pop() T {
	first, last := q.items[0], len(q.items)-1
	q.items[0] = q.items[last]
	if q.items = q.items[:last]; last > 0 {
		q.sink()
	}
	return first
}

// sink restores order after the first item changed. That item mostly belongs near
// the end, so going all the way down and then up takes the fewest comparisons.
func (q *queue[T]) sink() {
	items, item, i := q.items, q.items[0], 0
	for child := 1; child < len(items); child = 2*i + 1 {
		if child+1 < len(items) && q.less(items[child+1], items[child]) {
			child++
		}
		items[i], i = items[child], child
	}
	q.rise(i, item)
}

// rise puts item at the free index i, or as far above it as it belongs.
func (q *queue[T]) rise(i int, item T) {
	for i > 0 && q.less(item, q.items[(i-1)/2]) {
		q.items[i], i = q.items[(i-1)/2], (i-1)/2
	}
	q.items[i] = item
}
