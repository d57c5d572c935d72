package manifest_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	"github.com/fedset/fedset/cmd/manifest"
)

const (
	head     = "apiVersion: fedset.io/v1alpha1\nkind: PlacementPolicy\n"
	a        = head + "metadata:\n  name: a\n"
	b        = head + "metadata:\n  name: b\n"
	aJSON    = `{"apiVersion": "fedset.io\/v1alpha1", "kind": "PlacementPolicy", "metadata": {"name": "a"}}`
	bJSON    = `{"apiVersion": "fedset.io/v1alpha1", "kind": "PlacementPolicy", "metadata": {"name": "b"}}`
	setStart = "apiVersion: workloads.x-k8s.io/v1alpha1\nkind: InstanceSet\nmetadata: {name: s}\nspec:\n  instanceTemplate:\n    components:\n"
	main     = "    - {name: main, template: {spec: {containers: [{name: c, image: i}]}}}\n"
)

func read(text string, paths ...string) ([]manifest.Object, error) {
	objects, err := manifest.Read(append(paths, "-"), manifest.Options{Stdin: strings.NewReader(text), Recursive: true, Warn: func(string) {}})
	if err != nil {
		return nil, err
	}
	return objects, manifest.Resolve(objects, "llm")
}

func keys(objects []manifest.Object) (keys []string) {
	for _, o := range objects {
		keys = append(keys, o.GetNamespace()+"/"+o.GetName())
	}
	return keys
}

func TestFilesAsPeopleKeepThem(t *testing.T) {
	both := a + "---\n" + b
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(both, "\n", "\r\n"))
		require.NoError(t, err)
		return text
	}
	for name, text := range map[string]string{
		"documents":         both,
		"empty documents":   "# only a comment\n---\n---\n" + a + "...\n--- # next\n" + b + "---\n",
		"CRLF":              strings.ReplaceAll(both, "\n", "\r\n"),
		"joined with BOMs":  "\ufeff" + a + "\ufeff---\n" + b,
		"UTF-16 LE":         utf16(unicode.LittleEndian),
		"UTF-16 BE":         utf16(unicode.BigEndian),
		"concatenated JSON": "\ufeff" + aJSON + "\ufeff" + bJSON + "\n",
		"JSON array":        "[\n\t" + aJSON + ",\n\t" + bJSON + "]",
		"JSON among YAML":   bJSON[:strings.LastIndex(bJSON, "b")] + "a\"}}\n---\n" + b,
		"List":              "apiVersion: v1\nkind: List\nmetadata: {resourceVersion: ''}\nitems:\n- " + strings.Replace(bJSON, `"b"`, "a", 1) + "\n- " + bJSON,
		"typed list":        "apiVersion: fedset.io/v1alpha1\nkind: PlacementPolicyList\nitems: [{metadata: {name: a}}, {metadata: {name: b}}]",
		"other kinds":       both + "---\napiVersion: v1\nkind: Service\nodd: 1\n---\napiVersion: workloads.kubeblocks.io/v1\nkind: InstanceSet\n",
		"anchors and nulls": a + "spec:\n  clusters: [&r {weight: 1}, {<<: *r, weight: 2}]\n  tolerations:\n---\n" + b + "  creationTimestamp: null\nspec:\n",
	} {
		t.Run(name, func(t *testing.T) {
			objects, err := read(text)
			require.NoError(t, err)
			assert.Equal(t, []string{"llm/a", "llm/b"}, keys(objects))
		})
	}
}

