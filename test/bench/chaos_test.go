//go:build bench

package bench_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/test/sandbox"
	"github.com/fedset/fedset/test/story"
)

var seed = flag.Uint64("seed", 1, "seeds the edits and faults of BenchmarkChaos")

// victim is a set that gets one kind of edit, so that the safety rules give it fixed bounds.
type victim struct {
	name, policy       string
	replicas           int32
	unavailable, surge int32
	// edit returns a patch for the set or its policy.
	edit func(*story.Story, *rand.Rand) (client.Object, string)
	// fewest is the least that may be available, and most the most that may run, or 0 where the rules give no fixed number.
	fewest, most int
}

const (
	noFailover   = `{failover: {mode: Manual}}`
	containerOf  = "/spec/instanceTemplate/components/0/template/spec/containers/0"
	replaceValue = `[{"op":"add","path":%q,"value":%s}]`
)

func editTemplate(name string) func(*story.Story, *rand.Rand) (client.Object, string) {
	return func(s *story.Story, r *rand.Rand) (client.Object, string) {
		if r.IntN(3) == 0 {
			return s.Ref(name), fmt.Sprintf(replaceValue, containerOf+"/args", fmt.Sprintf(`["%d"]`, r.IntN(3)))
		}
		return s.Ref(name), fmt.Sprintf(replaceValue, containerOf+"/image", fmt.Sprintf(`"server:v%d"`, r.IntN(4)))
	}
}

var victims = []victim{
	{name: "idle", policy: noFailover, replicas: 6, unavailable: 1, fewest: 6, most: 6},
	{name: "rolling", policy: noFailover, replicas: 6, unavailable: 1, fewest: 5, most: 6, edit: editTemplate("rolling")},
	{name: "surging", policy: noFailover, replicas: 6, surge: 1, fewest: 6, most: 7, edit: editTemplate("surging")},
	{name: "failing-over", policy: `{failover: {afterSeconds: 12, failbackSeconds: 5}}`, replicas: 6, unavailable: 1, fewest: 6},
	{name: "scaling", policy: noFailover, replicas: 6, unavailable: 1, fewest: 4, edit: func(s *story.Story, r *rand.Rand) (client.Object, string) {
		return s.Ref("scaling"), fmt.Sprintf(replaceValue, "/spec/replicas", strconv.Itoa(4+r.IntN(6)))
	}},
	{name: "moving", policy: noFailover, replicas: 8, unavailable: 1, fewest: 8, most: 10, edit: func(s *story.Story, r *rand.Rand) (client.Object, string) {
		weights := fmt.Sprintf(`[{"names":["a"],"weight":%d},{"names":["b"],"weight":%d},{"names":["c"],"weight":%d}]`, 1+r.IntN(6), 1+r.IntN(6), 1+r.IntN(6))
		return &federation.PlacementPolicy{ObjectMeta: s.Ref("moving").ObjectMeta}, fmt.Sprintf(replaceValue, "/spec/clusters", weights)
	}},
}

// BenchmarkChaos edits sets at random for ten minutes while processes die and links are cut, and judges by the Pods.
func BenchmarkChaos(b *testing.B) {
	atTwoSizes(b, func(b *testing.B, tenths int) {
		// With these, a watch on Pods can resume after any outage, and so misses nothing.
		hub := sandbox.ClusterOptions{APIServerArgs: []string{"--etcd-compaction-interval=0", "--watch-cache-sizes=pods#0"}}
		member := hub
		member.StartDelay = time.Second
		fleet := story.OwnFleet(b, sandbox.FleetOptions{Options: sandbox.Options{Metrics: true}, Hub: hub, Members: []sandbox.MemberOptions{
			{Name: "a", Cluster: member}, {Name: "b", Cluster: member}, {Name: "c", Cluster: member},
		}})
		s := story.New(b, fleet)
		for _, v := range victims {
			s.Policy(v.name, v.policy)
			set := s.Set(v.name, v.replicas)
			set.Spec.InstanceTemplate.Components[0].Size = new(int32(2))
			set.Spec.UpdateStrategy = workloads.UpdateStrategy{
				Type: workloads.UpdateInPlaceIfPossible, MaxUnavailable: new(intstr.FromInt32(v.unavailable)), MaxSurge: new(intstr.FromInt32(v.surge)),
			}
			s.Create(set)
		}
		// A process starts some goroutines with its first event, so each has one before it is measured.
		s.Ready("rolling")
		s.SetImage("rolling", "server:v0")
		recordings := map[string]*story.Recording{}
		for _, v := range victims {
			converges(s, v.name)
			recordings[v.name] = s.Record(v.name)
		}
		watched := map[string]*sandbox.Process{"hub": fleet.HubProcess, "agent": fleet.Member("c").Agent}
		before := map[string]footprint{}
		for name, p := range watched {
			before[name] = footprintOf(b, p)
		}

		length := time.Duration(tenths) * time.Minute
		end := time.Now().Add(length)
		var meanwhile sync.WaitGroup
		var edits, cuts int
		meanwhile.Go(func() { edits = editAtRandom(s, end) })
		meanwhile.Go(func() { cuts = cutAtRandom(fleet, end) })
		kills := killAtRandom(b, fleet, end, length)
		meanwhile.Wait()
		report(b, edits, "edits")
		report(b, cuts, "cuts")
		report(b, kills, "kills")

		for _, v := range victims {
			converges(s, v.name)
			seen := recordings[v.name].Extremes()
			b.Logf("%s: %+v", v.name, seen)
			assert.GreaterOrEqual(b, seen.FewestAvailable, v.fewest, v.name)
			assert.True(b, v.most == 0 || seen.MostRunning <= v.most, "%s ran %d at once", v.name, seen.MostRunning)
			assert.True(b, v.name != "idle" || seen.Created+seen.Deleted == 0, "idle was touched")
			assert.True(b, v.name != "failing-over" || tenths < 10 || seen.Created > 0, "nothing failed over")
		}
		for name, p := range watched {
			before[name].isLevel(b, name, p)
		}
	})
}

