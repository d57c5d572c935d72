// Package informer makes informers of metadata that leave no goroutine behind.
package informer

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// New is for controller-runtime's cache.Options.NewInformer. That package filters each watch of
// metadata in a goroutine, which blocks for ever if the watch is stopped with an event in hand.
func New(source cache.ListerWatcher, kind runtime.Object, resync time.Duration, indexers cache.Indexers) cache.SharedIndexInformer {
	inner := cache.ToListerWatcherWithContext(source)
	return cache.NewSharedIndexInformer(&cache.ListWatch{
		ListWithContextFunc: inner.ListWithContext,
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			w, err := inner.WatchWithContext(ctx, options)
			if err != nil {
				return nil, err
			}
			return draining{w}, nil
		},
	}, kind, resync, indexers)
}

type draining struct{ watch.Interface }

func (d draining) Stop() {
	d.Interface.Stop()
	go func() {
		for open := true; open; {
			_, open = <-d.ResultChan()
		}
	}()
}
