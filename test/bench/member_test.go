//go:build bench

package bench_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/test/sandbox"
	"github.com/fedset/fedset/test/story"
)

// BenchmarkLargeSet creates one set of 1,000 Instances of 3 Pods, and updates it in place, a tenth at a time.
func BenchmarkLargeSet(b *testing.B) {
	atTwoSizes(b, func(b *testing.B, tenths int) {
		const gang = 3
		replicas := 100 * tenths
		fleet := story.StartFleet(b, sandbox.FleetOptions{Audit: true, Members: []sandbox.MemberOptions{
			{Name: "a", Cluster: sandbox.ClusterOptions{Nodes: make([]sandbox.Node, 8)}},
		}})
		s, member := story.New(b, fleet), fleet.Member("a")
		s.Policy("large", `{}`)
		set := s.Set("large", int32(replicas))
		set.Spec.InstanceTemplate.Components[0].Size = new(int32(gang))
		set.Spec.UpdateStrategy.Type, set.Spec.UpdateStrategy.MaxUnavailable = workloads.UpdateInPlaceIfPossible, new(intstr.FromString("10%"))

		sets := follow(b, fleet.Hub, &workloads.InstanceSetList{}, s.Namespace)
		step := func(name string, generation int64, edit func()) {
			writes, cpu, began := newMeter(b, member.Cluster), cpuSeconds(b, member.Agent), time.Now()
			edit()
			until(sets, 1, func(set *workloads.InstanceSet) bool { return set.Generation == generation && setReady(set) })
			report(b, time.Since(began).Seconds(), name+"-s")
			report(b, cpuSeconds(b, member.Agent)-cpu, name+"-agent-cpu-s")
			ours := writes.writes().Only(sandbox.WriteFilter{User: sandbox.AgentUser})
			report(b, len(ours), name+"-agent-writes")
			b.Logf("%s:\n%s", name, ours)
		}
		step("create", 1, func() { s.Create(set) })
		created := s.UIDs("large")
		step("update", 2, func() { s.SetImage("large", "server:v2") })
		report(b, peakMiB(b, member.Agent), "agent-MiB")
		assert.Equal(b, map[string]int{"server:v2": gang * replicas}, s.Images(b, "large"))
		assert.Equal(b, created, s.UIDs("large"))
	})
}

// BenchmarkLargeCluster starts an agent among 2,000 nodes and 20,000 Pods of other people's.
func BenchmarkLargeCluster(b *testing.B) {
	atTwoSizes(b, func(b *testing.B, tenths int) {
		nodes, pods := 200*tenths, 2000*tenths
		fleet := story.StartFleet(b, sandbox.FleetOptions{})
		member, err := fleet.AddMember(b.Context(), sandbox.MemberOptions{
			Name: "a", Cluster: sandbox.ClusterOptions{Nodes: []sandbox.Node{}, NoScheduler: true, NoControllerManager: true},
		})
		require.NoError(b, err)
		member.Kubelet.Pause()
		require.NoError(b, member.CreateNamespace(b.Context(), "others"))
		nodeName := func(i int) string { return fmt.Sprint("node-", i%nodes) }
		inParallel(b, nodes, func(i int) error {
			return member.AddNodes(b.Context(), sandbox.Node{Name: nodeName(i), GPUs: 8, Pods: 110, Labels: map[string]string{
				corev1.LabelTopologyZone: fmt.Sprint("zone-", i%3), corev1.LabelInstanceTypeStable: fmt.Sprint("type-", i%5),
			}})
		})
		inParallel(b, pods, func(i int) error { return member.Client.Create(b.Context(), foreignPod(i, nodeName(i))) })

		clusters := follow(b, fleet.Hub, &federation.MemberClusterList{}, "")
		require.NoError(b, member.Join(b.Context()))
		until(clusters, 1, func(c *federation.MemberCluster) bool {
			return c.Status.Capacity != nil && int(c.Status.Capacity.Nodes) == nodes
		})
		started := cpuSeconds(b, member.Agent)
		report(b, started, "start-agent-cpu-s")
		// A tenth more Pods arrive, so that memory is also measured under change.
		inParallel(b, pods/10, func(i int) error { return member.Client.Create(b.Context(), foreignPod(pods+i, nodeName(i))) })
		time.Sleep(lateWrites)
		report(b, cpuSeconds(b, member.Agent)-started, "churn-agent-cpu-s")
		peak := peakMiB(b, member.Agent)
		report(b, peak, "agent-MiB")
		assert.Less(b, peak, 200.0)
	})
}

// foreignPod has the bulk of a usual one: labels, annotations, an environment and varied requests.
func foreignPod(i int, node string) *corev1.Pod {
	container := corev1.Container{Name: "app", Image: "registry.example.com/team/app:v1", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(int64(100+i%37*100), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(int64(1+i%23)<<28, resource.BinarySI),
	}}}
	notes := map[string]string{}
	container.Env = usualEnvironment(i)
	for n := range 6 {
		notes[fmt.Sprint("example.com/note-", n)] = fmt.Sprint("value-", i%100)
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "others", Name: fmt.Sprint("app-", i), Labels: notes, Annotations: notes},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{container}},
	}
}

// usualEnvironment is some 1.4 KiB, and differs with i.
func usualEnvironment(i int) (env []corev1.EnvVar) {
	for n := range 20 {
		env = append(env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", n), Value: fmt.Sprint("a value of a usual length for Pod ", i)})
	}
	return env
}
