package fleet

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

func TestDroppedMemberGetsNoTemplateByClaimingToBeAhead(t *testing.T) {
	current, err := renderFor(t, "dropped")
	require.NoError(t, err)
	for name, claim := range map[string][]workloads.GrantedRevision{
		"nothing": nil, "an old template": {{Name: "old"}}, "the current template": {{Name: current.name}},
	} {
		decision := Decide(Input{
			Set: &workloads.InstanceSet{
				ObjectMeta: metav1.ObjectMeta{Name: "chat", Labels: map[string]string{federation.PolicyLabel: "chat"}},
				Spec:       workloads.InstanceSetSpec{Replicas: new(int32(0)), InstanceTemplate: template()},
			},
			Policy: &federation.PlacementPolicy{Spec: federation.PlacementPolicySpec{
				Clusters: []federation.ClusterRule{{ClusterMatch: federation.ClusterMatch{Names: []string{"trusted"}}}},
			}},
			Members: []Member{{
				Cluster: &federation.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: "dropped"}}, Health: Health{Joined: true, Heard: true},
				Assignment: &federation.Assignment{
					Spec:   federation.AssignmentSpec{Remove: federation.RemovalDelete, Grant: workloads.Grant{Sequence: 2, ID: "x.y"}},
					Status: federation.AssignmentStatus{Ahead: &federation.Holding{Sequence: 9, Revisions: claim}},
				},
			}},
		})
		require.Len(t, decision.Orders, 1, name)
		require.Len(t, decision.Orders[0].Spec.Grant.Revisions, 1, name)
		assert.Nil(t, decision.Orders[0].Spec.Grant.Revisions[0].Template, name)
	}
}

func TestPartitionHoldsForACopyThatIsFoundAfterTheFirstOrder(t *testing.T) {
	set := &workloads.InstanceSet{
		ObjectMeta: metav1.ObjectMeta{Name: "chat", Labels: map[string]string{federation.PolicyLabel: "chat"}},
		Spec:       workloads.InstanceSetSpec{Replicas: new(int32(3)), InstanceTemplate: template()},
	}
	set.Spec.UpdateStrategy.Partition = new(intstr.FromInt32(2))
	members := []Member{{Cluster: &federation.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, Health: Health{Joined: true, Heard: true}}}
	a := &federation.Assignment{}
	decide := func() {
		d := Decide(Input{Set: set, Policy: &federation.PlacementPolicy{}, Members: members})
		for _, order := range d.Orders {
			a.Spec, members[0].Assignment = *order.Spec, a
		}
		set.Status = d.Status
	}
	decide()
	update := a.Spec.Grant.Revisions[0].Name
	a.Status.Ahead = &federation.Holding{Replicas: 3, Revisions: []workloads.GrantedRevision{{Name: "old", Replicas: 2}, {Name: update, Replicas: 1}}}
	decide()
	set.Annotations = map[string]string{federation.ResumeAnnotation: set.Status.Fleet.ResumeToken}
	decide()
	require.True(t, a.Spec.Adopt)

	a.Status = federation.AssignmentStatus{GrantStatus: workloads.GrantStatus{
		Sequence:  a.Spec.Grant.Sequence,
		Revisions: []workloads.RevisionStatus{{Name: "old", Replicas: 2, Ready: 2, Available: 2}, {Name: update, Replicas: 1, Ready: 1, Available: 1}},
	}}
	decide()
	assert.Equal(t, workloads.GrantedRevision{Name: "old", Replicas: 2}, a.Spec.Grant.Revisions[0])
}
