package dependencies_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/dependency"
	"github.com/fedset/fedset/test/sandbox"
	"github.com/fedset/fedset/test/story"
)

func TestCopyStaysUntilNothingNamesIt(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.Create(s.configMap("old", "x"))
	s.Create(s.configMap("new", "x"))
	for _, set := range []string{"first", "second"} {
		s.launch(set, 2, onlyA, usesConfigMap("old"))
		s.Ready(set)
	}
	s.Kubectl("delete", "instanceset/first", "--timeout=3m")

	s.Patch(s.hub, s.Ref("second"), `{"spec":{"updateStrategy":{"partition":1}}}`)
	s.switchTo("second", "new")
	s.Ready("second")
	s.Patch(s.hub, s.configMap("old", ""), `{"data":{"key":"still current"}}`)
	s.holds(s.a, "old", "still current")
	assert.Zero(t, s.agentWrites(s.a).Count(sandbox.WriteFilter{Resource: "configmaps", Verb: "delete"}))

	s.Patch(s.hub, s.Ref("second"), `{"spec":{"updateStrategy":{"partition":null}}}`)
	s.lacks(s.a, s.configMap("old", ""))
	for _, pod := range s.Pods(t, "second")["a"] {
		assert.Equal(t, "new", pod.Spec.Containers[0].EnvFrom[0].ConfigMapRef.Name)
	}
	s.lacks(s.hub, s.carrier("a", dependency.ConfigMap, "old"))
}

func TestStalledSetStillGetsItsDependencies(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.Create(s.configMap("settings", "x"))
	s.launch("chat", 1, onlyA, usesConfigMap("settings"))
	s.Ready("chat")
	s.Kubectl("patch", "instanceset", "chat", "--type=json", "-p", `[{"op":"add","path":"/spec/updateStrategy/type","value":"InPlaceOnly"},
		{"op":"add","path":"/spec/updateStrategy/maxUnavailable","value":1},
		{"op":"add","path":"/spec/instanceTemplate/components/0/template/spec/containers/0/args","value":["--new"]}]`)
	s.Condition("chat", workloads.ConditionStalled, "InPlaceUpdateImpossible")

	s.Patch(s.hub, s.configMap("settings", ""), `{"data":{"key":"rotated"}}`)
	s.holds(s.a, "settings", "rotated")
}

func TestServiceMadeForAMembersOwnSetStaysItsOwn(t *testing.T) {
	t.Parallel()
	s := begin(t)
	own := s.Set("own", 1)
	own.Labels, own.Spec.InstanceTemplate.Components[0].ServiceName = nil, "peers"
	require.NoError(t, s.a.Client.Create(t.Context(), own))
	s.Runs("own", story.Split{"a": 1})
	made := get[corev1.Service](t, s, s.a, "peers")

	s.Create(&corev1.Service{ObjectMeta: s.meta("peers"), Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}})
	s.launch("chat", 1, onlyA, func(c *workloads.Component) { c.ServiceName = "peers" })
	s.says("chat", "Service peers is the member's own")
	assert.Equal(t, made, get[corev1.Service](t, s, s.a, "peers"))
}

func TestOrphanKeepsItsCopies(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.Create(s.configMap("settings", "x"))
	for _, set := range []string{"deleted", "orphaned"} {
		s.launch(set, 1, onlyA, usesConfigMap("settings"))
		s.Ready(set)
	}
	s.Annotate("orphaned", federation.DeletionPolicyAnnotation, "Orphan")
	s.Kubectl("delete", "instanceset/orphaned", "--timeout=3m")
	s.Kubectl("delete", "instanceset/deleted", "--timeout=3m")
	s.lacks(s.hub, s.carrier("a", dependency.ConfigMap, "settings"))
	s.holds(s.a, "settings", "x")
	assert.Zero(t, s.agentWrites(s.a).Count(sandbox.WriteFilter{Resource: "configmaps", Verb: "delete"}))
}

// It stops the hub, so it runs alone.
func TestLosingCarrierAndAssignmentDeletesNothing(t *testing.T) {
	s := begin(t)
	s.Create(s.configMap("settings", "one"))
	s.launch("chat", 1, onlyA, usesConfigMap("settings"))
	s.Ready("chat")
	before := get[corev1.ConfigMap](t, s, s.a, "settings")

	require.NoError(t, fleet.HubProcess.Stop())
	assert.NoError(t, s.hub.Client.Delete(t.Context(), s.carrier("a", dependency.ConfigMap, "settings")))
	assert.NoError(t, s.hub.Client.Delete(t.Context(), &s.Assignments(t, "chat")[0]))
	assert.NoError(t, fleet.Member("a").Agent.Restart())
	require.NoError(t, fleet.HubProcess.Start())

	s.Patch(s.hub, s.configMap("settings", ""), `{"data":{"key":"two"}}`)
	s.holds(s.a, "settings", "two")
	assert.Equal(t, before.UID, get[corev1.ConfigMap](t, s, s.a, "settings").UID)
	assert.Equal(t, 2, s.agentWrites(s.a).Count(sandbox.WriteFilter{Resource: "configmaps"}), "one creation and one update")
}

// refuse makes a cluster deny writes of the Secrets that match, and returns once it does.
func (s tale) refuse(cluster *sandbox.Cluster, match, message string, probe *corev1.Secret) (allow func()) {
	s.T.Helper()
	manifest := fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets]}]}
  validations: [{expression: %[2]q, message: %[3]q}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, s.Namespace, "!("+match+")", message)
	kubectl := func(verb string) {
		_, err := cluster.KubectlWithInput(s.T.Context(), manifest, verb, "-f", "-")
		require.NoError(s.T, err)
	}
	kubectl("create")
	s.Eventually(func(c *assert.CollectT) {
		assert.ErrorContains(c, cluster.Client.Create(s.T.Context(), probe.DeepCopy(), client.DryRunAll), message)
	})
	return func() { kubectl("delete") }
}

func TestUnansweredNameHoldsBackATemplateButNoScaleIn(t *testing.T) {
	t.Parallel()
	s := begin(t)
	s.Create(s.configMap("old", "x"))
	s.Create(s.configMap("new", "x"))
	s.launch("chat", 3, onlyA, usesConfigMap("old"))
	s.Ready("chat")
	before := s.UIDs("chat")

	carrier := s.carrier("a", dependency.ConfigMap, "new")
	allow := s.refuse(s.hub, fmt.Sprintf("object.metadata.name == %q", carrier.Name), "not now", carrier)
	s.switchTo("chat", "new")
	s.Eventually(func(c *assert.CollectT) { assert.Contains(c, s.Kubectl("get", "events"), "DependencyFailed") })
	s.Scale("chat", 2)
	s.Runs("chat", story.Split{"a": 2})
	assert.Subset(t, before, s.UIDs("chat"))

	allow()
	s.Ready("chat")
	s.lacks(s.a, s.configMap("old", ""))
}
