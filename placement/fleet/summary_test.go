package fleet

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

func TestRefusalOfAnEarlierOrderDoesNotStallTheRepair(t *testing.T) {
	set := &workloads.InstanceSet{
		ObjectMeta: metav1.ObjectMeta{Name: "chat", Labels: map[string]string{federation.PolicyLabel: "chat"}},
		Spec:       workloads.InstanceSetSpec{InstanceTemplate: template()},
	}
	members := []Member{{Cluster: &federation.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, Health: Health{Joined: true, Heard: true}}}
	a := &federation.Assignment{}
	stalls := func() bool {
		d := Decide(Input{Set: set, Policy: &federation.PlacementPolicy{}, Members: members})
		for _, order := range d.Orders {
			a.Spec, members[0].Assignment = *order.Spec, a
		}
		set.Status = d.Status
		return meta.IsStatusConditionTrue(d.Status.Conditions, workloads.ConditionStalled)
	}
	require.False(t, stalls())
	a.Status.GrantStatus = workloads.GrantStatus{Sequence: 1, StalledReason: "InvalidTemplate", StalledSequence: 1}
	require.True(t, stalls())

	set.Spec.InstanceTemplate.Components[0].Template.Spec.Hostname = "mended"
	assert.False(t, stalls(), "as the order is given")
	assert.False(t, stalls(), "until the member has seen it")
	a.Status.StalledSequence = a.Spec.Grant.Sequence
	assert.True(t, stalls(), "if it refuses that too")
}
