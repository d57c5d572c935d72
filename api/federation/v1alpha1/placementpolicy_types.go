package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// PlacementPolicy says how the InstanceSets that name it in their
// fedset.io/policy label are divided over the fleet.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:categories=fedset
// +kubebuilder:printcolumn:name="Strategy",type=string,JSONPath=`.spec.strategy`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="metadata.name: use at most 63 characters"
type PlacementPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec holds the rules. An empty spec divides evenly over all clusters.
	// +optional
	// +kubebuilder:default={}
	Spec PlacementPolicySpec `json:"spec,omitzero"`
}

// PlacementPolicySpec holds the rules of a policy.
type PlacementPolicySpec struct {
	// strategy divides replicas among clusters. Weighted follows the weights.
	// +optional
	// +kubebuilder:default=Weighted
	Strategy Strategy `json:"strategy,omitempty"`

	// clusters are the rules. The first that matches a cluster counts, and a cluster
	// that matches none is not used. With no rules, all clusters are used.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	Clusters []ClusterRule `json:"clusters,omitempty"`
}

// Strategy divides replicas among clusters of one priority.
// +kubebuilder:validation:Enum=Weighted
type Strategy string

// Values of Strategy.
const (
	StrategyWeighted Strategy = "Weighted"
)

// ClusterMatch picks clusters. With names and selector both must match; with neither, any cluster does.
type ClusterMatch struct {
	// names lists MemberClusters.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=48
	Names []string `json:"names,omitempty"`
	// selector matches the labels of MemberClusters.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`
}

// ClusterRule applies to each cluster that it matches.
type ClusterRule struct {
	ClusterMatch `json:",inline"`

	// weight is the share of each matching cluster.
	// +optional
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1000000
	Weight *int32 `json:"weight,omitempty"`
}

// PlacementPolicyList is a list of PlacementPolicies.
// +kubebuilder:object:root=true
type PlacementPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []PlacementPolicy `json:"items"`
}
