package instanceset

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/validation"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

func TestPodNamesAreHostnames(t *testing.T) {
	for _, set := range []string{"a", "chat.v1.2", strings.Repeat("s", 63), "ab." + strings.Repeat("s", 60)} {
		for _, component := range []string{"w", strings.Repeat("c", 48)} {
			spec := &workloads.InstanceSpec{Components: []workloads.Component{{Name: "a"}, {Name: component, Size: new(int32(1024))}}}
			assert.Empty(t, validation.IsDNS1123Label(namePrefix(set, spec)+"abcde-"+component+"-1023"))
		}
	}
	assert.Equal(t, "chat-", namePrefix("chat", &workloads.InstanceSpec{Components: []workloads.Component{{Name: "a"}}}))
}

func TestStoredRevisionsStayReadable(t *testing.T) {
	var data revisionData
	require.NoError(t, json.Unmarshal([]byte(`{"spec":{"instanceTemplate":{"components":[{"name":"a","size":2}]}}}`), &data))
	assert.Equal(t, []workloads.Component{{Name: "a", Size: new(int32(2))}}, data.Spec.InstanceTemplate.Components)
}
