package federation_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/test/story"
)

func TestStuckReplicaMovesAndStays(t *testing.T) {
	t.Parallel()
	for name, obstruct := range map[string]func(*story.Story, *corev1.Container){
		"missing Secret": func(s *story.Story, container *corev1.Container) {
			container.EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "key"}}}}
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: "key"}}
			require.NoError(s.T, fleet.Member("b").Client.Create(s.T.Context(), secret))
		},
		"admission": func(s *story.Story, _ *corev1.Container) {
			s.Patch(fleet.Member("a").Cluster, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}},
				`{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := story.New(t, fleet)
			launch(s, "chat", 2, `{clusters: [{names: [a, b]}], failover: {unschedulableSeconds: 2}}`, func(set *workloads.InstanceSet) {
				obstruct(s, &set.Spec.InstanceTemplate.Components[0].Template.Spec.Containers[0])
			})
			s.Runs("chat", story.Split{"b": 2})
			s.Ready("chat")

			// An even split would give the next replica to a.
			recording := s.Record("chat")
			s.Scale("chat", 3)
			s.Status("chat", func(c *assert.CollectT, status *workloads.InstanceSetStatus) {
				for _, cluster := range status.Clusters {
					assert.False(t, cluster.Name == "a" && cluster.DesiredReplicas > 0, "a replica went back to a")
				}
				assert.EqualValues(c, 3, status.AvailableReplicas)
			})
			assert.Equal(t, story.Extremes{FewestAvailable: 2, MostRunning: 3, Created: 1}, recording.Extremes())
		})
	}
}
