package dependencies_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/dependency"
	"github.com/fedset/fedset/test/sandbox"
	"github.com/fedset/fedset/test/story"
)

func TestDependenciesArriveBeforePodsAndStayCurrent(t *testing.T) {
	t.Parallel()
	// The members have no such namespace yet.
	s := begin(t)
	s.Story = &story.Story{T: t, Fleet: fleet, Namespace: s.Namespace + "-new"}
	require.NoError(t, s.hub.CreateNamespace(t.Context(), s.Namespace))
	settings := s.configMap("settings", "one")
	settings.Labels = map[string]string{"team": "llm", "kustomize.toolkit.fluxcd.io/name": "apps"}
	settings.Annotations = map[string]string{corev1.LastAppliedConfigAnnotation: "{}"}
	largest := &corev1.Secret{ObjectMeta: s.meta("largest"), Data: map[string][]byte{"key": bytes.Repeat([]byte{0xff}, corev1.MaxSecretSize)}}
	for _, object := range []client.Object{
		settings, largest, s.secret("pull", "x"), s.secret("unnamed", "x"),
		&corev1.ServiceAccount{ObjectMeta: s.meta("runner"), ImagePullSecrets: []corev1.LocalObjectReference{{Name: "pull"}}},
	} {
		s.Create(object)
	}
	s.launch("chat", 2, `{}`, usesConfigMap("settings"), mountsSecret("largest", false), mountsSecret("absent", true),
		func(c *workloads.Component) { c.Template.Spec.ServiceAccountName = "runner" })
	s.Runs("chat", story.Split{"a": 1, "b": 1})

	for _, member := range []*sandbox.Cluster{s.a, s.b} {
		var written []string
		for _, w := range s.agentWrites(member) {
			if w.Resource == "instancesets" {
				break
			}
			if w.Code == 201 && w.Resource != "namespaces" {
				written = append(written, w.Name)
			}
		}
		assert.ElementsMatch(t, []string{"settings", "largest", "pull", "runner"}, written, "what came before the set")
		assert.True(t, bytes.Equal(largest.Data["key"], get[corev1.Secret](t, s, member, "largest").Data["key"]))
		duplicate := get[corev1.ConfigMap](t, s, member, "settings")
		assert.Equal(t, map[string]string{"team": "llm", "fedset.io/dependency": "true", "app.kubernetes.io/managed-by": "fedset"}, duplicate.Labels)
		assert.NotContains(t, duplicate.Annotations, corev1.LastAppliedConfigAnnotation)
	}

	s.Patch(s.hub, settings, `{"data":{"key":"two"}}`)
	s.holds(s.a, "settings", "two")
	s.holds(s.b, "settings", "two")
	s.Create(s.secret("absent", "late"))
	s.Eventually(func(c *assert.CollectT) {
		assert.Equal(c, "late", string(get[corev1.Secret](c, s, s.b, "absent").Data["key"]))
	})

	s.Patch(s.a, s.configMap("settings", ""), `{"data":{"key":"drift","more":"drift"}}`)
	s.holds(s.a, "settings", "two")
	require.NoError(t, s.b.Client.Delete(t.Context(), s.configMap("settings", "")))
	s.holds(s.b, "settings", "two")

	s.Kubectl("delete", "instanceset/chat", "--timeout=3m")
	for _, object := range []client.Object{s.configMap("settings", ""), s.secret("pull", ""), &corev1.ServiceAccount{ObjectMeta: s.meta("runner")}} {
		s.lacks(s.a, object)
	}
	s.lacks(s.hub, s.carrier("a", dependency.Secret, "pull"))
}

func TestImmutableCopyIsReplaced(t *testing.T) {
	t.Parallel()
	s := begin(t)
	frozen := func(value string) *corev1.ConfigMap {
		c := s.configMap("settings", value)
		c.Immutable = new(true)
		return c
	}
	s.Create(frozen("one"))
	s.launch("chat", 1, onlyA, usesConfigMap("settings"))
	s.Runs("chat", story.Split{"a": 1})

	s.Kubectl("delete", "configmap/settings")
	s.says("chat", "ConfigMap settings is gone from the hub")
	s.holds(s.a, "settings", "one")
	s.Create(frozen("two"))
	s.holds(s.a, "settings", "two")
	assert.Equal(t, new(true), get[corev1.ConfigMap](t, s, s.a, "settings").Immutable)
}

func TestOverrideDecidesWhatAMemberGets(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.Create(s.secret("cloud", "x"))
	s.launch("chat", 2, `{overrides: [{names: [b], patch: {spec: {imagePullSecrets: [{name: cloud}]}}}]}`)
	s.Runs("chat", story.Split{"a": 1, "b": 1})
	get[corev1.Secret](t, s, s.b, "cloud")
	s.lacks(s.hub, s.carrier("a", dependency.Secret, "cloud"))
	for _, resource := range []string{"secrets", "configmaps", "serviceaccounts", "services"} {
		assert.Zero(t, s.agentWrites(s.a).Count(sandbox.WriteFilter{Resource: resource}), "a template that names nothing")
	}
}

