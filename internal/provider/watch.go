package provider

import (
	"context"
	"fmt"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/source"
	mchandler "sigs.k8s.io/multicluster-runtime/pkg/handler"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"
	mcsource "sigs.k8s.io/multicluster-runtime/pkg/source"
)

type queue = workqueue.TypedRateLimitingInterface[mcreconcile.Request]

// watch is one controller's interest in one kind, in every cluster.
type watch struct {
	kind mcsource.Source
	// queue is set before started is closed.
	queue   queue
	started chan struct{}
}

// Watch returns a source of a kind's events in every cluster. Give it to a controller before the
// manager starts: no cluster connects until that controller has started.
//
// It stands in for the builder's Watches, which leaves a goroutine behind at each reconnection,
// and fails the manager if a cluster is lost before the controller starts.
func (p *Provider) Watch(kind client.Object, handler mchandler.EventHandlerFunc) source.TypedSource[mcreconcile.Request] {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := &watch{kind: mcsource.Kind(kind, handler), started: make(chan struct{})}
	p.watches = append(p.watches, w)
	return source.TypedFunc[mcreconcile.Request](func(_ context.Context, q queue) error {
		w.queue = q
		close(w.started)
		return nil
	})
}

// start delivers a cluster's events until ctx ends.
func (w *watch) start(ctx context.Context, name multicluster.ClusterName, cl cluster.Cluster) error {
	events, _, err := w.kind.ForCluster(name, cl)
	if err == nil {
		err = events.Start(ctx, w.queue)
	}
	if err != nil {
		return fmt.Errorf("starting a watch: %w", err)
	}
	return nil
}
