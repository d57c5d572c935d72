package instanceset_test

import (
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// bounds are the extremes over every state that a namespace's Pods went through.
type bounds struct{ leastServing, mostExisting int }

// watchPods starts to follow the Pods. The function that it returns gives their bounds up to then.
func (f *fixture) watchPods() func() bounds {
	f.t.Helper()
	var list corev1.PodList
	f.list(f.t, &list)
	w, err := cluster.Client.Watch(f.t.Context(), &corev1.PodList{}, client.InNamespace(f.key.Namespace),
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}})
	require.NoError(f.t, err)

	const sentinel = "end-of-watch"
	result := make(chan bounds, 1)
	go func() {
		defer w.Stop()
		pods := map[types.UID]bool{}
		for i := range list.Items {
			pods[list.Items[i].UID] = serving(&list.Items[i])
		}
		b := bounds{leastServing: len(pods)}
		for {
			n := 0
			for _, serves := range pods {
				if serves {
					n++
				}
			}
			b = bounds{min(b.leastServing, n), max(b.mostExisting, len(pods))}
			event := <-w.ResultChan()
			pod, ok := event.Object.(*corev1.Pod)
			switch {
			case !ok:
				close(result)
				return
			case pod.Name == sentinel:
				result <- b
				return
			case event.Type == watch.Deleted:
				delete(pods, pod.UID)
			default:
				pods[pod.UID] = serving(pod)
			}
		}
	}()

	return func() bounds {
		f.t.Helper()
		// Once the watch shows this Pod, it has shown everything before.
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: f.key.Namespace, Name: sentinel}, Spec: component("", "app:0").Template.Spec}
		f.create(pod)
		require.NoError(f.t, cluster.Client.Delete(f.t.Context(), pod, client.GracePeriodSeconds(0)))
		select {
		case b, ok := <-result:
			require.True(f.t, ok, "the watch ended early")
			return b
		case <-time.After(patience):
			require.FailNow(f.t, "the watch fell behind")
			return bounds{}
		}
	}
}
