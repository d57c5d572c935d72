package placement

import (
	"cmp"
	"slices"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
)

// weigh prepares the strategies that do not go by the rules' weights.
func (d *divider) weigh(req Request) {
	switch d.policy.Strategy {
	case federation.StrategyCapacity:
		// A cluster with no limit weighs as much as the largest that has one.
		largest := int32(1)
		for _, s := range d.sites {
			if s.limit != Unlimited {
				largest = max(largest, s.limit)
			}
		}
		for _, s := range d.sites {
			if s.weight > 0 {
				s.weight = int64(max(min(s.limit, largest), 1))
			}
		}
	case federation.StrategyPacked:
		order := slices.Clone(d.sites)
		slices.SortFunc(order, func(a, b *site) int {
			// A minimum opens a cluster anyway.
			opened := trueFirst(a.rule.MinReplicas > 0, b.rule.MinReplicas > 0)
			inUse := cmp.Or(cmp.Compare(b.Current, a.Current), opened)
			if req.Rebalance {
				// As few clusters as possible, and among equals those that need no move.
				inUse = cmp.Or(opened, cmp.Compare(min(b.limit, req.Replicas), min(a.limit, req.Replicas)), inUse)
			}
			return cmp.Or(inUse, cmp.Compare(b.limit, a.limit), compareTie(a, b))
		})
		for rank, s := range order {
			s.rank = rank
		}
	case federation.StrategyWeighted:
	}
}

// choose applies maxClusters, by taking the limit of each other cluster to 0.
func (d *divider) choose(req Request) {
	if d.policy.MaxClusters == nil {
		return
	}
	most := int(*d.policy.MaxClusters)
	candidates := slices.DeleteFunc(slices.Clone(d.sites), func(s *site) bool { return s.limit == 0 })
	if len(candidates) <= most {
		return
	}
	staying := func(s *site) bool { return s.Current > 0 && (!req.Rebalance || s.pinned()) }
	merit := func(a, b *site) int {
		strategy := cmp.Compare(b.weight, a.weight)
		if d.policy.Strategy == federation.StrategyPacked {
			strategy = cmp.Compare(a.rank, b.rank)
		}
		var inUse int
		if staying(a) && staying(b) {
			// With too many in use, those that keep the most stay, so a blocked move does not turn round.
			keptA, keptB := min(a.Current, a.limit), min(b.Current, b.limit)
			inUse = cmp.Or(trueFirst(a.pinned(), b.pinned()), cmp.Compare(keptB, keptA), trueFirst(keptA > a.Held, keptB > b.Held))
		}
		return cmp.Or(
			trueFirst(staying(a), staying(b)),
			inUse,
			trueFirst(a.rule.MinReplicas > 0, b.rule.MinReplicas > 0),
			cmp.Compare(b.rule.Priority, a.rule.Priority),
			strategy,
			trueFirst(a.Current > 0, b.Current > 0),
			cmp.Compare(b.limit, a.limit),
			compareTie(a, b))
	}
	slices.SortFunc(candidates, merit)
	if len(d.policy.Spread) > 0 {
		alternateDomains(candidates, staying)
	}

	// Rather than leave replicas unplaced, trade the last choices for larger clusters, and then the smallest.
	chosen, rest := candidates[:most], candidates[most:]
	missing := int64(req.Replicas)
	for _, s := range chosen {
		missing -= int64(s.limit)
	}
	if missing = trade(chosen, rest, missing, staying); missing > 0 {
		slices.SortStableFunc(chosen, largestFirst)
		trade(chosen, rest, missing, staying)
	}
	for _, s := range rest {
		s.passedOver, s.forgone, s.limit = true, s.limit, 0
	}
}

// trade swaps chosen clusters, from the last, for larger ones until no room is missing, and returns what still is.
func trade(chosen, rest []*site, missing int64, staying func(*site) bool) int64 {
	if missing <= 0 {
		return missing
	}
	slices.SortStableFunc(rest, largestFirst)
	for i, next := len(chosen)-1, 0; i >= 0 && next < len(rest) && missing > 0; i-- {
		if gain := int64(rest[next].limit) - int64(chosen[i].limit); gain > 0 && !staying(chosen[i]) {
			chosen[i], rest[next] = rest[next], chosen[i]
			missing -= gain
			next++
		}
	}
	return missing
}

func largestFirst(a, b *site) int { return cmp.Compare(b.limit, a.limit) }

// alternateDomains puts each domain's best cluster before any domain's second.
func alternateDomains(sites []*site, staying func(*site) bool) {
	turn, seen := make(map[*site]int, len(sites)), map[string]int{}
	for _, s := range sites {
		turn[s] = len(sites)
		if s.labeled {
			turn[s] = seen[s.domain]
			seen[s.domain]++
		}
		if staying(s) {
			turn[s] = -1
		}
	}
	slices.SortStableFunc(sites, func(a, b *site) int { return cmp.Compare(turn[a], turn[b]) })
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}
