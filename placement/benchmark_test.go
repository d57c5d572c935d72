package placement_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	"github.com/fedset/fedset/placement"
)

// thousandClusters are in ten regions, and run nothing yet.
func thousandClusters() []placement.Cluster {
	clusters := make([]placement.Cluster, 1000)
	for i := range clusters {
		clusters[i].Member = member(fmt.Sprintf("cluster-%d", i), fmt.Sprintf("r%d", i%10))
	}
	return clusters
}

func benchmarkSplit(b *testing.B, policy string, replicas int32, clusters []placement.Cluster) {
	b.Helper()
	req := placement.Request{Set: chat, Replicas: replicas, Policy: parse[federation.PlacementPolicySpec](b, "{"+policy+"}"), Clusters: clusters}
	b.Run(fmt.Sprintf("replicas=%d", replicas), func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			require.Zero(b, split(b, req).Unplaced)
		}
	})
}

func BenchmarkWeighted(b *testing.B) {
	const policy = `clusters: [{selector: {matchLabels: {region: r0}}, weight: 7}, {selector: {matchLabels: {region: r1}}, weight: 3}, {weight: 2}]`
	for _, replicas := range []int32{100, 10000, 100000} {
		benchmarkSplit(b, policy, replicas, thousandClusters())
	}
}

// Each cluster has eight node shapes, and each replica is a leader and two GPU workers.
func BenchmarkCapacityWithSpread(b *testing.B) {
	gang := gangOf(b, pods(1, `cpu: 2, memory: 4Gi`, ``)+pods(2, `cpu: 16, memory: 128Gi, `+gpu8, `nodeSelector: {pool: gpu}, tolerations: [{key: gpu, operator: Exists}]`))
	clusters := thousandClusters()
	for i := range clusters {
		var general, gpus string
		for j := range 4 {
			general += fmt.Sprintf(`{count: %d, free: {pods: 100, cpu: %d, memory: 64Gi}},`, 5+i%7, 4<<j)
			gpus += fmt.Sprintf(`{count: %d, free: {pods: 100, cpu: 96, memory: 1Ti, nvidia.com/gpu: %d}},`, 20+i%50, 1<<j)
		}
		report := nodesOf(b, `{shapes: [`+general+`]}, {labels: {pool: gpu}, taints: [{key: gpu, effect: NoSchedule}], shapes: [`+gpus+`]}`, ``)
		clusters[i].Room = func() placement.Room { return report.Room(gang, nil) }
	}
	benchmarkSplit(b, `strategy: Capacity, `+byRegion, 10000, clusters)
}
