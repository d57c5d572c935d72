package rollout

import (
	"cmp"
	"slices"
	"time"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

// worstFirst lists the Instances in the order in which they are taken down.
func (s Snapshot) worstFirst(now time.Time) []*Instance {
	out := make([]*Instance, len(s.Instances))
	for i := range s.Instances {
		out[i] = &s.Instances[i]
	}
	slices.SortFunc(out, func(a, b *Instance) int {
		return cmp.Or(
			cmp.Compare(s.worth(a, now), s.worth(b, now)),
			cmp.Compare(a.Cost, b.Cost),
			b.Created.Compare(a.Created),
			cmp.Compare(a.Name, b.Name),
		)
	})
	return out
}

// worth ranks an Instance that a hook already prepares low, so that a choice
// does not change while the hook works.
func (s Snapshot) worth(in *Instance, now time.Time) int {
	switch {
	case in.Named || in.Labelled:
		return 0
	case in.State == workloads.LifecyclePreparingDelete:
		return 1
	case in.State == workloads.LifecyclePreparingUpdate:
		return 2
	case s.Available(in, now):
		return 6
	case in.Ready:
		return 5
	case in.Unscheduled:
		return 3
	default:
		return 4
	}
}
