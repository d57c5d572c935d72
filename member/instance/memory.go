package instance

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/member/instance/gang"
)

// maxCacheLag is how long to wait for the cache to show a write. A Pod that
// came and went while the watch was broken never shows.
const maxCacheLag = 30 * time.Second

// memory holds what saves requests. Losing it changes no decision.
type memory struct {
	mu    sync.Mutex
	memos map[types.NamespacedName]*memo
	// podVersion is the newest resourceVersion that the Pod cache has shown.
	podVersion string
}

// memo is the memory of one Instance. Only its worker uses it.
type memo struct {
	uid types.UID
	// The newest resourceVersions that our writes produced, and when.
	podVersion, instanceVersion string
	written                     time.Time
	// unreported is since when the status has been held back.
	unreported time.Time
	// replacements paces the replacement of finished Pods.
	replacements backoff
	generationMemo
}

// generationMemo is forgotten when the spec changes.
type generationMemo struct {
	generation int64
	validated  bool
	// passed holds the keys of the trials that passed.
	passed map[string]bool
	// deleted holds the last Pod deleted under each name, which the cache may still show as running.
	deleted map[string]types.UID
	// refusal is the API server's last no, and retries paces the next attempt.
	refusal *refusal
	retries backoff

	groupChecked, volumesChecked time.Time
	missingVolume                *gang.Trouble
}

func newMemory() *memory { return &memory{memos: map[types.NamespacedName]*memo{}} }

func (m *memory) of(instance *workloads.Instance) *memo {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := client.ObjectKeyFromObject(instance)
	found := m.memos[key]
	if found == nil || found.uid != instance.UID {
		found = &memo{uid: instance.UID}
		m.memos[key] = found
	}
	if found.generation != instance.Generation {
		found.generationMemo, found.replacements = generationMemo{generation: instance.Generation}, backoff{}
	}
	return found
}

func (m *memory) forget(key types.NamespacedName) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.memos, key)
}

// sawPod is a predicate that passes every event, and notes how far the cache has come.
func (m *memory) sawPod(pod client.Object) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	if newer(pod.GetResourceVersion(), m.podVersion) {
		m.podVersion = pod.GetResourceVersion()
	}
	return true
}

// wrotePod notes a write. Pods are created concurrently, hence the lock.
func (m *memory) wrotePod(of *memo, pod client.Object) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if newer(pod.GetResourceVersion(), of.podVersion) {
		of.podVersion, of.written = pod.GetResourceVersion(), time.Now()
	}
}

// cacheBehind reports whether a write for this Instance has yet to reach the cache.
// A watch delivers in order, so any Pod event as new as the write settles that.
func (m *memory) cacheBehind(of *memo, instance *workloads.Instance, now time.Time) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return now.Sub(of.written) < maxCacheLag &&
		(newer(of.podVersion, m.podVersion) || newer(of.instanceVersion, instance.ResourceVersion))
}

func newer(a, b string) bool {
	if a == "" || b == "" {
		return a != ""
	}
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order > 0
}

func (m *memo) blocked() bool { return m.refusal != nil && m.refusal.blocks }

// backoff is a delay that doubles from a second.
type backoff struct {
	delay time.Duration
	until time.Time
}

// extend starts the next delay, or the first again after a long quiet.
func (b *backoff) extend(now time.Time, limit time.Duration) {
	if now.Sub(b.until) > 2*limit {
		b.delay = 0
	}
	b.delay = min(max(2*b.delay, time.Second), limit)
	b.until = now.Add(b.delay)
}
