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
			inUse := cmp.Compare(b.Current, a.Current)
			if req.Rebalance {
				// As few clusters as possible, and among equals those that need no move.
				inUse = cmp.Or(cmp.Compare(min(b.limit, req.Replicas), min(a.limit, req.Replicas)), inUse)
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
		return cmp.Or(
			trueFirst(staying(a), staying(b)),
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

	// Rather than leave replicas unplaced, trade the last choices for larger clusters.
	chosen, rest := candidates[:most], candidates[most:]
	slices.SortStableFunc(rest, func(a, b *site) int { return cmp.Compare(b.limit, a.limit) })
	missing := int64(req.Replicas)
	for _, s := range chosen {
		missing -= int64(s.limit)
	}
	for i, next := most-1, 0; i >= 0 && next < len(rest) && missing > 0; i-- {
		if gain := int64(rest[next].limit) - int64(chosen[i].limit); gain > 0 && !staying(chosen[i]) {
			chosen[i], rest[next] = rest[next], chosen[i]
			missing -= gain
			next++
		}
	}
	for _, s := range rest {
		s.passedOver, s.limit = true, 0
	}
}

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
