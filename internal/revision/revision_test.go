package revision_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/revision"
)

func parse(t *testing.T, text string) *workloads.InstanceSpec {
	t.Helper()
	var spec workloads.InstanceSpec
	require.NoError(t, json.Unmarshal([]byte(text), &spec))
	return &spec
}

const plain = `{"components":[{"name":"a","template":{"spec":{"containers":[{"name":"c","image":"i:1","ports":[{"containerPort":80}]}]}}}]}`

// If this fails, hubs and agents of different releases disagree. Fix the code, never the values.
func TestHashIsPinned(t *testing.T) {
	assert.Equal(t,
		`{"components":[{"name":"a","size":1,"template":{"spec":{"containers":[{"image":"i:1","name":"c","ports":[{"containerPort":80,"protocol":"TCP"}]}]}}}],"readyPolicy":"AllPodReady","restartPolicy":"None"}`,
		string(revision.Canonical(revision.Normalize(parse(t, plain)))))
	assert.Equal(t, "xkprp7d5f3", revision.Hash(parse(t, plain)))
	assert.Equal(t, "pff290fdk1", revision.Hash(parse(t, `{
		"restartPolicy":"RecreateInstanceOnPodRestart","podGroupPolicy":{"kubeScheduling":{}},
		"components":[{"name":"worker","size":4,"serviceName":"peers","template":{
			"metadata":{"labels":{"app":"chat"},"annotations":{"note":"a<b"}},
			"spec":{"nodeSelector":{"pool":"gpu"},"tolerations":[{"operator":"Exists"}],
				"volumes":[{"name":"shm","emptyDir":{}}],
				"containers":[{"name":"main","image":"server:1","args":["--port","80"],
					"env":[{"name":"IP","valueFrom":{"fieldRef":{"fieldPath":"status.podIP"}}}],
					"readinessProbe":{"httpGet":{"port":80}},
					"resources":{"limits":{"cpu":"0.5","memory":"1Gi","nvidia.com/gpu":8}}}]}}}]}`)))
}

func TestSpellingsOfOneTemplateAreEqual(t *testing.T) {
	spelt := parse(t, `{"readyPolicy":"InstanceReadyOnAllPodReady","restartPolicy":"None","podGroupPolicy":{},
		"components":[{"name":"a","size":1,"template":{"metadata":{"creationTimestamp":null,"labels":{}},
		"spec":{"containers":[{"name":"c","image":"i:1","resources":{},"ports":[{"containerPort":80,"protocol":"TCP"}]}]}}}]}`)
	before := spelt.DeepCopy()
	assert.True(t, revision.Equal(parse(t, plain), spelt))
	assert.Equal(t, revision.Hash(parse(t, plain)), revision.Hash(spelt))
	assert.Equal(t, before, spelt, "the argument must not change")

	other := parse(t, plain)
	other.Components[0].Template.Spec.Containers[0].Image = "i:2"
	assert.False(t, revision.Equal(spelt, other))
	assert.NotEqual(t, revision.Hash(spelt), revision.Hash(other))
}

func TestCanonicalDropsOnlyWhatMeansNothing(t *testing.T) {
	value := json.RawMessage(`{"z":9007199254740993,"metadata":{"creationTimestamp":null},"resources":{},"labelSelector":{}}`)
	assert.Equal(t, `{"labelSelector":{},"z":9007199254740993}`, string(revision.Canonical(value)))
}
