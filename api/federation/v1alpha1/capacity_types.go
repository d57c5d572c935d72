package v1alpha1

import corev1 "k8s.io/api/core/v1"

// Capacity is a member's free room by node shape. It errs on the low side, and
// leaves out nodes that are cordoned or not Ready.
type Capacity struct {
	CapacitySummary `json:",inline"`

	// groups are the nodes with room, by the labels and taints that they share.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1024
	Groups []NodeGroup `json:"groups,omitempty"`

	// omittedLabels are node labels that were left out to keep the report small.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=4096
	OmittedLabels []string `json:"omittedLabels,omitempty"`

	// counted says, by Assignment name, how many Instances had all their Pods on nodes
	// when the room was measured. The hub subtracts the rest of what it has assigned.
	// +optional
	Counted map[string]int32 `json:"counted,omitempty"`
}

// CapacitySummary is the totals over a member's usable nodes.
type CapacitySummary struct {
	// nodes is the number of nodes that are Ready and not cordoned.
	// +optional
	Nodes int32 `json:"nodes"`
	// allocatable is what those nodes offer.
	// +optional
	Allocatable corev1.ResourceList `json:"allocatable,omitempty"`
	// free is what no Pod has requested of that.
	// +optional
	Free corev1.ResourceList `json:"free,omitempty"`
}

// NodeGroup is nodes that a Pod's selectors and tolerations cannot tell apart.
type NodeGroup struct {
	// labels are the nodes' labels, less omittedLabels.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// taints are the nodes' NoSchedule and NoExecute taints.
	// +optional
	// +listType=atomic
	Taints []corev1.Taint `json:"taints,omitempty"`
	// shapes say how much is free on how many nodes.
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=1024
	Shapes []NodeShape `json:"shapes"`
}

// NodeShape is a number of nodes with at least the same room free.
type NodeShape struct {
	// count is the number of nodes.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	Count int32 `json:"count"`
	// free is the least that each has free, Pod slots included. What is not listed is 0.
	// +optional
	Free corev1.ResourceList `json:"free,omitempty"`
}