// converges waits until the members run what the hub's set says, no more and no less.
func converges(s *story.Story, name string) {
	set := s.Ready(name)
	want := story.Split{}
	var total int32
	for _, c := range set.Status.Clusters {
		if total += c.DesiredReplicas; c.DesiredReplicas > 0 {
			want[c.Name] = int(c.DesiredReplicas)
		}
	}
	require.Equal(s.T, *set.Spec.Replicas, total)
	s.Runs(name, want)
	container := set.Spec.InstanceTemplate.Components[0].Template.Spec.Containers[0]
	for _, pods := range s.Pods(s.T, name) {
		for i := range pods {
			assert.Equal(s.T, container.Image, pods[i].Spec.Containers[0].Image)
			assert.Equal(s.T, container.Args, pods[i].Spec.Containers[0].Args)
		}
	}
}

// editAtRandom returns how many edits the hub took. It takes none while its API server is down.
func editAtRandom(s *story.Story, end time.Time) (taken int) {
	for r := rand.New(rand.NewPCG(*seed, 1)); time.Now().Before(end); sleepUpTo(r, 4*time.Second) {
		if v := victims[r.IntN(len(victims))]; v.edit != nil {
			object, patch := v.edit(s, r)
			if s.Fleet.Hub.Client.Patch(s.T.Context(), object, client.RawPatch(types.JSONPatchType, []byte(patch))) == nil {
				taken++
			}
		}
	}
	return taken
}

func sleepUpTo(r *rand.Rand, most time.Duration) { time.Sleep(time.Duration(r.Int64N(int64(most)))) }

func cutAtRandom(fleet *sandbox.Fleet, end time.Time) (cuts int) {
	for r := rand.New(rand.NewPCG(*seed, 3)); time.Now().Before(end); cuts++ {
		link := fleet.Members()[r.IntN(3)].Link
		link.Cut()
		sleepUpTo(r, 25*time.Second)
		link.Heal()
		sleepUpTo(r, 30*time.Second)
	}
	return cuts
}

// killAtRandom kills one process after another, and starts each again. So that a leak has
// time to show, it spares the agent of c, and in the second half the hub's controller.
func killAtRandom(b *testing.B, fleet *sandbox.Fleet, end time.Time, length time.Duration) (kills int) {
	for r := rand.New(rand.NewPCG(*seed, 2)); time.Now().Before(end); kills++ {
		kill := func(p *sandbox.Process) {
			require.NoError(b, p.Kill())
			sleepUpTo(r, 15*time.Second)
			require.NoError(b, p.Start())
		}
		killAPIServer := func(c *sandbox.Cluster) {
			require.NoError(b, c.StopAPIServer())
			sleepUpTo(r, 15*time.Second)
			require.NoError(b, c.StartAPIServer(b.Context()))
		}
		switch fault := r.IntN(4); {
		case fault == 0:
			killAPIServer(fleet.Hub)
		case fault == 1:
			killAPIServer(fleet.Members()[r.IntN(3)].Cluster)
		case fault == 2 && time.Until(end) > length/2:
			kill(fleet.HubProcess)
		default:
			kill(fleet.Members()[r.IntN(2)].Agent)
		}
		sleepUpTo(r, 25*time.Second)
	}
	return kills
}

type footprint struct{ goroutines, heapMiB float64 }

func footprintOf(t require.TestingT, p *sandbox.Process) footprint {
	return footprint{goroutines: metric(t, p, "go_goroutines", ""), heapMiB: metric(t, p, "go_gc_heap_live_bytes", "") / mebibyte}
}

// isLevel allows for a request under way, and for the revisions that the edits have left.
func (before footprint) isLevel(b *testing.B, name string, p *sandbox.Process) {
	var after footprint
	assert.EventuallyWithT(b, func(c *assert.CollectT) {
		after = footprintOf(c, p)
		assert.LessOrEqual(c, after.goroutines, before.goroutines+5, "goroutines of the %s", name)
		assert.LessOrEqual(c, after.heapMiB, before.heapMiB+4, "heap of the %s", name)
	}, story.Patience, time.Second)
	report(b, before.goroutines, name+"-goroutines-before")
	report(b, after.goroutines, name+"-goroutines-after")
	report(b, before.heapMiB, name+"-heap-MiB-before")
	report(b, after.heapMiB, name+"-heap-MiB-after")
}
