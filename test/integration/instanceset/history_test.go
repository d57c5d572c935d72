package instanceset_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/revision"
)

func (f *fixture) waitRevisions(want map[string]int64) {
	f.t.Helper()
	f.eventually(func(c *assert.CollectT) {
		var list appsv1.ControllerRevisionList
		f.list(c, &list)
		got := map[string]int64{}
		for _, stored := range list.Items {
			var set workloads.InstanceSet
			require.NoError(c, json.Unmarshal(stored.Data.Raw, &set))
			got[container(&set.Spec).Image] = stored.Revision
		}
		assert.Equal(c, want, got)
	})
}

func TestHistoryIsBoundedAndRollbackReusesARevision(t *testing.T) {
	f := newFixture(t)
	f.start(1, inPlace, func(s *spec) { s.RevisionHistoryLimit = new(int32(1)) })
	for _, next := range []string{"app:2", "app:3"} {
		f.edit(image(next))
		f.settle(images{next: 1})
	}
	f.waitRevisions(map[string]int64{"app:2": 2, "app:3": 3})
	f.edit(image("app:2"))
	f.settle(images{"app:2": 1})
	f.waitRevisions(map[string]int64{"app:2": 4, "app:3": 3})
}

func TestRevisionOfAnEarlierReleaseKeepsItsName(t *testing.T) {
	f := newFixture(t)
	set := f.newSet(1)
	set.Labels = map[string]string{federation.PolicyLabel: "keeps-the-agent-away"}
	f.create(set)
	f.create(&appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: f.key.Namespace, Name: "chat-earlier", Labels: map[string]string{workloads.SetLabel: "chat"},
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(set, workloads.GroupVersion.WithKind("InstanceSet"))},
		},
		Revision: 1,
		Data: runtime.RawExtension{Raw: []byte(`{"spec":{"instanceTemplate":{"components":[{"name":"server","template":
			{"metadata":{"creationTimestamp":null},"spec":{"containers":[{"name":"main","image":"app:1","resources":{}}]}}}]}}}`)},
	})
	other := &fixture{t: t, key: client.ObjectKey{Namespace: f.key.Namespace, Name: "other"}}
	other.start(1) // Gives the agent's cache time to see the revision.

	change(f, "chat", &workloads.InstanceSet{}, func(s *workloads.InstanceSet) { s.Labels = nil })
	f.waitReady()
	assert.Equal(t, "chat-earlier", f.set(t).Status.UpdateRevision)
	assert.Equal(t, "earlier", f.pods(t)[0].Labels[workloads.RevisionLabel])
}

func TestTakenRevisionNameCountsAsACollision(t *testing.T) {
	f := newFixture(t)
	taken := "chat-" + revision.Hash(&f.newSet(1).Spec.InstanceTemplate)
	f.create(&appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{Namespace: f.key.Namespace, Name: taken}, Data: runtime.RawExtension{Raw: []byte(`{}`)},
	})
	f.start(1)
	status := f.set(t).Status
	assert.NotEqual(t, taken, status.UpdateRevision)
	assert.Equal(t, new(int32(1)), status.CollisionCount)
}

func TestLostRevisionRestartsNothing(t *testing.T) {
	f := newFixture(t)
	f.start(2, partition("1"))
	f.edit(image("app:2"))
	f.settle(images{"app:1": 1, "app:2": 1})
	before := f.podUIDs()
	require.NoError(t, cluster.Client.DeleteAllOf(t.Context(), &appsv1.ControllerRevision{}, client.InNamespace(f.key.Namespace)))
	f.edit(replicas(3))
	f.settle(images{"app:1": 1, "app:2": 2})
	assert.Subset(t, f.podUIDs(), before)
}
