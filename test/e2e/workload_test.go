//go:build e2e

package e2e

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/test/e2e/fleet"
)

// split: one apply on the hub runs whole Instances in the members, and the hub adds them up.
func split(s *story) {
	s.start()
	s.answers("version", "v1")
	s.reachLeaders()
	assert.Empty(s.t, s.pods(s.t, s.Hub), "the hub runs nothing")

	status := s.set(s.t).Status
	assert.Equal(s.t, []int32{replicas, replicas, replicas, replicas},
		[]int32{status.Replicas, status.ReadyReplicas, status.AvailableReplicas, status.UpdatedReplicas})
	reported := shares{}
	for _, cluster := range status.Clusters {
		reported[cluster.Name] = int(cluster.AvailableReplicas)
	}
	assert.Equal(s.t, home, reported)

	s.kubectl("delete", "instanceset", setName, "--timeout", patience.String())
	assert.Empty(s.t, s.uids(), "a deletion ends when the Pods are gone")
}

// updates: each kind of change costs what it must and no more, under one budget for the fleet.
func updates(s *story) {
	s.start()
	born := s.uids()

	s.t.Log("A new image restarts containers, and keeps Pods and their memory")
	assert.Equal(s.t, replicas-1, s.lowestDuring(func() {
		s.setImage(fleet.ServerV2)
		s.ready()
		s.answers("starts", "v1 v2")
	}))
	require.Equal(s.t, born, s.uids())

	s.t.Log("Another tag of that image is rolled out too, though the Pods' imageID stays")
	s.edit(func(spec *workloads.InstanceSetSpec) { spec.UpdateStrategy.MaxUnavailable = new(intstr.FromInt32(2)) })
	imageID := s.pods(s.t)[0].Status.ContainerStatuses[0].ImageID
	assert.GreaterOrEqual(s.t, s.lowestDuring(func() {
		s.setImage(fleet.ServerV2Again)
		s.ready()
		s.answers("starts", "v1 v2 v2")
	}), replicas-2)
	require.Equal(s.t, born, s.uids())
	assert.Equal(s.t, imageID, s.pods(s.t)[0].Status.ContainerStatuses[0].ImageID)

	s.t.Log("More CPU restarts nothing")
	assert.Equal(s.t, replicas, s.lowestDuring(func() {
		s.editPods(func(spec *corev1.PodSpec) {
			spec.Containers[0].Resources.Limits[corev1.ResourceCPU] = resource.MustParse("300m")
		})
		s.ready()
		s.everyPod(func(c *assert.CollectT, p pod) {
			granted := p.Status.ContainerStatuses[0].Resources
			require.NotNil(c, granted)
			assert.Equal(c, "300m", granted.Limits.Cpu().String())
		})
		s.answers("starts", "v1 v2 v2")
	}))
	require.Equal(s.t, born, s.uids())

	s.t.Log("Recreate replaces every Pod")
	s.edit(func(spec *workloads.InstanceSetSpec) { spec.UpdateStrategy.Type = workloads.UpdateRecreate })
	assert.GreaterOrEqual(s.t, s.lowestDuring(func() {
		s.setImage(fleet.ServerV1)
		s.ready()
		s.answers("starts", "v1")
	}), replicas-2)
	s.runs(home)
	for _, uid := range s.uids() {
		assert.NotContains(s.t, born, uid)
	}
}

// dependencies: a ConfigMap and a Secret that exist only on the hub reach the Pods, and stay current.
func dependencies(s *story) {
	hub, meta := s.clients[s.Hub], metav1.ObjectMeta{Namespace: s.namespace, Name: "model"}
	settings := &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"size": "small"}}
	secret := &corev1.Secret{ObjectMeta: meta, StringData: map[string]string{"key": "first"}}
	require.NoError(s.t, hub.Create(s.ctx, settings))
	require.NoError(s.t, hub.Create(s.ctx, secret))
	s.start()

	s.edit(func(spec *workloads.InstanceSetSpec) {
		spec.UpdateStrategy.MaxUnavailable = new(intstr.FromString("100%"))
	})
	s.editPods(func(spec *corev1.PodSpec) {
		mount := func(name string, source corev1.VolumeSource) {
			spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
			spec.Containers[0].VolumeMounts = append(spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/files/" + name})
		}
		mount("settings", corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: meta.Name}}})
		mount("secret", corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: meta.Name}})
	})
	s.ready()
	s.answers("files/settings/size", "small")
	s.answers("files/secret/key", "first")
	before := s.uids()

	settings.Data, secret.StringData = map[string]string{"size": "large"}, map[string]string{"key": "second"}
	require.NoError(s.t, hub.Update(s.ctx, settings))
	require.NoError(s.t, hub.Update(s.ctx, secret))
	s.answers("files/settings/size", "large")
	s.answers("files/secret/key", "second")
	assert.Equal(s.t, before, s.uids())
}
