package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// InstanceSetStatus is the observed state of a set. On a hub the counts are
// summed over the members that are heard.
type InstanceSetStatus struct {
	// observedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// replicas is the number of Instances, surge and surplus included.
	// +optional
	Replicas int32 `json:"replicas"`
	// scaleReplicas is replicas without surge and surplus. The scale subresource shows it.
	// +optional
	ScaleReplicas int32 `json:"scaleReplicas"`
	// readyReplicas is the number of ready Instances.
	// +optional
	ReadyReplicas int32 `json:"readyReplicas"`
	// availableReplicas is the number of Instances that have been ready for minReadySeconds.
	// +optional
	AvailableReplicas int32 `json:"availableReplicas"`
	// currentReplicas is the number of Instances at currentRevision.
	// +optional
	CurrentReplicas int32 `json:"currentReplicas"`
	// updatedReplicas is the number of Instances at updateRevision.
	// +optional
	UpdatedReplicas int32 `json:"updatedReplicas"`
	// updatedReadyReplicas is the number of ready Instances at updateRevision.
	// +optional
	UpdatedReadyReplicas int32 `json:"updatedReadyReplicas"`
	// updatedAvailableReplicas is the number of available Instances at updateRevision.
	// +optional
	UpdatedAvailableReplicas int32 `json:"updatedAvailableReplicas"`
	// expectedUpdatedReplicas is how many Instances the partition lets reach updateRevision.
	// +optional
	ExpectedUpdatedReplicas int32 `json:"expectedUpdatedReplicas"`
	// currentRevision is the last revision that was rolled out in full.
	// +optional
	CurrentRevision string `json:"currentRevision,omitempty"`
	// updateRevision is the revision of the template.
	// +optional
	UpdateRevision string `json:"updateRevision,omitempty"`
	// collisionCount counts clashes between the hashes of different templates.
	// +optional
	CollisionCount *int32 `json:"collisionCount,omitempty"`
	// labelSelector selects one Pod of each Instance, for autoscalers.
	// +optional
	LabelSelector string `json:"labelSelector,omitempty"`
	// lastProgressTime is when progressDeadlineSeconds last started to count. It is
	// empty while the set is settled or the clock is stopped.
	// +optional
	LastProgressTime *metav1.Time `json:"lastProgressTime,omitempty"`
	// conditions are Ready, Available, Reconciling, Stalled, FailedScale and FailedUpdate.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// unplacedReplicas is the number of replicas that wait on the hub for a cluster.
	// +optional
	UnplacedReplicas int32 `json:"unplacedReplicas,omitempty"`
	// unknownReplicas is the number of replicas in silent members.
	// +optional
	UnknownReplicas int32 `json:"unknownReplicas,omitempty"`
	// clusters lists, on a hub, the members with replicas or pending work.
	// +optional
	// +listType=atomic
	Clusters []ClusterStatus `json:"clusters,omitempty"`
	// fleet is what the hub remembers between passes. It is not for other programs to read.
	// +optional
	Fleet *FleetState `json:"fleet,omitempty"`
	// grant answers spec.grant on a member's copy. It is protocol between hub and agent.
	// +optional
	Grant *GrantStatus `json:"grant,omitempty"`
}

// ClusterStatus is one member's share of a federated set.
type ClusterStatus struct {
	// name is the MemberCluster's name.
	Name string `json:"name"`
	// desiredReplicas is the share that placement gave this member.
	DesiredReplicas int32 `json:"desiredReplicas"`
	// replicas is the number of Instances there.
	Replicas int32 `json:"replicas"`
	// readyReplicas is the number of ready Instances there.
	ReadyReplicas int32 `json:"readyReplicas"`
	// availableReplicas is the number of available Instances there.
	AvailableReplicas int32 `json:"availableReplicas"`
	// updatedReplicas is the number of Instances there at updateRevision.
	UpdatedReplicas int32 `json:"updatedReplicas"`
	// message is the member's trouble if it has any, and else the reason for its share.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Message string `json:"message,omitempty"`
}

// FleetState is what the hub cannot work out again from other objects.
type FleetState struct {
	// inputs is a digest of the policy and clusters that the split last followed.
	// +optional
	Inputs string `json:"inputs,omitempty"`
	// policyGeneration is the generation of the policy that this status follows.
	// +optional
	PolicyGeneration int64 `json:"policyGeneration,omitempty"`
	// rebalanced is the last value of fedset.io/rebalance-requested-at that was acted on.
	// +optional
	Rebalanced string `json:"rebalanced,omitempty"`
	// rebalancing is true while replicas that a manual rebalance is to move have nowhere to go.
	// +optional
	Rebalancing bool `json:"rebalancing,omitempty"`
	// awaited lists the clusters that missed their share, and get it when they can take it.
	// +optional
	// +listType=atomic
	Awaited []AwaitedCluster `json:"awaited,omitempty"`
	// avoided lists the clusters where replicas got stuck.
	// +optional
	// +listType=atomic
	Avoided []AvoidedCluster `json:"avoided,omitempty"`
	// previousRevision was currentRevision before the last complete rollout.
	// +optional
	PreviousRevision string `json:"previousRevision,omitempty"`
	// stages is how far the rollout of updateRevision has come.
	// +optional
	Stages *StageProgress `json:"stages,omitempty"`
	// resumeToken is set while the hub is behind its members. `fedset rollout resume` quotes it.
	// +optional
	ResumeToken string `json:"resumeToken,omitempty"`
}

// AwaitedCluster is a cluster that missed its share.
type AwaitedCluster struct {
	// name is the MemberCluster's name.
	Name string `json:"name"`
	// failedOver is true if its replicas were replaced elsewhere.
	// +optional
	FailedOver bool `json:"failedOver,omitempty"`
}

// AvoidedCluster is a cluster where replicas got stuck.
type AvoidedCluster struct {
	// name is the MemberCluster's name.
	Name string `json:"name"`
	// limit is how many replicas did start there.
	Limit int32 `json:"limit"`
	// since is when the limit was set.
	Since metav1.Time `json:"since"`
}

// StageProgress is how far a staged rollout has come.
type StageProgress struct {
	// passed names the stages that are done and soaked.
	// +optional
	// +listType=atomic
	Passed []string `json:"passed,omitempty"`
	// open names the stage that is being updated or soaked.
	// +optional
	Open string `json:"open,omitempty"`
	// soakingSince is when the open stage was last found complete.
	// +optional
	SoakingSince *metav1.Time `json:"soakingSince,omitempty"`
}
