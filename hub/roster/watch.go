package roster

import (
	"context"
	"errors"
	"maps"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	"github.com/fedset/fedset/internal/names"
	"github.com/fedset/fedset/placement"
)

// watch fills the roster. Leases come last, so that a heartbeat finds its member's record.
func (r *Roster) watch(ctx context.Context) error {
	if err := follow(ctx, r, &federation.MemberCluster{}, r.onCluster); err != nil {
		return err
	}
	if err := follow(ctx, r, &federation.MemberReport{}, r.onReport); err != nil {
		return err
	}
	return follow(ctx, r, &coordinationv1.Lease{}, r.onLease)
}

// follow passes each change of a kind to on, with nil for an object that was or is absent,
// and returns when on has seen all that exist.
func follow[T client.Object](ctx context.Context, r *Roster, kind T, on func(old, current T) []Change) error {
	informer, err := r.cache.GetInformer(ctx, kind)
	if err != nil {
		return err
	}
	handle := func(before, after any) {
		if tombstone, ok := before.(toolscache.DeletedFinalStateUnknown); ok {
			before = tombstone.Obj
		}
		old, _ := before.(T)
		current, _ := after.(T)
		r.update(func() []Change { return on(old, current) })
	}
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { handle(nil, object) },
		UpdateFunc: handle,
		DeleteFunc: func(object any) { handle(object, nil) },
	})
	if err != nil {
		return err
	}
	if !toolscache.WaitForCacheSync(ctx.Done(), registration.HasSynced) {
		return errors.New("stopped before the cache was filled")
	}
	return nil
}

func (r *Roster) onCluster(old, cluster *federation.MemberCluster) []Change {
	r.noteOwner(old, cluster)
	if cluster == nil {
		delete(r.clusters, old.Name)
		delete(r.early, old.Name)
		r.clock.Forget(old.Name)
		return []Change{{Cluster: old.Name, Kind: Changed}}
	}
	r.clusters[cluster.Name] = cluster
	r.clock.Resume(cluster.Name, recordedHealth(cluster), time.Now())
	if cluster.Spec.Drain {
		r.clock.WriteOff(cluster.Name, time.Now())
	}
	silenced := r.vet(cluster.Name)
	if old != nil && old.Generation == cluster.Generation && maps.Equal(old.Labels, cluster.Labels) {
		return silenced
	}
	return []Change{{Cluster: cluster.Name, Kind: Changed}}
}

func (r *Roster) onReport(old, report *federation.MemberReport) []Change {
	if report == nil {
		if own(old) {
			delete(r.reports, old.Name)
		}
		return nil
	}
	if !own(report) || report.Status.Identity == "" {
		return nil
	}
	name, before := report.Name, r.reports[report.Name]
	after := &Report{MemberReportStatus: &report.Status, Holdings: map[types.NamespacedName]*federation.Holding{}}
	after.Nodes = placement.NewNodes(report.Status.Capacity)
	for i := range report.Status.Unassigned {
		u := &report.Status.Unassigned[i]
		after.Holdings[types.NamespacedName{Namespace: u.Namespace, Name: u.Name}] = &u.Holding
	}
	r.reports[name] = after

	if before == nil {
		before = &Report{}
	}
	change := Change{Cluster: name, Kind: Reported}
	for set, holding := range after.Holdings {
		if !equality.Semantic.DeepEqual(holding, before.Holdings[set]) {
			change.Sets = append(change.Sets, set)
		}
	}
	for set := range before.Holdings {
		if after.Holdings[set] == nil {
			change.Sets = append(change.Sets, set)
		}
	}
	if r.early[name] {
		delete(r.early, name)
		return append(r.beat(name), change)
	}
	return append(r.vet(name), change)
}

// onLease counts only a change that this process saw. The time in the Lease is the member's, and means nothing here.
func (r *Roster) onLease(old, lease *coordinationv1.Lease) []Change {
	if old == nil || lease == nil || !own(lease) || lease.Spec.RenewTime == nil || lease.Spec.RenewTime.Equal(old.Spec.RenewTime) {
		return nil
	}
	switch {
	case r.clusters[lease.Name] == nil:
		return nil
	case r.reports[lease.Name] == nil && !r.clock.Health(lease.Name).Joined:
		// Placing without the report would miss both the member's room and what it runs already.
		r.early[lease.Name] = true
		return nil
	}
	return r.beat(lease.Name)
}

func (r *Roster) beat(name string) []Change {
	if r.refusal(name) != "" || !r.clock.Beat(name, time.Now()) {
		return nil
	}
	return []Change{{Cluster: name, Kind: Changed}}
}

// own is true for the one object of its kind that speaks for a member.
func own(object client.Object) bool {
	return object.GetNamespace() == names.ClusterNamespace(object.GetName())
}
