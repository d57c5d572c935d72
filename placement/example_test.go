package placement_test

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/placement"
)

// Each replica is two Pods of 8 GPUs. The cluster with 32 GPUs free, four to a node, holds none.
func Example() {
	worker := corev1.Container{Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("8")}}}
	gang := placement.NewGang(&workloads.InstanceSpec{Components: []workloads.Component{{
		Size:     ptr.To[int32](2),
		Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{worker}}},
	}}})
	cluster := func(name string, count int32, gpus string) placement.Cluster {
		shape := federation.NodeShape{Count: count, Free: corev1.ResourceList{"pods": resource.MustParse("110"), "nvidia.com/gpu": resource.MustParse(gpus)}}
		report := placement.NewNodes(&federation.Capacity{Groups: []federation.NodeGroup{{Shapes: []federation.NodeShape{shape}}}})
		return placement.Cluster{
			Member: &federation.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: name}},
			Room:   func() placement.Room { return report.Room(gang, nil) },
		}
	}
	clusters := []placement.Cluster{cluster("eu-1", 5, "8"), cluster("us-1", 8, "4"), cluster("ap-1", 40, "8")}

	result, err := placement.Split(placement.Request{Replicas: 6, Clusters: clusters})
	if err != nil {
		fmt.Println(err)
		return
	}
	for i, share := range result.Shares {
		fmt.Printf("%s: %d (%s)\n", clusters[i].Member.Name, share.Replicas, share.Reason())
	}
	// Output:
	// eu-1: 2 (room for 2: each replica needs 2 nodes with 8 nvidia.com/gpu free)
	// us-1: 0 (room for 0: each replica needs 2 nodes with 8 nvidia.com/gpu free)
	// ap-1: 4 (weight 1)
}
