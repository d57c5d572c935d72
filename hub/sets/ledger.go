package sets

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	"github.com/fedset/fedset/internal/names"
)

// trustWritesFor is how long a write may stay ahead of the watch before the API server is asked again.
const trustWritesFor = 30 * time.Second

// ledger holds every Assignment as the hub last knew it, its own writes included.
// A decision made from an older order would spend the same budget twice.
type ledger struct {
	mu        sync.Mutex
	bySet     map[types.NamespacedName]map[string]*entry
	byCluster map[string]map[types.NamespacedName]*entry
	// promises remembers, by member, what room.go worked out from the entries.
	promises map[string]promises
}

type entry struct {
	// watched is from the informer. written is newer, from a write or a direct read.
	watched, written *federation.Assignment
	writtenAt        time.Time
	// ordered is an order that is being written, or whose write failed and may have landed.
	ordered *federation.AssignmentSpec
	pending pending
}

func (e *entry) latest() *federation.Assignment {
	if e.written != nil {
		return e.written
	}
	return e.watched
}

func newLedger() *ledger {
	return &ledger{
		bySet: map[types.NamespacedName]map[string]*entry{}, byCluster: map[string]map[types.NamespacedName]*entry{},
		promises: map[string]promises{},
	}
}

// locate reads an Assignment's set and member from its name and namespace.
func locate(a client.Object) (set types.NamespacedName, cluster string, ok bool) {
	set, named := names.Set(a.GetName())
	cluster, placed := names.Cluster(a.GetNamespace())
	return set, cluster, named && placed
}

func assignmentKey(set types.NamespacedName, cluster string) client.ObjectKey {
	return client.ObjectKey{Namespace: names.ClusterNamespace(cluster), Name: names.Assignment(set)}
}

// older is false when it cannot tell.
func older(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order < 0
}

func (l *ledger) edit(set types.NamespacedName, cluster string, change func(*entry)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.bySet[set][cluster]
	if e == nil {
		e = &entry{}
		insert(l.bySet, set, cluster, e)
		insert(l.byCluster, cluster, set, e)
	}
	before := e.orderID()
	if change(e); e.orderID() != before {
		delete(l.promises, cluster)
	}
	if e.latest() == nil && e.ordered == nil {
		remove(l.bySet, set, cluster)
		remove(l.byCluster, cluster, set)
	}
}

func insert[A, B comparable](index map[A]map[B]*entry, a A, b B, e *entry) {
	if index[a] == nil {
		index[a] = map[B]*entry{}
	}
	index[a][b] = e
}

func remove[A, B comparable](index map[A]map[B]*entry, a A, b B) {
	if delete(index[a], b); len(index[a]) == 0 {
		delete(index, a)
	}
}

// watch records what the informer saw, and returns the set that it concerns.
func (l *ledger) watch(a *federation.Assignment, deleted bool) (types.NamespacedName, bool) {
	set, cluster, ok := locate(a)
	if !ok {
		return set, false
	}
	l.edit(set, cluster, func(e *entry) {
		if e.watched = a; deleted {
			e.watched = nil
		}
		if w := e.written; w != nil && (!older(a.ResourceVersion, w.ResourceVersion) || deleted && a.UID == w.UID) {
			e.written = nil
		}
	})
	return set, true
}

// intend records an order before it is written.
func (l *ledger) intend(set types.NamespacedName, cluster string, spec *federation.AssignmentSpec) {
	l.edit(set, cluster, func(e *entry) { e.ordered = spec })
}

// confirm records what the API server holds, or nil for nothing.
func (l *ledger) confirm(set types.NamespacedName, cluster string, a *federation.Assignment) {
	l.edit(set, cluster, func(e *entry) {
		e.ordered, e.written, e.writtenAt = nil, a, time.Now()
		switch {
		case a == nil:
			e.watched = nil
		case e.watched != nil && !older(e.watched.ResourceVersion, a.ResourceVersion):
			e.written = nil
		}
	})
}

// doubtful lists the members whose Assignment for the set must be read again before a decision.
func (l *ledger) doubtful(set types.NamespacedName) (clusters []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for cluster, e := range l.bySet[set] {
		if e.ordered != nil || e.written != nil && time.Since(e.writtenAt) > trustWritesFor {
			clusters = append(clusters, cluster)
		}
	}
	return clusters
}

// of returns the set's Assignments by member. They must not be changed.
func (l *ledger) of(set types.NamespacedName) map[string]*federation.Assignment {
	l.mu.Lock()
	defer l.mu.Unlock()
	assignments := make(map[string]*federation.Assignment, len(l.bySet[set]))
	for cluster, e := range l.bySet[set] {
		if a := e.latest(); a != nil {
			assignments[cluster] = a
		}
	}
	return assignments
}

// setsIn returns the sets that have an Assignment in the member.
func (l *ledger) setsIn(cluster string) []types.NamespacedName {
	l.mu.Lock()
	defer l.mu.Unlock()
	sets := make([]types.NamespacedName, 0, len(l.byCluster[cluster]))
	for set := range l.byCluster[cluster] {
		sets = append(sets, set)
	}
	return sets
}
