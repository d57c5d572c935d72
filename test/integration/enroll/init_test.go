package enroll_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fedset/fedset/config"
	"github.com/fedset/fedset/internal/names"
	"github.com/fedset/fedset/test/sandbox"
)

func TestInitConfiguresEnrolment(t *testing.T) {
	box, err := sandbox.Start(t.Context(), sandbox.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, box.Stop()) })
	hub, err := box.AddCluster(t.Context(), "hub", sandbox.ClusterOptions{Controllers: []string{"deployment", "replicaset"}})
	require.NoError(t, err)
	require.NoError(t, hub.CreateNamespace(t.Context(), listed))
	run := func(args ...string) sandbox.Result {
		result, err := hub.Fedset(t.Context(), append([]string{"init"}, args...)...)
		require.NoError(t, err)
		return result
	}
	// install returns the hub's arguments, and the namespaces in which it may read sources.
	install := func(args ...string) (hubArgs, readable string) {
		result := run(args...)
		require.Zero(t, result.ExitCode, result.Stderr)
		return kubectl(t, hub, "get", "deployment", "-n", names.SystemNamespace, config.HubName, "-o", "jsonpath={.spec.template.spec.containers[0].args[3:]}"),
			kubectl(t, hub, "get", "rolebindings", "-A", "--field-selector=metadata.name="+config.EnrollName, "-o", "jsonpath={.items[*].metadata.namespace}")
	}
	const server = "--hub-server=https://hub.example"

	assert.Contains(t, run("--image=fedset:v1", "--enroll-namespaces=fleet").Stderr, "needs --hub-server")
	assert.Contains(t, run("--image=fedset:v1", "--enroll-namespaces=absent", server).Stderr, `"absent" not found`)
	assert.Empty(t, kubectl(t, hub, "get", "crd", "-o", "name"), "a refused init wrote")

	args, readable := install("--image=fedset:v1", "--enroll-namespaces=default,fleet", server)
	assert.Equal(t, "--enroll-namespaces=default,fleet --agent-image=fedset:v1 "+server, args)
	assert.Equal(t, "default fleet", readable)

	args, _ = install("--image=fedset:v2")
	assert.Equal(t, "--enroll-namespaces=default,fleet --agent-image=fedset:v2 "+server, args)

	_, readable = install("--enroll-namespaces=fleet")
	assert.Equal(t, "fleet", readable)

	result := run("--enroll-namespaces=")
	require.Zero(t, result.ExitCode, result.Stderr)
	assert.NotContains(t, kubectl(t, hub, "get", "deployment", "-n", names.SystemNamespace, config.HubName, "-o", "jsonpath={.spec}"), "enroll")
	assert.NotContains(t, kubectl(t, hub, "get", "roles,clusterroles,clusterrolebindings,validatingadmissionpolicies", "-A", "-o", "name"), config.EnrollName)
}
