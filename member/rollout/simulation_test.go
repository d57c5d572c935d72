package rollout_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/setspec"
	"github.com/fedset/fedset/member/rollout"
)

// world is one cluster with random edits, failures, hooks and lost writes.
type world struct {
	*rand.Rand
	rollout.Snapshot
	spec   rollout.Spec
	grant  *workloads.Grant
	policy rollout.Policy
	hooks  int
	born   int
	// tamper changes the goal that the planner sees, but not the one that is checked.
	tamper func(*rollout.Goal)
}

func (w *world) edit() {
	n := func(limit int32) int32 { return w.Int32N(limit) }
	w.policy = always(rollout.Method(n(2)))
	w.grant = nil
	if n(2) == 0 {
		w.grant = grant(n(5), n(5), 0)
		w.grant.MinAvailable, w.grant.HoldNamed = n(max(w.grant.Revisions[0].Replicas+w.grant.Revisions[1].Replicas, 1)), n(2) == 0
	}
	b := setspec.Budget{Replicas: n(9), MaxUnavailable: n(3), MaxSurge: n(3), MaxStarting: 1 + n(9)}
	b.Partition = n(b.Replicas+1) * n(2)
	if b.MaxSurge == 0 {
		b.MaxUnavailable++
	}
	w.spec = rollout.Spec{Budget: b, Paused: n(5) == 0, Current: "v1", Update: fmt.Sprint("v", 1+n(3))}
}

func (w *world) goal() rollout.Goal {
	if w.grant != nil {
		return rollout.GoalFromGrant(w.grant)
	}
	return rollout.GoalFromSpec(w.spec, w.Snapshot, now)
}

// step applies a plan, or in rough times a part of it, and checks the bounds after each action.
func (w *world) step(rough bool) (actions int, err error) {
	goal := w.goal()
	planned := goal
	w.tamper(&planned)
	have, available := map[string]int32{}, int32(0)
	for i := range w.Instances {
		have[w.Instances[i].Revision]++
		if in := &w.Instances[i]; w.Available(in, now) {
			available++
		}
	}
	for _, t := range goal.Targets {
		have[t.Revision] -= t.Replicas
	}
	plan := rollout.Next(planned, w.Snapshot, w.policy, now)
	var namedGone int32
	for _, a := range plan.Actions {
		if rough && w.IntN(5) == 0 {
			continue
		}
		if a.Verb == rollout.Create {
			w.born++
			w.Instances = append(w.Instances, rollout.Instance{
				Name: fmt.Sprint(w.born), Revision: a.Revision, PodsUpdated: true,
				UpdateMarkers: rollout.Markers{Present: w.hooks}, DeleteMarkers: rollout.Markers{Present: w.hooks},
			})
			if total := len(w.Instances) + len(w.Terminating); total > int(goal.Ceiling) {
				return 0, fmt.Errorf("%d run, above the ceiling of %d", total, goal.Ceiling)
			}
			continue
		}
		i := slices.IndexFunc(w.Instances, func(in rollout.Instance) bool { return in.Name == a.Name })
		in := &w.Instances[i]
		if named := in.Labelled || in.Named && !goal.HoldNamed; w.Available(in, now) && named {
			namedGone++
		} else if w.Available(in, now) {
			if available--; available-namedGone < goal.Floor {
				return 0, fmt.Errorf("%d stay available, below the floor of %d", available-namedGone, goal.Floor)
			}
			if have[in.Revision]--; w.grant != nil && have[in.Revision] < 0 {
				return 0, fmt.Errorf("%s has no excess", in.Revision)
			}
		}
		in.State = a.State
		switch a.Verb {
		case rollout.Delete:
			w.Instances, w.Terminating = slices.Delete(w.Instances, i, i+1), append(w.Terminating, rollout.Terminating{})
		case rollout.Update:
			in.Revision, in.Ready, in.PodsUpdated = a.Revision, false, false
		default:
		}
	}
	return len(plan.Actions), nil
}

// live lets Pods and hook controllers act.
func (w *world) live(rough bool) {
	acts := func() bool { return !rough || w.IntN(2) == 0 }
	if acts() {
		w.Terminating = nil
	}
	for i := range w.Instances {
		in := &w.Instances[i]
		if acts() {
			in.Ready, in.PodsUpdated = true, true
			switch in.State {
			case workloads.LifecyclePreparingUpdate:
				in.UpdateMarkers = rollout.Markers{Missing: w.hooks}
			case workloads.LifecycleUpdated:
				in.UpdateMarkers = rollout.Markers{Present: w.hooks}
			case workloads.LifecyclePreparingDelete:
				in.DeleteMarkers = rollout.Markers{Missing: w.hooks}
			default:
			}
		}
		if rough {
			in.Ready = in.Ready && w.IntN(20) > 0
			in.Named = in.Named || w.IntN(60) == 0
		}
	}
}

func simulate(seed uint64, tamper func(*rollout.Goal)) error {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), hooks: int(seed % 2), tamper: tamper}
	for i := range 40 {
		if i == 0 || w.IntN(8) == 0 {
			w.edit()
		}
		if _, err := w.step(true); err != nil {
			return err
		}
		w.live(true)
	}
	for range 200 {
		w.live(false)
		actions, err := w.step(false)
		if err != nil || actions == 0 && w.goal().Reached(w.Snapshot, now) {
			return err
		}
	}
	return fmt.Errorf("no convergence on %+v: %+v", w.goal(), w.Instances)
}

func TestBoundsHoldAndRolloutsConverge(t *testing.T) {
	for seed := range uint64(3000) {
		require.NoError(t, simulate(seed, func(*rollout.Goal) {}), "seed %d", seed)
	}
}

func TestSimulationCatchesABrokenBound(t *testing.T) {
	for bound, tamper := range map[string]func(*rollout.Goal){
		"below the floor":   func(g *rollout.Goal) { g.Floor-- },
		"above the ceiling": func(g *rollout.Goal) { g.Ceiling++ },
	} {
		var err error
		for seed := uint64(0); seed < 100 && err == nil; seed++ {
			err = simulate(seed, tamper)
		}
		require.ErrorContains(t, err, bound)
	}
}
