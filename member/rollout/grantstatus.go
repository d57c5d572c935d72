package rollout

import (
	"cmp"
	"slices"
	"time"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

// maxRevisions is the schema's limit on GrantStatus.Revisions.
const maxRevisions = 256

// GrantStatus answers a grant. The snapshot must include every action taken
// under it and under earlier ones. Revisions with no Instance are left out.
func GrantStatus(grant *workloads.Grant, s Snapshot, now time.Time) workloads.GrantStatus {
	status := workloads.GrantStatus{Sequence: grant.Sequence, TerminatingReplicas: s.terminating(now)}
	stuckAfter := time.Duration(grant.StuckAfterSeconds) * time.Second
	index := map[string]int{}
	for i := range s.Instances {
		in := &s.Instances[i]
		if _, ok := index[in.Revision]; !ok {
			index[in.Revision] = len(status.Revisions)
			status.Revisions = append(status.Revisions, workloads.RevisionStatus{Name: in.Revision})
		}
		r := &status.Revisions[index[in.Revision]]
		r.Replicas++
		if in.Ready {
			r.Ready++
		}
		if s.Available(in, now) {
			r.Available++
		}
		if in.Named {
			r.Named++
		}
		if stuckAfter > 0 && !in.StuckSince.IsZero() && !now.Before(in.StuckSince.Add(stuckAfter)) {
			status.StuckReplicas++
		}
	}
	position := map[string]int{}
	for i, r := range grant.Revisions {
		position[r.Name] = i - len(grant.Revisions) // Negative, so that other revisions sort last.
	}
	slices.SortFunc(status.Revisions, func(a, b workloads.RevisionStatus) int {
		return cmp.Or(cmp.Compare(position[a.Name], position[b.Name]), cmp.Compare(a.Name, b.Name))
	})
	status.Revisions = status.Revisions[:min(len(status.Revisions), maxRevisions)]
	return status
}
