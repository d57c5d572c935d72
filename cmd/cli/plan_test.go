package cli

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPlanExitCodes(t *testing.T) {
	const sample, clusters = " -f ../../config/samples/quickstart.yaml", " -f ../plan/testdata/fleet.yaml"
	code, stdout, stderr := run(t, "fedset plan -o json --kubeconfig does-not-exist"+sample+clusters)
	assert.Zero(t, code, stderr)
	assert.Contains(t, stdout, `{"sets":[{"namespace":"default","name":"chat","unplaced":0,"clusters":[{"name":"eu-1","replicas":7,"reason":"weight 3"`)

	const stdin = " -f -"
	for args, want := range map[string]string{
		"":                     "-f FILE",
		sample:                 "add a file of MemberClusters",
		sample + " other.yaml": "put -f before each file",
		sample + " -o yaml":    "use table or json",
		sample + " -n Bad":     `--namespace "Bad"`,
		stdin:                  "found no InstanceSet or PlacementPolicy",
	} {
		code, stdout, stderr := run(t, "fedset plan"+args)
		assert.Equal(t, 1, code, args)
		assert.Empty(t, stdout, args)
		assert.Contains(t, stderr, want)
	}
}
