package membership_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/config"
	"github.com/fedset/fedset/test/story"
)

func merge(patch string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(patch)) }

func TestMemberIsConfinedToItsOwn(t *testing.T) {
	ctx, s := t.Context(), running(t)
	a := holder(t, credentialOf(t, fleet.Member("a").Cluster).Token)
	theirs := &corev1.Secret{ObjectMeta: on("b", s.Namespace)}
	s.Create(theirs)
	for what, err := range map[string]error{
		"read another's Secret":      a.Get(ctx, client.ObjectKeyFromObject(theirs), theirs),
		"list another's Secrets":     a.List(ctx, &corev1.SecretList{}, client.InNamespace(theirs.Namespace)),
		"list the set's Secrets":     a.List(ctx, &corev1.SecretList{}, client.InNamespace(s.Namespace)),
		"answer another's order":     a.Status().Patch(ctx, &federation.Assignment{ObjectMeta: on("b", s.Namespace+".chat")}, merge("{}")),
		"change its taints":          a.Patch(ctx, &federation.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, merge(`{"spec":{"taints":null}}`)),
		"scale a set that it runs":   a.Patch(ctx, s.Ref("chat"), merge(`{"spec":{"replicas":0}}`)),
		"write the status of a set":  a.Status().Patch(ctx, s.Ref("chat"), merge("{}")),
		"read the policy of its set": a.List(ctx, &federation.PlacementPolicyList{}, client.InNamespace(s.Namespace)),
	} {
		assert.True(t, apierrors.IsForbidden(err), "%s: %v", what, err)
	}

	review := &authorizationv1.SelfSubjectRulesReview{Spec: authorizationv1.SelfSubjectRulesReviewSpec{Namespace: "fedset-cluster-a"}}
	require.NoError(t, a.Create(ctx, review))
	var creates []string
	for _, rule := range review.Status.ResourceRules {
		if slices.Contains(rule.Verbs, "create") {
			// Every user may ask about itself, which stores nothing.
			creates = append(creates, slices.DeleteFunc(rule.Resources, func(r string) bool { return strings.HasPrefix(r, "selfsubject") })...)
		}
	}
	assert.Equal(t, []string{"serviceaccounts/token"}, creates)
}

func TestNoRoleCanGrowItsRights(t *testing.T) {
	objects, err := config.EnrollAccess([]string{"clusters"})
	require.NoError(t, err)
	for _, manifests := range []func() (*config.Manifests, error){config.HubManifests, config.AgentManifests} {
		m, err := manifests()
		require.NoError(t, err)
		objects = append(objects, m.Access...)
	}
	var rules []rbacv1.PolicyRule
	for _, object := range objects {
		switch role := object.(type) {
		case *rbacv1.ClusterRole:
			rules = append(rules, role.Rules...)
		case *rbacv1.Role:
			rules = append(rules, role.Rules...)
		}
	}
	require.NotEmpty(t, rules)
	for _, rule := range rules {
		assert.NotRegexp(t, `\*|escalate|impersonate`, strings.Join(slices.Concat(rule.APIGroups, rule.Resources, rule.Verbs, rule.NonResourceURLs), " "))
		if slices.Contains(rule.Verbs, "bind") {
			assert.Equal(t, []string{config.MemberRole}, rule.ResourceNames)
		}
	}
}

func TestHubClampsALyingMemberAndRefusesAnotherCluster(t *testing.T) {
	ctx, s, b := t.Context(), running(t), fleet.Member("b")
	assert.NotRegexp(t, "(?m)^(FAIL|warn)", fedset(t, fleet.Hub, 0, "check --no-deploy").Stdout)
	liar := holder(t, credentialOf(t, b.Cluster).Token)
	require.NoError(t, b.Agent.Stop())
	beat := func(c require.TestingT) {
		lease := &coordinationv1.Lease{ObjectMeta: on("b", "b")}
		require.NoError(c, liar.Get(ctx, client.ObjectKeyFromObject(lease), lease))
		lease.Spec.RenewTime = new(metav1.NowMicro())
		require.NoError(c, liar.Update(ctx, lease))
	}

	order := &federation.Assignment{ObjectMeta: on("b", s.Namespace+".chat")}
	require.NoError(t, liar.Get(ctx, client.ObjectKeyFromObject(order), order))
	// That none is available shows that the hub has read this very report.
	order.Status.Revisions = []workloads.RevisionStatus{{Name: order.Spec.Grant.Revisions[0].Name, Replicas: 500, Ready: 500, Available: -500}}
	require.NoError(t, liar.Status().Update(ctx, order))
	s.Status("chat", func(c *assert.CollectT, status *workloads.InstanceSetStatus) {
		beat(c)
		assert.Equal(c, []int32{2, 2, 1}, []int32{status.Replicas, status.ReadyReplicas, status.AvailableReplicas})
	})
	order.Status.Revisions[0].Available = 500
	require.NoError(t, liar.Status().Update(ctx, order))
	s.Status("chat", func(c *assert.CollectT, status *workloads.InstanceSetStatus) {
		beat(c)
		assert.EqualValues(c, 2, status.AvailableReplicas)
	})

	require.NoError(t, liar.Status().Patch(ctx, &federation.MemberReport{ObjectMeta: on("b", "b")}, merge(`{"status":{"identity":"another"}}`)))
	assert.Contains(t, becomes(t, "b", federation.ReasonWrongCluster), `"another"`)
	beat(t)
	s.Scale("chat", 4)
	s.Runs("chat", story.Split{"a": 3, "b": 1})

	require.NoError(t, b.Agent.Start())
	becomes(t, "b", federation.ReasonAgentHeard)
}
