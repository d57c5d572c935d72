package sets

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	"github.com/fedset/fedset/hub/roster"
	"github.com/fedset/fedset/internal/names"
	"github.com/fedset/fedset/placement"
	"github.com/fedset/fedset/placement/fleet"
)

// promises is the room assigned in one member beyond what one of its reports counts.
// It follows from stored objects alone, so it is the same after a restart.
type promises struct {
	report *roster.Report
	list   []placement.Promise
}

// pending is one Assignment's promise, kept because it takes decoding a template.
type pending struct {
	orderID string
	counted int32
	promise placement.Promise
}

func (r *reconciler) roomIn(m roster.Member) func(*placement.Gang) placement.Room {
	return func(gang *placement.Gang) placement.Room {
		if m.Report == nil || m.Report.Capacity == nil {
			return placement.NewNodes(nil).Room(gang, nil)
		}
		return m.Report.Nodes.Room(gang, r.ledger.promised(m.Cluster.Name, m.Report))
	}
}

// helpfulClusters returns those in which more room could change the decision.
func helpfulClusters(decision *fleet.Decision, members []roster.Member) sets.Set[string] {
	helpful := sets.New[string]()
	if !decision.WantsRoom {
		return helpful
	}
	for _, m := range members {
		if share, placed := decision.Share(m.Cluster.Name); !placed || share.Eligible {
			helpful.Insert(m.Cluster.Name)
		}
	}
	return helpful
}

func (l *ledger) promised(cluster string, report *roster.Report) []placement.Promise {
	l.mu.Lock()
	defer l.mu.Unlock()
	if known := l.promises[cluster]; known.report == report || len(l.byCluster[cluster]) == 0 {
		return known.list
	}
	var promising []types.NamespacedName
	for set, e := range l.byCluster[cluster] {
		order, counted := e.order(), report.Capacity.Counted[names.Assignment(set)]
		if e.pending.orderID != order.Grant.ID || e.pending.counted != counted {
			e.pending = pending{orderID: order.Grant.ID, counted: counted, promise: fleet.Pending(order, counted)}
		}
		if e.pending.promise.Replicas > 0 {
			promising = append(promising, set)
		}
	}
	slices.SortFunc(promising, func(a, b types.NamespacedName) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	list := make([]placement.Promise, len(promising))
	for i, set := range promising {
		list[i] = l.byCluster[cluster][set].pending.promise
	}
	l.promises[cluster] = promises{report: report, list: list}
	return list
}

// order is the entry's order that claims the most room, as one that is being written may or may not land.
func (e *entry) order() *federation.AssignmentSpec {
	if a := e.latest(); a != nil && (e.ordered == nil || claimed(&a.Spec) > claimed(e.ordered)) {
		return &a.Spec
	}
	return e.ordered
}

func (e *entry) orderID() string {
	if order := e.order(); order != nil {
		return order.Grant.ID
	}
	return ""
}

func claimed(order *federation.AssignmentSpec) (replicas int32) {
	if order.Remove != "" {
		return 0
	}
	for _, r := range order.Grant.Revisions {
		replicas += r.Replicas
	}
	return replicas
}
