package link_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/names"
	"github.com/fedset/fedset/test/sandbox"
)

const templateJSON = `{"components":[{"name":"main","template":{"spec":{"containers":[{"name":"c","image":"server:v1","ports":[{"containerPort":80}]}]}}}]}`

var self = types.NamespacedName{Namespace: hubNamespace, Name: memberName}

// story is one set, seen from the hub and in the member.
type story struct {
	*testing.T
	key types.NamespacedName
	// spec is the next order.
	spec federation.AssignmentSpec
}

func newStory(t *testing.T, namespace string) *story {
	return &story{T: t, key: types.NamespacedName{Namespace: namespace, Name: "chat"}, spec: federation.AssignmentSpec{
		Grant: workloads.Grant{Revisions: []workloads.GrantedRevision{{Name: "v1", Template: raw(templateJSON)}}},
	}}
}

// running starts a story whose first order, for two replicas, is carried out.
func running(t *testing.T, namespace string) *story {
	t.Helper()
	s := newStory(t, namespace)
	s.order(2)
	s.runs(2)
	return s
}

func raw(text string) *runtime.RawExtension { return &runtime.RawExtension{Raw: []byte(text)} }

func (s *story) assignment() *federation.Assignment {
	return &federation.Assignment{ObjectMeta: metav1.ObjectMeta{Namespace: hubNamespace, Name: names.Assignment(s.key)}}
}

func (s *story) set() *workloads.InstanceSet {
	return &workloads.InstanceSet{ObjectMeta: metav1.ObjectMeta{Namespace: s.key.Namespace, Name: s.key.Name}}
}

// order sends the successor of the last order.
func (s *story) order(replicas int32) {
	s.Helper()
	g := &s.spec.Grant
	if g.ID != "" {
		s.spec.Lineage = slices.Insert(s.spec.Lineage, 0, g.ID)
	}
	g.Sequence++
	g.ID, g.Revisions[0].Replicas = fmt.Sprintf("%d-of-%d", g.Sequence, replicas), replicas
	s.eventually(func(c *assert.CollectT) {
		a := s.assignment()
		require.NoError(c, client.IgnoreNotFound(hub.Client.Get(s.Context(), client.ObjectKeyFromObject(a), a)))
		a.Spec = *s.spec.DeepCopy()
		if a.UID == "" {
			require.NoError(c, hub.Client.Create(s.Context(), a))
		} else {
			require.NoError(c, hub.Client.Update(s.Context(), a))
		}
	})
}

func (s *story) eventually(check func(*assert.CollectT)) {
	s.Helper()
	require.EventuallyWithT(s, check, patience, tick)
}

// answer waits for a status that passes the test.
func (s *story) answer(passes func(federation.AssignmentStatus) bool) federation.AssignmentStatus {
	s.Helper()
	a := s.assignment()
	s.eventually(func(c *assert.CollectT) {
		require.NoError(c, hub.Client.Get(s.Context(), client.ObjectKeyFromObject(a), a))
		require.True(c, passes(a.Status), "status: %+v", a.Status)
	})
	return a.Status
}

func (s *story) stalls(reason, words string) federation.AssignmentStatus {
	s.Helper()
	return s.answer(func(a federation.AssignmentStatus) bool {
		return a.StalledReason == reason && strings.Contains(a.Trouble, words)
	})
}

func (s *story) removed() {
	s.Helper()
	s.answer(func(a federation.AssignmentStatus) bool { return a.Removed && a.Sequence == s.spec.Grant.Sequence })
}

// runs waits until the last order is answered, and that many Pods exist.
func (s *story) runs(replicas int) {
	s.Helper()
	s.answer(func(a federation.AssignmentStatus) bool {
		return a.Sequence == s.spec.Grant.Sequence && a.StalledReason == "" && a.Ahead == nil && !a.Detached &&
			len(a.Revisions) == 1 && int(a.Revisions[0].Available) == replicas && a.TerminatingReplicas == 0
	})
	s.hasPods(replicas)
}

func (s *story) hasPods(n int) {
	s.Helper()
	s.eventually(func(c *assert.CollectT) { assert.Len(c, s.pods(c), n) })
}

func (s *story) pods(t require.TestingT) []types.UID {
	var pods corev1.PodList
	require.NoError(t, member.Client.List(s.Context(), &pods, client.InNamespace(s.key.Namespace)))
	var uids []types.UID
	for _, pod := range pods.Items {
		uids = append(uids, pod.UID)
	}
	return uids
}

func (s *story) copyIs(check func(*assert.CollectT, *workloads.InstanceSet)) {
	s.Helper()
	s.eventually(func(c *assert.CollectT) {
		set := s.set()
		require.NoError(c, member.Client.Get(s.Context(), s.key, set))
		check(c, set)
	})
}

func (s *story) patch(cluster *sandbox.Cluster, object client.Object, patch string) {
	s.Helper()
	require.NoError(s, cluster.Client.Patch(s.Context(), object, client.RawPatch(types.MergePatchType, []byte(patch))))
}

func (s *story) acceptNamespace() {
	s.Helper()
	s.patch(member, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.key.Namespace}}, `{"metadata":{"labels":{"fedset.io/accept":"true"}}}`)
}

// unassigned waits for the set's entry in the MemberReport.
func (s *story) unassigned() (holding federation.Holding) {
	s.Helper()
	s.eventually(func(c *assert.CollectT) {
		var report federation.MemberReport
		require.NoError(c, hub.Client.Get(s.Context(), self, &report))
		i := slices.IndexFunc(report.Status.Unassigned, func(u federation.UnassignedSet) bool { return u.Namespace == s.key.Namespace })
		require.NotEqual(c, -1, i)
		holding = report.Status.Unassigned[i].Holding
	})
	return holding
}

// heartbeats waits for n more renewals of the Lease.
func heartbeats(t *testing.T, n int) {
	t.Helper()
	seen := map[string]bool{}
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		var lease coordinationv1.Lease
		require.NoError(c, hub.Client.Get(t.Context(), self, &lease))
		seen[lease.ResourceVersion] = true
		assert.Greater(c, len(seen), n)
	}, patience, tick)
}
