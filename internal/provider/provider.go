// Package provider is fedset's multicluster-runtime provider. Each cluster
// connects on its own, so one that hangs or refuses delays no other, and is
// engaged only while its caches are known to be live.
package provider

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
)

// Target says how to reach a cluster. It inherits nothing from the manager.
type Target struct {
	// Config holds the address, credential and rate limits. The caller vets it.
	Config *rest.Config
	// Cache limits what is watched.
	Cache cache.Options
	// Open, if set, makes a Session of each new connection, once its caches are
	// synced. The Session is the cluster that controllers get.
	Open func(cluster.Cluster) Session
	// Notify, if set, is called with nil each time the cluster is engaged, and with
	// the cause each time a connection fails or ends. It must not block.
	Notify func(error)
}

func (t Target) notify(err error) {
	if t.Notify != nil {
		t.Notify(err)
	}
}

// Session is one connection to a cluster, with the work that lasts as long as it.
type Session interface {
	cluster.Cluster
	// Run is called once the cluster is engaged. When it returns, the connection
	// is dropped and made afresh.
	Run(ctx context.Context) error
}

// Provider keeps named clusters connected. It connects only while its manager leads.
type Provider struct {
	scheme *runtime.Scheme
	kinds  []client.Object

	engaging sync.Mutex

	mu      sync.Mutex
	entries map[multicluster.ClusterName]*entry
	indexes []index
	watches []*watch
	launch  func(multicluster.ClusterName, *entry) // nil unless running
}

var (
	_ multicluster.Provider         = (*Provider)(nil)
	_ multicluster.ProviderRunnable = (*Provider)(nil)
)

// entry is one call of Set. Its fields after target are guarded by Provider.mu.
type entry struct {
	target  Target
	stop    context.CancelFunc
	cluster cluster.Cluster
	alive   func() bool
}

type index struct {
	object  client.Object
	field   string
	extract client.IndexerFunc
}

// New returns a Provider with no clusters. Kinds must name every kind that is
// watched or read from a cache in them.
func New(scheme *runtime.Scheme, kinds ...client.Object) *Provider {
	return &Provider{scheme: scheme, kinds: kinds, entries: map[multicluster.ClusterName]*entry{}}
}

// Set adds a cluster, or disengages it and connects afresh. It does not block.
func (p *Provider) Set(name multicluster.ClusterName, target Target) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.remove(name)
	e := &entry{target: target}
	p.entries[name] = e
	if p.launch != nil {
		p.launch(name, e)
	}
}

// Remove disengages and forgets a cluster. It does not block.
func (p *Provider) Remove(name multicluster.ClusterName) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.remove(name)
}

func (p *Provider) remove(name multicluster.ClusterName) {
	if e := p.entries[name]; e != nil && e.stop != nil {
		e.stop()
	}
	delete(p.entries, name)
}

// Get returns an engaged cluster, or multicluster.ErrClusterNotFound. Every
// watched object is delivered again when the cluster is next engaged.
func (p *Provider) Get(_ context.Context, name multicluster.ClusterName) (cluster.Cluster, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if e := p.entries[name]; e != nil && e.cluster != nil && e.alive() {
		return e.cluster, nil
	}
	return nil, fmt.Errorf("cluster %q is not connected: %w", name, multicluster.ErrClusterNotFound)
}

// IndexField adds an index to every cluster. Those that are connected reconnect to get it.
func (p *Provider) IndexField(_ context.Context, object client.Object, field string, extract client.IndexerFunc) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.indexes = append(p.indexes, index{object, field, extract})
	if p.launch != nil {
		for name, old := range p.entries {
			old.stop()
			p.entries[name] = &entry{target: old.target}
			p.launch(name, p.entries[name])
		}
	}
	return nil
}

// Start keeps the clusters connected until ctx ends. The manager calls it once it leads.
func (p *Provider) Start(ctx context.Context, aware multicluster.Aware) error {
	p.mu.Lock()
	watches := slices.Clone(p.watches)
	p.mu.Unlock()
	for _, w := range watches {
		select {
		case <-w.started:
		case <-ctx.Done():
			return nil
		}
	}

	var running sync.WaitGroup
	p.mu.Lock()
	p.launch = func(name multicluster.ClusterName, e *entry) {
		ctx, stop := context.WithCancel(ctx)
		e.stop = stop
		running.Go(func() { p.keep(ctx, aware, name, e) })
	}
	for name, e := range p.entries {
		p.launch(name, e)
	}
	p.mu.Unlock()

	<-ctx.Done()
	p.mu.Lock()
	p.launch = nil
	p.mu.Unlock()
	running.Wait()
	return nil
}
