package federation_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/test/sandbox"
	"github.com/fedset/fedset/test/story"
)

const driftedImage = `[{"op":"replace","path":"/spec/instanceTemplate/components/0/template/spec/containers/0/image","value":"server:drift"}]`

func TestDriftIsPutBackAndReadyWaitsForTheMembers(t *testing.T) {
	t.Parallel()
	s := running(t, `{clusters: [{names: [a]}]}`, story.Split{"a": 2}, budget(1, 0))
	a := fleet.Member("a")
	recording := s.Record("chat")
	for _, patch := range []string{driftedImage, `[{"op":"replace","path":"/spec/replicas","value":0}]`} {
		_, err := a.Kubectl("patch", "instanceset/chat", "-n", s.Namespace, "--type=json", "-p", patch)
		require.NoError(t, err)
		s.Eventually(func(c *assert.CollectT) {
			set := s.Get(c, a.Cluster, "chat")
			assert.Equal(c, set.Generation, set.Status.ObservedGeneration)
			assert.EqualValues(c, 2, *set.Spec.Replicas)
			assert.Equal(c, "server:v1", set.Spec.InstanceTemplate.Components[0].Template.Spec.Containers[0].Image)
		})
	}
	before := s.Ready("chat")
	assert.Equal(t, untouched(2), recording.Extremes())
	require.Greater(t, s.Get(t, a.Cluster, "chat").Generation, before.Generation+1)

	ctx, cancel := context.WithTimeout(t.Context(), story.Patience)
	defer cancel()
	changes, err := fleet.Hub.Client.Watch(ctx, &workloads.InstanceSetList{}, client.InNamespace(s.Namespace))
	require.NoError(t, err)
	defer changes.Stop()
	s.SetImage("chat", "server:v2")
	for change := range changes.ResultChan() {
		set, ok := change.Object.(*workloads.InstanceSet)
		require.True(t, ok, "%+v", change.Object)
		ready := meta.FindStatusCondition(set.Status.Conditions, workloads.ConditionReady)
		if ready.ObservedGeneration == before.Generation || ready.Status != metav1.ConditionTrue {
			continue
		}
		// The clusters share one etcd, so this is what ran at the moment that the hub first said Ready.
		var pods corev1.PodList
		then := &metav1.ListOptions{ResourceVersion: set.ResourceVersion, ResourceVersionMatch: metav1.ResourceVersionMatchExact}
		require.NoError(t, a.Client.List(ctx, &pods, &client.ListOptions{Namespace: s.Namespace, Raw: then}))
		require.Len(t, pods.Items, 2)
		for _, pod := range pods.Items {
			assert.Equal(t, "server:v2", pod.Spec.Containers[0].Image)
			assert.Equal(t, corev1.PodRunning, pod.Status.Phase)
		}
		return
	}
	t.Fatal("the set never became Ready")
}

func TestDeletedCopyIsCreatedAgain(t *testing.T) {
	t.Parallel()
	s := running(t, `{clusters: [{names: [a]}]}`, story.Split{"a": 1})
	a := fleet.Member("a")
	old := s.Get(t, a.Cluster, "chat")
	require.NoError(t, a.Client.Delete(t.Context(), old))
	s.Eventually(func(c *assert.CollectT) {
		set := s.Get(c, a.Cluster, "chat")
		assert.NotEqual(c, old.UID, set.UID)
		assert.EqualValues(c, 1, set.Status.AvailableReplicas)
	})
	s.Runs("chat", story.Split{"a": 1})
	s.Ready("chat")
}

func TestDeletedAssignmentStopsNothingAndComesBack(t *testing.T) {
	t.Parallel()
	s := running(t, `{clusters: [{names: [a, b]}]}`, story.Split{"a": 1, "b": 1})
	// A second order puts the copies ahead of a first one.
	s.Scale("chat", 4)
	s.Ready("chat")
	recording := s.Record("chat")
	require.NoError(t, fleet.Hub.Client.Delete(t.Context(), &s.Assignments(t, "chat")[0]))
	// An edit before the copy is adopted again would make the hub look out of date.
	awaitAnswers(s, "chat", 2)
	s.Scale("chat", 6)
	s.Runs("chat", story.Split{"a": 3, "b": 3})
	assert.Equal(t, story.Extremes{FewestAvailable: 4, MostRunning: 6, Created: 2}, recording.Extremes())
}

func TestDetachedCopyFollowsItsOwnSpecUntilAttachedAgain(t *testing.T) {
	t.Parallel()
	s := running(t, `{clusters: [{names: [a, b]}]}`, story.Split{"a": 1, "b": 1})
	a := fleet.Member("a").Cluster
	recording := s.Record("chat")
	s.Patch(a, s.Ref("chat"), `{"metadata":{"annotations":{%q:"true"}},"spec":{"replicas":3}}`, federation.DetachAnnotation)
	s.Condition("chat", workloads.ConditionStalled, "Detached", "cluster a")
	s.Runs("chat", story.Split{"a": 3, "b": 1})

	s.Patch(a, s.Ref("chat"), `{"metadata":{"annotations":{%q:null}}}`, federation.DetachAnnotation)
	s.Runs("chat", story.Split{"a": 1, "b": 1})
	s.Ready("chat")
	assert.Equal(t, story.Extremes{FewestAvailable: 2, MostRunning: 4, Created: 2, Deleted: 2}, recording.Extremes())
}

func TestAttachingHotfixedCopiesAfterARolloutKeepsTheBudget(t *testing.T) {
	t.Parallel()
	s := running(t, `{clusters: [{names: [a, b]}]}`, story.Split{"a": 1, "b": 1}, budget(1, 0))
	s.SetImage("chat", "server:v2")
	s.Ready("chat")
	members := []*sandbox.Cluster{fleet.Member("a").Cluster, fleet.Member("b").Cluster}
	for _, member := range members {
		s.Patch(member, s.Ref("chat"), `{"metadata":{"annotations":{%q:"true"}}}`, federation.DetachAnnotation)
		_, err := member.Kubectl("patch", "instanceset/chat", "-n", s.Namespace, "--type=json", "-p", driftedImage)
		require.NoError(t, err)
	}
	s.RunsImages("chat", map[string]int{"a server:drift": 1, "b server:drift": 1})
	s.Runs("chat", story.Split{"a": 1, "b": 1})

	for _, a := range s.Assignments(t, "chat") {
		assert.EqualValues(t, 1, a.Spec.Grant.MinAvailable)
	}
	recording := s.Record("chat")
	for _, member := range members {
		s.Patch(member, s.Ref("chat"), `{"metadata":{"annotations":{%q:null}}}`, federation.DetachAnnotation)
	}
	s.RunsImages("chat", map[string]int{"a server:v2": 1, "b server:v2": 1})
	s.Ready("chat")
	assert.Equal(t, 1, recording.Extremes().FewestAvailable)
}
