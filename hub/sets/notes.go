package sets

import (
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// notes is what the reconciler keeps in memory about sets. Losing it costs only a pass.
type notes struct {
	mu     sync.Mutex
	writes map[types.NamespacedName]write
	// waiting holds the sets that more room could help.
	waiting map[types.NamespacedName]bool
}

type write struct {
	version string
	at      time.Time
}

func newNotes() *notes {
	return &notes{writes: map[types.NamespacedName]write{}, waiting: map[types.NamespacedName]bool{}}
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

// stale reports whether the cache has yet to show our last write. The time limit is for
// a restored etcd, whose resource versions start again from an earlier number.
func (n *notes) stale(set client.Object) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	last := n.writes[client.ObjectKeyFromObject(set)]
	return older(set.GetResourceVersion(), last.version) && time.Since(last.at) < trustWritesFor
}

func (n *notes) wantRoom(set types.NamespacedName, wants bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.waiting[set] = true; !wants {
		delete(n.waiting, set)
	}
}

func (n *notes) wantingRoom() []types.NamespacedName {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Collect(maps.Keys(n.waiting))
}

func (n *notes) forget(set types.NamespacedName) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.writes, set)
	delete(n.waiting, set)
}
