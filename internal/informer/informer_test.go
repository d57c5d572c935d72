package informer

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
)

func TestAWatchStoppedWithAnEventInHandEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := watch.NewFake()
		w := draining{watch.Filter(source, func(e watch.Event) (watch.Event, bool) { return e, true })}
		source.Add(&metav1.PartialObjectMetadata{})
		w.Stop()
		synctest.Wait()
		_, open := <-w.ResultChan()
		assert.False(t, open)
	})
}
