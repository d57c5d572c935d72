// Package packaging_test holds the Helm chart and the kustomizations to what `fedset init` and `fedset join` install.
package packaging_test

import (
	"bytes"
	"errors"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fedset/fedset/config"
	"github.com/fedset/fedset/internal/scheme"
	"github.com/fedset/fedset/test/sandbox"
	"github.com/fedset/fedset/test/story"
)

// run runs helm or kubectl in the root of the source tree.
func run(t *testing.T, program string, args ...string) ([]byte, error) {
	t.Helper()
	root, err := sandbox.RepoRoot()
	require.NoError(t, err)
	path := filepath.Join(root, "bin", "tools", "helm")
	if program != "helm" {
		path, err = sandbox.Program(program)
		require.NoError(t, err)
	}
	require.FileExists(t, path, "`make test` installs it")
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Dir, cmd.Stderr = root, &stderr
	out, err := cmd.Output()
	if err != nil {
		err = errors.Join(err, errors.New(stderr.String()))
	}
	return out, err
}

func must(t *testing.T, program string, args ...string) []byte {
	t.Helper()
	out, err := run(t, program, args...)
	require.NoError(t, err)
	return out
}

func decode(t *testing.T, stream []byte) (objects []client.Object) {
	t.Helper()
	codec := serializer.NewCodecFactory(scheme.New(), serializer.EnableStrict).UniversalDeserializer()
	for documents := yaml.NewYAMLToJSONDecoder(bytes.NewReader(stream)); ; {
		var raw runtime.RawExtension
		err := documents.Decode(&raw)
		if errors.Is(err, io.EOF) {
			return objects
		}
		require.NoError(t, err)
		if len(raw.Raw) == 0 {
			continue
		}
		decoded, err := runtime.Decode(codec, raw.Raw)
		require.NoError(t, err)
		object, ok := decoded.(client.Object)
		require.True(t, ok)
		objects = append(objects, object)
	}
}

// byName leaves out the mark that makes Helm keep an object.
func byName(objects []client.Object, without string) map[string]client.Object {
	named := map[string]client.Object{}
	for _, o := range objects {
		if annotations := o.GetAnnotations(); len(annotations) == 1 && annotations["helm.sh/resource-policy"] == "keep" {
			o.SetAnnotations(nil)
		}
		if kind := o.GetObjectKind().GroupVersionKind().Kind; kind != without {
			named[kind+" "+o.GetNamespace()+"/"+o.GetName()] = o
		}
	}
	return named
}

func chart(verb, role string, more ...string) []string {
	return slices.Concat([]string{verb, "fedset", "config/chart", "-n", "fedset-system", "--set", "role=" + role + ",image.repository=fedset,image.tag=dev"}, more)
}

func TestChartAndKustomizationHaveTheObjectsOfInitAndJoin(t *testing.T) {
	for role, read := range map[string]func() (*config.Manifests, error){"hub": config.HubManifests, "agent": config.AgentManifests} {
		m, err := read()
		require.NoError(t, err)
		// Helm makes its own namespace, and a kustomization must not hold CRDs.
		assert.Equal(t, byName(m.Objects(), "Namespace"), byName(decode(t, must(t, "helm", chart("template", role)...)), ""), role)
		assert.Equal(t, byName(m.Objects(), "CustomResourceDefinition"), byName(decode(t, must(t, "kubectl", "kustomize", "config/"+role)), ""), role)
	}
}

func TestChartAndInitTakeTheSameImageSettings(t *testing.T) {
	binary, err := sandbox.Binary()
	require.NoError(t, err)
	printed, err := exec.CommandContext(t.Context(), binary, "init", "--dry-run", "--image=fedset:dev", "--image-pull-policy=Never", "--image-pull-secret=pull").Output()
	require.NoError(t, err)
	const key = "Deployment fedset-system/fedset-hub"
	deployment, ok := byName(decode(t, printed), "")[key].(*appsv1.Deployment)
	require.True(t, ok)
	assert.Equal(t, corev1.PullNever, deployment.Spec.Template.Spec.Containers[0].ImagePullPolicy)
	assert.Equal(t, []corev1.LocalObjectReference{{Name: "pull"}}, deployment.Spec.Template.Spec.ImagePullSecrets)
	assert.Equal(t, deployment, byName(decode(t, must(t, "helm", chart("template", "hub", "--set", "image.pullPolicy=Never,image.pullSecret=pull")...)), "")[key])
}

func TestChartAndInitSetUpTheSameEnrolment(t *testing.T) {
	binary, err := sandbox.Binary()
	require.NoError(t, err)
	printed, err := exec.CommandContext(t.Context(), binary, "init", "--dry-run", "--enroll-namespaces=one,two", "--hub-server=https://hub.example").Output()
	require.NoError(t, err)
	rendered := must(t, "helm", chart("template", "hub", "--set", "enroll.namespaces={one,two},enroll.hubServer=https://hub.example")...)
	assert.Equal(t, byName(decode(t, printed), "Namespace"), byName(decode(t, rendered), ""))
}

func TestChartNamesABadValue(t *testing.T) {
	for want, args := range map[string][]string{"role": {"--set", "role=spoke"}, "pulPolicy": {"--set", "image.pulPolicy=Never"}, "--namespace fedset-system": {"-n", "other"}} {
		_, err := run(t, "helm", chart("template", "hub", args...)...)
		assert.ErrorContains(t, err, want)
	}
}

func TestRemovingTheChartOrTheKustomizationLeavesWorkloadsRunning(t *testing.T) {
	fleet, err := sandbox.StartFleet(t.Context(), sandbox.FleetOptions{
		HubArgs: []string{"--leader-elect=false"}, AgentArgs: []string{"--leader-elect=false", "--heartbeat-interval=1s"},
		Members: []sandbox.MemberOptions{{Name: "a"}},
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, fleet.Stop()) })
	s := story.New(t, fleet)
	s.Policy("chat", `{}`)
	s.Create(s.Set("chat", 2))
	s.Ready("chat")
	recording := s.Record("chat")

	clusters := map[string]*sandbox.Cluster{"hub": fleet.Hub, "agent": fleet.Member("a").Cluster}
	// The hub goes last, as the join needs it.
	for _, role := range []string{"agent", "hub"} {
		cluster := clusters[role]
		on := "--kubeconfig=" + cluster.Kubeconfig
		must(t, "helm", chart("install", role, on, "--take-ownership", "--force-conflicts")...)
		if role == "hub" {
			refused, err := cluster.Fedset(t.Context(), "init", "--image=other:v2")
			require.NoError(t, err)
			assert.Contains(t, refused.Stderr, "upgrade it with Helm")
		} else {
			joined, err := cluster.Fedset(t.Context(), fleet.Member("a").JoinCommand()...)
			require.NoError(t, err)
			assert.Zero(t, joined.ExitCode)
			assert.Contains(t, joined.Stderr, `Leaving the CRDs and RBAC to the Helm release "fedset"`)
		}
		must(t, "helm", "uninstall", "fedset", "-n", "fedset-system", on)
		must(t, "kubectl", on, "apply", "-k", "config/"+role)
		must(t, "kubectl", on, "delete", "-k", "config/"+role)

		set := s.Ref("chat")
		require.NoError(t, cluster.Client.Get(t.Context(), client.ObjectKeyFromObject(set), set))
		assert.Nil(t, set.DeletionTimestamp, role)
	}
	assert.Equal(t, story.Extremes{FewestAvailable: 2, MostRunning: 2}, recording.Extremes())
}
