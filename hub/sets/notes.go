package sets

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// notes is what the reconciler keeps in memory about sets. Losing it costs only a pass.
type notes struct {
	mu     sync.Mutex
	writes map[types.NamespacedName]write
	// held is when each set's status first had news that is not written yet.
	held map[types.NamespacedName]time.Time
	// waiting holds the sets that more room could help, and where.
	waiting map[types.NamespacedName]sets.Set[string]
	// failing holds the sets whose last orders were not all written.
	failing map[types.NamespacedName]bool
	// orphans holds the members that still run each set that is gone.
	orphans map[types.NamespacedName]sets.Set[string]
}

type write struct {
	version string
	at      time.Time
}

func newNotes() *notes {
	return &notes{
		writes: map[types.NamespacedName]write{}, held: map[types.NamespacedName]time.Time{}, waiting: map[types.NamespacedName]sets.Set[string]{},
		failing: map[types.NamespacedName]bool{}, orphans: map[types.NamespacedName]sets.Set[string]{},
	}
}

func (n *notes) wrote(set client.Object) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.writes[client.ObjectKeyFromObject(set)] = write{version: set.GetResourceVersion(), at: time.Now()}
}

func (n *notes) lastWrite(set client.Object) time.Time {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.writes[client.ObjectKeyFromObject(set)].at
}

// hold returns since when the set's news has been held back, which may be now.
func (n *notes) hold(set client.Object) time.Time {
	n.mu.Lock()
	defer n.mu.Unlock()
	key := client.ObjectKeyFromObject(set)
	if n.held[key].IsZero() {
		n.held[key] = time.Now()
	}
	return n.held[key]
}

func (n *notes) release(set client.Object) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.held, client.ObjectKeyFromObject(set))
}

// stale reports whether the cache has yet to show our last write. The time limit is for
// a restored etcd, whose resource versions start again from an earlier number.
func (n *notes) stale(set client.Object) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	last := n.writes[client.ObjectKeyFromObject(set)]
	return older(set.GetResourceVersion(), last.version) && time.Since(last.at) < trustWritesFor
}

// wantRoom records that room in these clusters could help the set. Nil means any cluster.
func (n *notes) wantRoom(set types.NamespacedName, clusters sets.Set[string]) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.waiting[set] = clusters; clusters != nil && len(clusters) == 0 {
		delete(n.waiting, set)
	}
}

func (n *notes) wantingRoomIn(cluster string) (wanting []types.NamespacedName) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for set, clusters := range n.waiting {
		if clusters == nil || clusters.Has(cluster) {
			wanting = append(wanting, set)
		}
	}
	return wanting
}

// startsFailing records whether a set's orders fail, and reports whether they have just begun to.
func (n *notes) startsFailing(set types.NamespacedName, fails bool) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	before := n.failing[set]
	if n.failing[set] = true; !fails {
		delete(n.failing, set)
	}
	return fails && !before
}

// noteOrphans records the members that run a set that is gone, and returns those that are news.
func (n *notes) noteOrphans(set types.NamespacedName, clusters []string) []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(clusters) == 0 {
		delete(n.orphans, set)
		return nil
	}
	before, now := n.orphans[set], sets.New(clusters...)
	n.orphans[set] = now
	return sets.List(now.Difference(before))
}

func (n *notes) forget(set types.NamespacedName) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.writes, set)
	delete(n.held, set)
	delete(n.waiting, set)
	delete(n.failing, set)
}
