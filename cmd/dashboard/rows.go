package dashboard

import (
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/cmd/inspect"
)

// level orders rows: what needs a person comes first.
type level int

const (
	blocked level = iota
	degraded
	working
	healthy
)

// standing is what a row says first.
type standing struct {
	Name    string `json:"name"`
	Level   level  `json:"level"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

type clusterRow struct {
	standing
	Cordoned bool `json:"cordoned"`
	Draining bool `json:"draining"`
	// Ready is false for a member whose other figures are only the last that it reported.
	Ready    bool  `json:"ready"`
	Nodes    int32 `json:"nodes"`
	GPUs     int64 `json:"gpus"`
	FreeGPUs int64 `json:"freeGPUs"`
	Replicas int64 `json:"replicas"`
}

func newClusterRow(cluster *federation.MemberCluster) clusterRow {
	row := clusterRow{
		standing: standing{Name: cluster.Name, Level: blocked, Reason: "Unknown", Message: "the hub has not reported on this member"},
		Cordoned: cluster.Spec.Unschedulable, Draining: cluster.Spec.Drain,
		Ready: meta.IsStatusConditionTrue(cluster.Status.Conditions, federation.ConditionReady),
	}
	switch ready := meta.FindStatusCondition(cluster.Status.Conditions, federation.ConditionReady); {
	case row.Ready:
		row.Level, row.Reason, row.Message = healthy, "Ready", ""
		if row.Cordoned || row.Draining {
			row.Level = working
		}
	case ready != nil:
		row.Reason, row.Message = ready.Reason, ready.Message
	}
	if capacity := cluster.Status.Capacity; capacity != nil {
		row.Nodes, row.GPUs, row.FreeGPUs = capacity.Nodes, inspect.GPUs(capacity.Allocatable), inspect.GPUs(capacity.Free)
	}
	return row
}

type setRow struct {
	standing
	Policy          string                    `json:"policy"`
	Desired         int32                     `json:"desired"`
	Available       int32                     `json:"available"`
	Updated         int32                     `json:"updated"`
	Unplaced        int32                     `json:"unplaced"`
	Unknown         int32                     `json:"unknown"`
	CurrentRevision string                    `json:"currentRevision"`
	UpdateRevision  string                    `json:"updateRevision"`
	Stages          *workloads.StageProgress  `json:"stages,omitempty"`
	Clusters        []workloads.ClusterStatus `json:"clusters,omitempty"`
}

func newSetRow(set *workloads.InstanceSet) setRow {
	status := &set.Status
	row := setRow{
		standing: standing{Name: set.Namespace + "/" + set.Name, Level: working},
		Policy:   set.Labels[federation.PolicyLabel], Desired: ptr.Deref(set.Spec.Replicas, 1),
		Available: status.AvailableReplicas, Updated: status.UpdatedReplicas,
		Unplaced: status.UnplacedReplicas, Unknown: status.UnknownReplicas,
		CurrentRevision: status.CurrentRevision, UpdateRevision: status.UpdateRevision, Clusters: status.Clusters,
	}
	if status.Fleet != nil {
		row.Stages = status.Fleet.Stages
	}
	ready := meta.FindStatusCondition(status.Conditions, workloads.ConditionReady)
	if ready != nil {
		row.Reason, row.Message = ready.Reason, ready.Message
	}
	switch {
	case meta.IsStatusConditionTrue(status.Conditions, workloads.ConditionStalled):
		stalled := meta.FindStatusCondition(status.Conditions, workloads.ConditionStalled)
		row.Level, row.Reason, row.Message = blocked, stalled.Reason, stalled.Message
	case ready == nil || status.ObservedGeneration < set.Generation:
		row.Reason, row.Message = "Pending", "the hub has not acted on the latest spec yet"
	case meta.IsStatusConditionTrue(status.Conditions, workloads.ConditionReady):
		row.Level, row.Reason = healthy, "Ready"
	case row.Unplaced > 0 || row.Unknown > 0 || meta.IsStatusConditionFalse(status.Conditions, workloads.ConditionAvailable):
		row.Level = degraded
	}
	return row
}