func TestMembersOwnIsUsedAndReported(t *testing.T) {
	t.Parallel()
	s := begin(t)
	require.NoError(t, s.a.Client.Create(t.Context(), s.configMap("settings", "local")))
	s.Create(s.configMap("settings", "hub"))
	s.launch("chat", 2, `{}`, usesConfigMap("settings"))
	s.Ready("chat")
	s.says("chat", "ConfigMap settings is the member's own")
	s.holds(s.b, "settings", "hub")

	s.Kubectl("delete", "instanceset/chat", "--timeout=3m")
	s.holds(s.a, "settings", "local")
	assert.Zero(t, s.agentWrites(s.a).Count(sandbox.WriteFilter{Resource: "configmaps"}))
}

func TestNothingIsWrittenInANamespaceThatIsNotAccepted(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.Patch(s.a, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}}, `{"metadata":{"labels":{%q:null}}}`, federation.AcceptLabel)
	s.Create(s.configMap("settings", "hub"))
	s.launch("chat", 2, `{}`, usesConfigMap("settings"))
	s.Condition("chat", workloads.ConditionStalled, "NamespaceRefused")
	s.holds(s.b, "settings", "hub")
	assert.Empty(t, s.agentWrites(s.a))
}

func TestServicesFollowWithoutWhatAClusterAssigned(t *testing.T) {
	t.Parallel()
	s := begin(t)
	front := &corev1.Service{ObjectMeta: s.meta("front"), Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeLoadBalancer, ExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicyLocal, LoadBalancerIP: "192.0.2.1",
		Selector: map[string]string{workloads.SetLabel: "chat"}, Ports: []corev1.ServicePort{{Port: 80}},
	}}
	front.Labels = map[string]string{federation.FollowLabel: "chat"}
	s.Create(front)
	// The hub's address and port are taken in the member, so a copy that had them would be refused.
	require.NoError(t, s.a.Client.Create(t.Context(), &corev1.Service{ObjectMeta: s.meta("squatter"), Spec: corev1.ServiceSpec{
		Type: corev1.ServiceTypeNodePort, ClusterIP: front.Spec.ClusterIP, Ports: []corev1.ServicePort{{Port: 80, NodePort: front.Spec.Ports[0].NodePort}},
	}}))
	s.launch("chat", 2, `{}`, func(c *workloads.Component) { c.ServiceName = "peers" })
	s.Runs("chat", story.Split{"a": 1, "b": 1})
	first := get[corev1.Service](t, s, s.a, "front")
	assert.Empty(t, first.Spec.LoadBalancerIP)
	writes := s.agentWrites(s.a)
	assert.Less(t, slices.IndexFunc(writes, func(w sandbox.Write) bool { return w.Name == "front" }),
		slices.IndexFunc(writes, func(w sandbox.Write) bool { return w.Resource == "pods" }))

	// The hub's takes the place of the headless Service that the agent made.
	made := get[corev1.Service](t, s, s.a, "peers")
	s.Create(&corev1.Service{ObjectMeta: s.meta("peers"), Spec: corev1.ServiceSpec{
		ClusterIP: corev1.ClusterIPNone, Selector: made.Spec.Selector, Ports: []corev1.ServicePort{{Port: 7000}},
	}})
	s.Patch(s.hub, front, `{"spec":{"sessionAffinity":"ClientIP"}}`)
	s.Eventually(func(c *assert.CollectT) {
		peers, now := get[corev1.Service](c, s, s.a, "peers"), get[corev1.Service](c, s, s.a, "front")
		assert.Len(c, peers.Spec.Ports, 1)
		assert.Equal(c, made.UID, peers.UID)
		assert.Equal(c, corev1.ServiceAffinityClientIP, now.Spec.SessionAffinity)
		assert.Equal(c, first.Spec.ClusterIP, now.Spec.ClusterIP)
		assert.Equal(c, first.Spec.Ports, now.Spec.Ports)
	})

	s.Scale("chat", 0)
	s.Runs("chat", story.Split{})
	s.Policy("chat", onlyA)
	s.lacks(s.b, &corev1.Service{ObjectMeta: s.meta("front")})
	assert.Equal(t, first.UID, get[corev1.Service](t, s, s.a, "front").UID, "an eligible cluster with no replica")
	assert.Equal(t, 2, s.agentWrites(s.a).Count(sandbox.WriteFilter{Resource: "services", Verb: "update", Code: 200}))
}
