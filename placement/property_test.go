package placement_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	"github.com/fedset/fedset/placement"
)

// check runs a property from a fixed seed, unless the command line gives -rapid.seed or -rapid.checks.
func check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "1000", "rapid.nofailfile": "true"} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			require.NoError(t, f.Value.Set(value))
		}
	}
	rapid.Check(t, property)
}

func upTo(t *rapid.T, most int32, label string) int32 {
	return rapid.Int32Range(0, most).Draw(t, label)
}

func oneOf[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

func anyRoom(t *rapid.T) func() placement.Room {
	return roomFor(oneOf(t, "room", 0, 1, 2, 3, 5, 9, placement.Unlimited))
}

// anyRequest has one rule for each cluster, in the same order.
func anyRequest(t *rapid.T) placement.Request {
	policy := &federation.PlacementPolicySpec{
		Strategy:  oneOf(t, "strategy", federation.StrategyWeighted, federation.StrategyCapacity, federation.StrategyPacked),
		Rebalance: oneOf(t, "mode", federation.ModeAutomatic, federation.ModeManual),
	}
	if n := upTo(t, 3, "maxClusters"); n > 0 {
		policy.MaxClusters = &n
	}
	if n := upTo(t, 2, "maxSkew"); n > 0 {
		policy.Spread = []federation.Spread{{TopologyKey: "region", MaxSkew: n}}
	}
	req := placement.Request{Set: chat, Policy: policy, Replicas: upTo(t, 30, "replicas"), Rebalance: oneOf(t, "rebalance", false, true)}
	for i := range 1 + upTo(t, 5, "clusters") {
		c := placement.Cluster{Member: member(fmt.Sprint("c", i), oneOf(t, "region", "eu", "us", "ap", "")), Room: anyRoom(t), Why: "unwell"}
		c.Current, c.Held = upTo(t, 6, "current"), upTo(t, 6, "held")
		c.Named, c.Unavailable = upTo(t, c.Current, "named"), upTo(t, c.Current, "unavailable")
		rule := federation.ClusterRule{Weight: ptr.To(oneOf[int32](t, "weight", 1, 2, 7, 0)), Priority: upTo(t, 1, "priority"), MinReplicas: upTo(t, 2, "min")}
		rule.Names = []string{c.Member.Name}
		if oneOf(t, "capped", false, true) {
			rule.MaxReplicas = ptr.To(rule.MinReplicas + upTo(t, 5, "max"))
		}
		switch oneOf(t, "state", "", "", "", "", "cordoned", "drained", "deselected", "unwell") {
		case "cordoned":
			c.Member.Spec.Unschedulable = true
		case "drained":
			c.Member.Spec.Drain = true
		case "deselected":
			rule.Names = []string{"other"}
		case "unwell":
			c.Standing, c.Limit = oneOf(t, "standing", placement.Limited, placement.Closed, placement.Silent, placement.Lost), upTo(t, 3, "limit")
		}
		req.Clusters, policy.Clusters = append(req.Clusters, c), append(policy.Clusters, rule)
	}
	return req
}

// stableRequest leaves out the one case in which Split may change its mind: under
// maxClusters, a cluster still holds more replicas than the last split gave it.
func stableRequest(t *rapid.T) placement.Request {
	req := anyRequest(t)
	for i := range req.Clusters {
		if c := &req.Clusters[i]; req.Policy.MaxClusters != nil {
			c.Held = min(c.Held, c.Current)
		}
	}
	return req
}

// decided is the request of the next pass, before any member has acted on the result.
func decided(req placement.Request, result placement.Result) placement.Request {
	req.Rebalance, req.Clusters = false, slices.Clone(req.Clusters)
	for i := range req.Clusters {
		c := &req.Clusters[i]
		c.Current = result.Shares[i].Replicas
		c.Named, c.Unavailable = min(c.Named, c.Current), min(c.Unavailable, c.Current)
	}
	return req
}

func TestCountsAddUpWithinBounds(t *testing.T) {
	check(t, func(t *rapid.T) {
		req := anyRequest(t)
		result := split(t, req)
		total, gaining := result.Unplaced, int32(0)
		for i, share := range result.Shares {
			c, rule := req.Clusters[i], req.Policy.Clusters[i]
			total += share.Replicas
			require.GreaterOrEqual(t, share.Stranded, int32(0))
			require.LessOrEqual(t, share.Stranded, share.Replicas)
			require.NotEmpty(t, share.Reason())
			if result.Unplaced > 0 {
				require.GreaterOrEqual(t, share.Replicas, share.Limit, "room is left while replicas wait")
			}
			if share.Replicas > max(c.Held, c.Current) {
				gaining++
				require.True(t, share.Eligible && !share.Cordoned && c.Standing <= placement.Limited)
				require.LessOrEqual(t, share.Replicas-c.Held, c.Room().Replicas)
				require.LessOrEqual(t, share.Replicas, ptr.Deref(rule.MaxReplicas, placement.Unlimited))
			}
		}
		require.GreaterOrEqual(t, result.Unplaced, int32(0))
		require.Equal(t, req.Replicas, total)
		require.LessOrEqual(t, gaining, ptr.Deref(req.Policy.MaxClusters, placement.Unlimited))
	})
}

func TestOrderOfClustersDoesNotMatter(t *testing.T) {
	check(t, func(t *rapid.T) {
		req := anyRequest(t)
		byName := func() map[string]string {
			result := split(t, req)
			out := map[string]string{"unmet": fmt.Sprint(result.Unmet)}
			for i, share := range result.Shares {
				out[req.Clusters[i].Member.Name] = fmt.Sprint(share.Replicas, share.Reason())
			}
			return out
		}
		want := byName()
		req.Clusters = rapid.Permutation(req.Clusters).Draw(t, "order")
		require.Equal(t, want, byName())
	})
}

func TestSplitIsAFixedPoint(t *testing.T) {
	check(t, func(t *rapid.T) {
		req := stableRequest(t)
		first := split(t, req)
		require.Equal(t, counts(first), counts(split(t, decided(req, first))))
	})
}

func TestScalingIsMonotone(t *testing.T) {
	check(t, func(t *rapid.T) {
		req := stableRequest(t)
		before := split(t, req)
		next := decided(req, before)
		next.Replicas = upTo(t, 40, "scaled")
		low, high := counts(before), counts(split(t, next))
		if next.Replicas < req.Replicas {
			low, high = high, low
		}
		for i := range low {
			require.LessOrEqual(t, low[i], high[i], "%v and %v", low, high)
		}
	})
}

func TestRoomAloneMovesNothingHeld(t *testing.T) {
	check(t, func(t *rapid.T) {
		req := stableRequest(t)
		before := split(t, req)
		next := decided(req, before)
		for i := range next.Clusters {
			next.Clusters[i].Held, next.Clusters[i].Room = next.Clusters[i].Current, anyRoom(t)
		}
		for i, after := range counts(split(t, next)) {
			// What was waiting to leave may go once there is room.
			share := before.Shares[i]
			require.GreaterOrEqual(t, after, min(share.Replicas, share.Limit))
		}
	})
}

func TestFreshSplitMeetsSpreadAndUsesMaxClustersWell(t *testing.T) {
	check(t, func(t *rapid.T) {
		req := anyRequest(t)
		var rooms []int32
		for i := range req.Clusters {
			req.Clusters[i] = placement.Cluster{Member: member(fmt.Sprint("c", i), oneOf(t, "region", "eu", "us", "ap"))}
			req.Policy.Clusters[i] = federation.ClusterRule{Weight: ptr.To(1 + upTo(t, 9, "weight")), Priority: upTo(t, 1, "priority")}
			req.Policy.Clusters[i].Names = []string{req.Clusters[i].Member.Name}
		}
		if req.Policy.MaxClusters == nil {
			require.Empty(t, split(t, req).Unmet)
			return
		}
		for i := range req.Clusters {
			rooms = append(rooms, upTo(t, 12, "room"))
			req.Clusters[i].Room = roomFor(rooms[i])
		}
		slices.Sort(rooms)
		unplaced := req.Replicas
		for _, room := range rooms[max(len(rooms)-int(*req.Policy.MaxClusters), 0):] {
			unplaced -= room
		}
		require.Equal(t, max(unplaced, 0), split(t, req).Unplaced)
	})
}

// packs reports, by trying every way, whether Pods fit on nodes. Both are pairs of CPU and GPUs.
func packs(waiting, room [][2]int32) bool {
	if len(waiting) == 0 {
		return true
	}
	pod := waiting[0]
	for i, node := range room {
		if node[0] < pod[0] || node[1] < pod[1] || slices.Contains(room[:i], node) {
			continue
		}
		room[i] = [2]int32{node[0] - pod[0], node[1] - pod[1]}
		ok := packs(waiting[1:], room)
		if room[i] = node; ok {
			return true
		}
	}
	return false
}

func TestRoomNeverExceedsTheBestPacking(t *testing.T) {
	check(t, func(r *rapid.T) {
		text := func(v [2]int32) string { return fmt.Sprintf("cpu: %d, nvidia.com/gpu: %d", v[0], v[1]) }
		var groups, components string
		var room, gang [][2]int32
		for range 1 + upTo(r, 1, "shapes") {
			count, node := 1+int(upTo(r, 1, "count")), [2]int32{8 - upTo(r, 8, "cpu"), 4 - upTo(r, 4, "gpu")}
			groups, room = groups+nodes(count, text(node), ``), append(room, slices.Repeat([][2]int32{node}, count)...)
		}
		kinds := 1 + upTo(r, 2, "components")
		for range kinds {
			size, pod := 1+int(upTo(r, 1, "size")), [2]int32{2 + upTo(r, 3, "cpu"), upTo(r, 2, "gpu")}
			components, gang = components+pods(size, text(pod), ``), append(gang, slices.Repeat([][2]int32{pod}, size)...)
		}
		g, promised := gangOf(t, components), upTo(r, 1, "promised")
		got := nodesOf(t, groups, ``).Room(g, []placement.Promise{{Gang: g, Replicas: promised}}).Replicas
		require.True(r, got == 0 || packs(slices.Repeat(gang, int(got+promised)), room), "room for %d", got)
		if kinds == 1 {
			require.False(r, packs(slices.Repeat(gang, int(got+promised+1)), room), "one kind of Pod is counted exactly")
		}
	})
}

func TestWeightedIsSainteLague(t *testing.T) {
	check(t, func(t *rapid.T) {
		req := placement.Request{Set: chat, Policy: &federation.PlacementPolicySpec{}, Replicas: upTo(t, 200, "replicas")}
		var weights []int64
		var seats, limits []int32
		var total int32
		for i := range 1 + upTo(t, 5, "clusters") {
			weight, runs, room := 1+upTo(t, 999999, "weight"), upTo(t, 40, "runs"), 100-upTo(t, 100, "room")
			c := placement.Cluster{Member: member(fmt.Sprint("c", i), ""), Current: runs, Held: runs, Room: roomFor(room)}
			rule := federation.ClusterRule{ClusterMatch: federation.ClusterMatch{Names: []string{c.Member.Name}}, Weight: &weight}
			req.Clusters, req.Policy.Clusters = append(req.Clusters, c), append(req.Policy.Clusters, rule)
			weights, seats, limits, total = append(weights, int64(weight)), append(seats, runs), append(limits, runs+room), total+runs
		}
		// stronger compares seat m of cluster i with seat n of cluster j. A tie goes as one replica between equals does.
		stronger := func(i, j int, m, n int32) bool {
			if a, b := weights[i]*int64(2*n+1), weights[j]*int64(2*m+1); a != b {
				return a > b
			}
			pair := []placement.Cluster{{Member: req.Clusters[i].Member}, {Member: req.Clusters[j].Member}}
			return split(t, placement.Request{Set: chat, Replicas: 1, Clusters: pair}).Shares[0].Replicas == 1
		}
		for ; total > req.Replicas; total-- {
			worst := -1
			for i := range seats {
				if seats[i] > 0 && (worst < 0 || stronger(worst, i, seats[worst]-1, seats[i]-1)) {
					worst = i
				}
			}
			seats[worst]--
		}
		for ; total < req.Replicas; total++ {
			best := -1
			for i := range seats {
				if seats[i] < limits[i] && (best < 0 || stronger(i, best, seats[i], seats[best])) {
					best = i
				}
			}
			if best >= 0 {
				seats[best]++
			}
		}
		require.Equal(t, seats, counts(split(t, req)))
	})
}

func TestSpreadOverOneDomainChangesNothing(t *testing.T) {
	check(t, func(t *rapid.T) {
		req := anyRequest(t)
		for _, c := range req.Clusters {
			c.Member.Labels = map[string]string{"region": "eu"}
		}
		req.Policy.Spread = nil
		want := counts(split(t, req))
		req.Policy.Spread = []federation.Spread{{TopologyKey: "region"}}
		require.Equal(t, want, counts(split(t, req)))
	})
}
