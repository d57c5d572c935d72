package rollout_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/setspec"
	"github.com/fedset/fedset/member/rollout"
)

var update = flag.Bool("update", false, "rewrite the traces in testdata")

// describe lists what truly runs as NAME:REVISION, with the reason if it is not available.
func (w *world) describe() string {
	var words []string
	for _, name := range w.truth.names() {
		o := w.truth[name]
		word := name + ":" + o.Revision
		if o.State != workloads.LifecycleNormal {
			word += "(" + string(o.State) + ")"
		} else if !w.available(o) {
			word += "(unready)"
		}
		words = append(words, word)
	}
	available, total := w.count()
	if n := total - len(w.truth); n > 0 {
		words = append(words, fmt.Sprintf("+%d terminating", n))
	}
	return fmt.Sprintf("%d/%d available  %s", available, total, strings.Join(words, " "))
}

type event struct {
	note string
	do   func(*world)
}

// story starts from three available Instances of v1.
type story struct {
	about  string
	budget setspec.Budget
	method rollout.Method
	// markers is the size of both hooks, and lag the passes by which the cache is behind.
	markers, lag int
	// events are by the pass that they precede.
	events map[int]event
}

func template(revision string) event {
	return event{"the template becomes " + revision, func(w *world) { w.spec.Update = revision }}
}

func (s story) trace(t *testing.T) string {
	t.Helper()
	w := newWorld()
	w.spec = rollout.Spec{Budget: s.budget, Current: "v1", Update: "v1"}
	w.spec.Replicas, w.spec.MaxStarting = 3, 3
	w.policy, w.updateMarkers, w.deleteMarkers, w.broken = always(s.method), s.markers, s.markers, "broken"
	for range w.spec.Replicas {
		o := w.create("v1")
		o.Ready, o.PodsUpdated, o.Unscheduled, w.pods[o.Name] = true, true, false, true
		w.put(o)
	}
	w.restart()
	lines := []string{
		"# " + s.about,
		fmt.Sprintf("# replicas 3, maxUnavailable %d, maxSurge %d, partition %d", s.budget.MaxUnavailable, s.budget.MaxSurge, s.budget.Partition),
		"# Each pass shows what truly runs, then what the planner asks for.", "",
	}
	for pass, left := 1, len(s.events); ; pass++ {
		require.Less(t, pass, 50, "no convergence")
		if e, ok := s.events[pass]; ok {
			e.do(w)
			lines, left = append(lines, "--- "+e.note), left-1
		}
		lines = append(lines, fmt.Sprintf("%2d  %s", pass, w.describe()))
		plan, err := w.reconcile(s.lag)
		require.NoError(t, err)
		if left == 0 && w.settled() && len(plan.Actions) == 0 {
			return strings.Join(lines, "\n") + "\n    settled\n"
		}
		lines = append(lines, "    -> "+cmp.Or(text(plan), "wait"))
		for _, name := range w.conflicts {
			lines = append(lines, "       refused: "+name+" has changed since the cache saw it")
		}
		w.live(func() bool { return true })
	}
}

func TestTraces(t *testing.T) {
	for name, s := range map[string]story{
		"surge": {
			about: "A surge replaces every Instance, and three are always available.", budget: setspec.Budget{MaxSurge: 1},
			events: map[int]event{1: template("v2")},
		},
		"repair": {
			about: "A broken template stops at the budget, and a new one takes over.", budget: setspec.Budget{MaxUnavailable: 1},
			events: map[int]event{1: template("broken"), 5: template("v3")},
		},
		"hooks": {
			about:  "Updates in place wait for a hook, and stop at the partition. A named Instance is then replaced.",
			budget: setspec.Budget{MaxUnavailable: 1, Partition: 1}, method: rollout.InPlace, markers: 1,
			events: map[int]event{1: template("v2"), 10: {"instanceToDelete names i3", func(w *world) { w.named["i3"] = true }}},
		},
		"stale": {
			about:  "The cache is two passes behind. Nothing is created twice, and a restart loses nothing.",
			budget: setspec.Budget{MaxUnavailable: 1}, lag: 2,
			events: map[int]event{1: template("v2"), 3: {"the controller restarts", (*world).restart}, 4: {"a Pod of i3 fails", func(w *world) { w.fail("i3") }}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			path, got := filepath.Join("testdata", name+".txt"), s.trace(t)
			if *update {
				require.NoError(t, os.WriteFile(path, []byte(got), 0o600))
			}
			want, err := os.ReadFile(path)
			require.NoError(t, err)
			require.Equal(t, string(want), got, "if the change is meant, run go test ./member/rollout -update")
		})
	}
}
