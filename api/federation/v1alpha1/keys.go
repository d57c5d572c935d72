package v1alpha1

// Keys on an InstanceSet on the hub.
const (
	// PolicyLabel federates a set, and names a PlacementPolicy in its namespace.
	PolicyLabel = "fedset.io/policy"
	// Finalizer holds a deleted set until its members have acted.
	Finalizer = "fedset.io/federation"
	// DeletionPolicyAnnotation, when "Orphan", leaves the copies running after the set is deleted.
	DeletionPolicyAnnotation = "fedset.io/deletion-policy"
	// ApprovedAnnotation holds STAGE=REVISION, or several with commas between, and opens those manual stages.
	ApprovedAnnotation = "fedset.io/approved"
	// RebalanceAnnotation, given a new value, moves replicas to the policy's ideal split.
	RebalanceAnnotation = "fedset.io/rebalance-requested-at"
	// ResumeAnnotation, when it equals status.fleet.resumeToken, lets a hub that is behind give orders again.
	ResumeAnnotation = "fedset.io/resume"
)

// FollowLabel on a Service on the hub names a set in its namespace, whose clusters get the Service.
const FollowLabel = "fedset.io/follow"

// Keys in a member.
const (
	// AdoptAnnotation, when "true" on a member's own set, lets the hub take it over.
	AdoptAnnotation = "fedset.io/adopt"
	// DetachAnnotation, when "true" on a copy, makes it follow its own spec.
	DetachAnnotation = "fedset.io/detach"
	// CopyAnnotation marks a copy, and holds what the agent last wrote to it. It is protocol, not user API.
	CopyAnnotation = "fedset.io/copy"
	// AcceptLabel, when "true" on a namespace, lets the agent run the hub's sets there.
	AcceptLabel = "fedset.io/accept"
)

// ConditionReady is True on a MemberCluster while its agent is heard.
const ConditionReady = "Ready"

// Reasons of a MemberCluster's Ready condition. A new leader of the hub starts from them.
const (
	ReasonAgentHeard      = "AgentHeard"
	ReasonAgentNeverHeard = "AgentNeverHeard"
	ReasonAgentSilent     = "AgentSilent"
	// ReasonWrittenOff is a silence that no longer counts towards a mass silence.
	ReasonWrittenOff = "WrittenOff"
	// ReasonWrongCluster is an agent that reports from a cluster which is not this member.
	ReasonWrongCluster = "WrongCluster"
)
