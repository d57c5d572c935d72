// Package plan_test holds what fedset plan says against what a real hub then does.
package plan_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/cmd/plan"
	"github.com/fedset/fedset/test/sandbox"
	"github.com/fedset/fedset/test/story"
)

var fleet *sandbox.Fleet

func TestMain(m *testing.M) {
	story.Main(m, &fleet, sandbox.FleetOptions{Audit: true, Members: []sandbox.MemberOptions{
		{Name: "a", Cluster: sandbox.ClusterOptions{Nodes: []sandbox.Node{{GPUs: 8}, {GPUs: 8}, {GPUs: 4}}}},
		{Name: "b", Cluster: sandbox.ClusterOptions{Nodes: slices.Repeat([]sandbox.Node{{GPUs: 8}}, 8)}},
	}})
}

const (
	policyYAML = "apiVersion: fedset.io/v1alpha1\nkind: PlacementPolicy\nmetadata: {name: gpu}\nspec: %s\n"
	setYAML    = `apiVersion: workloads.x-k8s.io/v1alpha1
kind: InstanceSet
metadata: {name: chat, labels: {fedset.io/policy: gpu}}
spec:
  replicas: %d
  instanceTemplate:
    components:
    - name: main
      template: {spec: {containers: [{name: server, image: "server:v1", resources: {limits: {nvidia.com/gpu: 8}}}]}}
`
)

func file(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// preview plans the files, which must touch one set.
func preview(t require.TestingT, s *story.Story, files ...string) plan.Set {
	args := []string{"plan", "-o", "json", "-n", s.Namespace}
	for _, path := range files {
		args = append(args, "-f", path)
	}
	result, err := fleet.Fedset(s.T.Context(), args...)
	require.NoError(t, err)
	require.Zero(t, result.ExitCode, result.Stderr)
	var p plan.Plan
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &p))
	require.Len(t, p.Sets, 1)
	return p.Sets[0]
}

// comesTrue applies a file, and waits for the Pods and the status that were planned.
func comesTrue(s *story.Story, planned plan.Set, path string) {
	s.T.Helper()
	s.Kubectl("apply", "-f", path)
	split, reasons := story.Split{}, map[string]string{}
	for _, c := range planned.Clusters {
		if c.Replicas > 0 {
			split[c.Name], reasons[c.Name] = int(c.Replicas), c.Reason
		}
	}
	s.Runs("chat", split)
	s.Status("chat", func(c *assert.CollectT, status *workloads.InstanceSetStatus) {
		messages := map[string]string{}
		for _, cluster := range status.Clusters {
			messages[cluster.Name] = cluster.Message
		}
		assert.Equal(c, reasons, messages)
		assert.Equal(c, planned.Unplaced, status.UnplacedReplicas)
		assert.Equal(c, planned.Replicas-planned.Unplaced, status.AvailableReplicas)
	})
}

func nowAndThen(set plan.Set) (text string) {
	for _, c := range set.Clusters {
		text += fmt.Sprintf("%s %d>%d, ", c.Name, c.Current, c.Replicas)
	}
	return text + fmt.Sprintf("unplaced %d", set.Unplaced)
}

func TestThePlanComesTrue(t *testing.T) {
	s := story.New(t, fleet)
	create := file(t, fmt.Sprintf(policyYAML+"---\n"+setYAML, "{}", 6))
	s.Eventually(func(c *assert.CollectT) {
		assert.Equal(c, "a 0>2, b 0>4, unplaced 0", nowAndThen(preview(c, s, create)))
	})
	assert.Empty(t, s.Kubectl("get", "instancesets,placementpolicies", "-o", "name"))
	planned := preview(t, s, create)
	assert.Contains(t, planned.Clusters[0].Reason, "room for 2")
	comesTrue(s, planned, create)

	scale := file(t, fmt.Sprintf(setYAML, 12))
	move := file(t, fmt.Sprintf(policyYAML, "{clusters: [{names: [a], maxReplicas: 1}, {names: [b]}]}"))
	const kinds = "memberclusters,memberreports,placementpolicies,instancesets"
	before, err := fleet.Hub.Writes()
	require.NoError(t, err)
	for path, want := range map[string]string{
		create: "a 2>2, b 4>4, unplaced 0", scale: "a 2>2, b 4>8, unplaced 2", move: "a 2>1, b 4>5, unplaced 0",
	} {
		// Members report their room at their own pace, and the plan follows the reports.
		s.Eventually(func(c *assert.CollectT) {
			live := preview(c, s, path)
			assert.Equal(c, want, nowAndThen(live))
			for _, dumped := range []string{kinds + ",assignments", kinds} {
				dump, err := fleet.Hub.Kubectl("get", dumped, "-A", "-o", "yaml")
				require.NoError(c, err)
				assert.Equal(c, live, preview(c, s, file(t, dump), path), dumped)
			}
		})
	}
	after, err := fleet.Hub.Writes()
	require.NoError(t, err)
	admin := s.Kubectl("auth", "whoami", "-o", "jsonpath={.status.userInfo.username}")
	require.NotEmpty(t, before.Only(sandbox.WriteFilter{User: admin}))
	assert.Empty(t, after[len(before):].Only(sandbox.WriteFilter{User: admin}))

	comesTrue(s, preview(t, s, move), move)
	comesTrue(s, preview(t, s, scale), scale)
}
