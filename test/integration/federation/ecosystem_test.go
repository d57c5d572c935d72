package federation_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/test/story"
)

// kstatus is how Flux and Helm read an object.
func kstatus(t *testing.T, set *workloads.InstanceSet) status.Status {
	t.Helper()
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(set)
	require.NoError(t, err)
	object := &unstructured.Unstructured{Object: fields}
	object.SetGroupVersionKind(workloads.GroupVersion.WithKind("InstanceSet"))
	result, err := status.Compute(object)
	require.NoError(t, err)
	return result.Status
}

func TestKstatusSeesProgressSuccessAndFailure(t *testing.T) {
	t.Parallel()
	s := story.New(t, fleet)
	s.Policy("chat", `{}`)
	set := s.Set("chat", 3)
	s.Create(set)
	assert.Equal(t, status.InProgressStatus, kstatus(t, set), "as created, before the hub has seen it")
	assert.Equal(t, status.CurrentStatus, kstatus(t, s.Ready("chat")))
	assert.Len(t, s.UIDs("chat"), 3)

	s.Patch(fleet.Hub, set, `{"spec":{"replicas":4}}`)
	assert.Equal(t, status.InProgressStatus, kstatus(t, set), "as edited, with the old Ready still on it")
	s.Ready("chat")

	s.SetImage("chat", "server:never-ready")
	assert.Equal(t, status.InProgressStatus, kstatus(t, s.Condition("chat", workloads.ConditionReconciling, "Updating")))
	s.Patch(fleet.Hub, set, `{"spec":{"progressDeadlineSeconds":1}}`)
	assert.Equal(t, status.FailedStatus, kstatus(t, s.Condition("chat", workloads.ConditionStalled, "ProgressDeadlineExceeded")))

	s.SetImage("chat", "server:v2")
	assert.Equal(t, status.CurrentStatus, kstatus(t, s.Ready("chat")))
	assert.Equal(t, map[string]int{"server:v2": 4}, s.Images(t, "chat"))
}

func TestAutoscalerIsNeverFought(t *testing.T) {
	t.Parallel()
	s := running(t, `{}`, story.Split{"a": 1, "b": 1, "c": 1})
	scales := fleet.Hub.Client.SubResource("scale")
	for _, replicas := range []int32{9, 0, 6} {
		require.NoError(t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			scale := &autoscalingv1.Scale{}
			if err := scales.Get(t.Context(), s.Ref("chat"), scale); err != nil {
				return err
			}
			scale.Spec.Replicas = replicas
			return scales.Update(t.Context(), s.Ref("chat"), client.WithSubResourceBody(scale))
		}))
		s.Ready("chat")
		scale := &autoscalingv1.Scale{}
		require.NoError(t, scales.Get(t.Context(), s.Ref("chat"), scale))
		assert.Equal(t, []int32{replicas, replicas}, []int32{scale.Spec.Replicas, scale.Status.Replicas})
		assert.NotEmpty(t, scale.Status.Selector)
		assert.Len(t, s.UIDs("chat"), int(replicas))
	}
	assert.EqualValues(t, 4, s.Ready("chat").Generation, "nobody else wrote the spec")
}
