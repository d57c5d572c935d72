package placement

import (
	"cmp"
	"slices"
)

// maxSeats is above any count of replicas, and with maxWeight keeps the products here inside an int64.
const (
	maxSeats  = 1 << 18
	maxWeight = 1_000_000
)

// apportion moves counts by n in all, by Sainte-Laguë, and returns what is left of n.
//
// Replica j of a cluster, from 0, has the claim weight/(2j+1). Adding takes the
// strongest claims not yet met, and removing gives up the weakest. The cut is found
// by bisection in integers, so the time does not depend on n.
func apportion(sites []*site, n int32, dir direction) int32 {
	seats := make([]seatRange, len(sites))
	var span, heaviest int64
	lightest := int64(maxWeight)
	for i, s := range sites {
		r := seatRange{site: s, weight: s.claimWeight(), lo: int64(min(s.count, s.goal)), hi: min(int64(max(s.count, s.goal)), maxSeats)}
		seats[i] = r
		span += r.hi - r.lo
		heaviest, lightest = max(heaviest, r.weight), min(lightest, r.weight)
	}
	moved := min(int64(n), span)
	wanted := moved
	if dir == down {
		wanted = span - moved
	}

	// At level t a cluster has the replicas with (2j+1)*heaviest <= t*weight. One level adds at most one to each.
	level, beyond := int64(0), 2*maxSeats*(heaviest/lightest+1)+1
	for beyond-level > 1 {
		mid, total := (level+beyond)/2, int64(0)
		for i := range seats {
			total += seats[i].at(mid, heaviest) - seats[i].lo
		}
		if total <= wanted {
			level = mid
		} else {
			beyond = mid
		}
	}
	var next []*site
	for i := range seats {
		r := &seats[i]
		count := r.at(level, heaviest)
		r.site.count = int32(count)
		wanted -= count - r.lo
		if r.at(level+1, heaviest) > count {
			next = append(next, r.site)
		}
	}
	slices.SortFunc(next, func(a, b *site) int { return compareClaims(a, b, a.count, b.count) })
	for _, s := range next[:wanted] {
		s.count++
	}
	return n - int32(moved)
}

type seatRange struct {
	site           *site
	weight, lo, hi int64
}

func (r *seatRange) at(level, heaviest int64) int64 {
	return min(max((level*r.weight+heaviest)/(2*heaviest), r.lo), r.hi)
}

// claimWeight is positive even for a cluster of weight 0, which a limit keeps at its minimum.
func (s *site) claimWeight() int64 { return min(max(s.weight, 1), maxWeight) }

// compareClaims orders replica i of a and replica j of b, the stronger claim first.
func compareClaims(a, b *site, i, j int32) int {
	if c := cmp.Compare(b.claimWeight()*(2*int64(i)+1), a.claimWeight()*(2*int64(j)+1)); c != 0 {
		return c
	}
	return compareTie(a, b)
}