func TestFolderWithOtherFiles(t *testing.T) {
	folder := t.TempDir()
	for name, text := range map[string]string{
		"a.YML": a, "sub/b.json": bJSON, "a.yaml.bak": a, ".git/a.yaml": a, "README.md": "# InstanceSet: [",
		"values.yaml": "policy: PlacementPolicy", "template.yaml": "{{ if .Values.x }}: [", "tsconfig.json": "{ // comment",
	} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(folder, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	objects, err := read("", folder, filepath.Join(folder, "a.YML"))
	require.NoError(t, err)
	assert.Equal(t, []string{"llm/a", "llm/b"}, keys(objects))

	_, err = read("", filepath.Join(folder, "gone.yaml"))
	assert.ErrorContains(t, err, "gone.yaml: ")
}

func TestDefaults(t *testing.T) {
	objects, err := read(a + "  namespace: own\nspec: {clusters: [{}]}")
	require.NoError(t, err)
	assert.Equal(t, []string{"own/a"}, keys(objects))
	policy, ok := objects[0].Object.(*federation.PlacementPolicy)
	require.True(t, ok)
	assert.Equal(t, federation.StrategyWeighted, policy.Spec.Strategy)
	assert.Equal(t, new(int32(1)), policy.Spec.Clusters[0].Weight)
}

func TestFaultsNameThePlaceAndTheField(t *testing.T) {
	for _, tc := range []struct{ text, want string }{
		{b + "---\n" + a + "spec: {clusters: [{wieght: 1}]}", `document 2 \(line 6\): PlacementPolicy a: spec.clusters\[0\].wieght: unknown field`},
		{a + "  lables: {}", `PlacementPolicy a: metadata.lables: unknown field`},
		{a + "  labels: {gpu: yes}", `metadata.labels\[gpu\]: .*quotes`},
		{head + "metadata: {name: Not_Valid}", `metadata.name: Invalid value`},
		{head, `PlacementPolicy: metadata.name: Required.*$`},
		{a + "spec: {strategy: Even}", `spec.strategy: Unsupported value: "Even"`},
		{a + "spec: {maxClusters: two}", `spec.maxClusters: .*integer`},
		{a + "spec: {clusters: [{weight: -1}]}", `spec.clusters\[0\].weight: Invalid value`},
		{a + "spec: {clusters: [{minReplicas: 3, maxReplicas: 2}]}", `spec.clusters\[0\].*minReplicas`},
		{setStart + main + main, `InstanceSet s: spec.instanceTemplate.components\[1\]: Duplicate`},
		{setStart + strings.Replace(main, "image", "imge", 1), `components\[0\].template.spec.containers\[0\].imge: unknown field`},
		{a + "spec:\n  maxClusters: 1\n  maxClusters: 2", `spec.maxClusters: duplicate key, on lines 6 and 7`},
		{a + b, `apiVersion: duplicate key, on lines 1 and 5; put ---`},
		{strings.Replace(aJSON, `"a"`, `"a", "name": "b"`, 1), `duplicate field "metadata.name"`},
		{a + "---\n" + a + "  namespace: llm", `document 2 .*PlacementPolicy a: metadata.name: .*also in standard input, document 1`},
		{`{"kind": "List", "items": [` + aJSON + `, {"apiVersion": "v1"}]}`, `items\[1\]: kind: Required`},
		{strings.Replace(a, "v1alpha1", "v1", 1), `apiVersion: "fedset.io/v1" is not served; write fedset.io/v1alpha1`},
		{strings.Replace(a, "fedset", "fedste", 1), `write fedset.io/v1alpha1`},
		{strings.Replace(setStart, "InstanceSet", "Instanceset", 1), `kind: .*write InstanceSet`},
		{a + "---\n" + b + "\tspec: {}", `invalid YAML: .*line 10 is indented with a tab`},
		{"```yaml\n" + a + "```", `line 1 is a Markdown fence`},
		{strings.Replace(a, "kind: ", "kind:\u00a0", 1), `line 2 has a no-break space`},
		{aJSON + "\n{\"a\": 1,\n}", `line 3: invalid JSON`},
		{a + "# caf\xe9", `line 5 is not UTF-8`},
		{"hello", `not a Kubernetes object`},
	} {
		_, err := read(tc.text)
		require.Error(t, err, tc.want)
		assert.Regexp(t, `^standard input.*`+tc.want, err.Error())
	}
}
