package story

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

// Recording is every change to a set's Pods in all members. The sandbox's clusters
// share one etcd, so their resource versions put the changes in their true order.
type Recording struct {
	story *Story
	set   string

	mu      sync.Mutex
	initial []change
	changes []change
}

type change struct {
	member  string
	pod     *corev1.Pod
	deleted bool
}

// Extremes is the worst that a Recording saw, in Instances over the whole fleet.
type Extremes struct {
	FewestAvailable int
	// MostRunning counts every Instance that has a Pod, terminating or not.
	MostRunning int
	// Created and Deleted count Pods.
	Created, Deleted int
}

// Record starts to record a set's Pods, until the test ends.
func (s *Story) Record(set string) *Recording {
	s.T.Helper()
	r := &Recording{story: s, set: set}
	for _, m := range s.Fleet.Members() {
		var list corev1.PodList
		require.NoError(s.T, m.Client.List(s.T.Context(), &list, s.selects(set)...))
		for i := range list.Items {
			r.initial = append(r.initial, change{member: m.Name, pod: &list.Items[i]})
		}
		w, err := watchtools.NewRetryWatcherWithContext(s.T.Context(), list.ResourceVersion, &toolscache.ListWatch{
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				return m.Client.Watch(ctx, &corev1.PodList{}, append(s.selects(set), &client.ListOptions{Raw: &options})...)
			},
		})
		require.NoError(s.T, err)
		go func() {
			for event := range w.ResultChan() {
				if pod, ok := event.Object.(*corev1.Pod); ok {
					r.mu.Lock()
					r.changes = append(r.changes, change{member: m.Name, pod: pod, deleted: event.Type == watch.Deleted})
					r.mu.Unlock()
				}
			}
		}()
	}
	return r
}

// Extremes replays the recording, once it has caught up with the members.
func (r *Recording) Extremes() Extremes {
	r.story.T.Helper()
	var extremes Extremes
	r.story.Eventually(func(c *assert.CollectT) {
		live := map[string]string{}
		for _, pods := range r.story.Pods(c, r.set) {
			for i := range pods {
				live[string(pods[i].UID)] = pods[i].ResourceVersion
			}
		}
		var replayed map[string]string
		extremes, replayed = r.replay()
		assert.Equal(c, live, replayed)
	})
	return extremes
}

func (r *Recording) replay() (Extremes, map[string]string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	version := func(c change) int64 {
		n, _ := strconv.ParseInt(c.pod.ResourceVersion, 10, 64) // etcd's versions are numbers.
		return n
	}
	slices.SortStableFunc(r.changes, func(a, b change) int { return cmp.Compare(version(a), version(b)) })

	gangs, versions := map[string]gang{}, map[string]string{}
	apply := func(c change) {
		name := c.member + "/" + c.pod.Labels[workloads.InstanceNameLabel]
		if gangs[name] == nil {
			gangs[name] = gang{}
		}
		gangs[name][c.pod.UID], versions[string(c.pod.UID)] = c.pod, c.pod.ResourceVersion
		if c.deleted {
			delete(versions, string(c.pod.UID))
			if delete(gangs[name], c.pod.UID); len(gangs[name]) == 0 {
				delete(gangs, name)
			}
		}
	}
	e := Extremes{FewestAvailable: math.MaxInt}
	measure := func() {
		var available int
		for _, g := range gangs {
			if g.available() {
				available++
			}
		}
		e.FewestAvailable, e.MostRunning = min(e.FewestAvailable, available), max(e.MostRunning, len(gangs))
	}
	for _, c := range r.initial {
		apply(c)
	}
	measure()
	for _, c := range r.changes {
		if c.deleted {
			e.Deleted++
		} else if versions[string(c.pod.UID)] == "" {
			e.Created++
		}
		apply(c)
		measure()
	}
	return e, versions
}
