package instanceset

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

func TestWorstIsBoundedStableAndSilentOnHealthyStarts(t *testing.T) {
	with := func(name string, c metav1.Condition) *workloads.Instance {
		return &workloads.Instance{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: workloads.InstanceStatus{Conditions: []metav1.Condition{c}}}
	}
	unready := func(name, reason, message string) *workloads.Instance {
		return with(name, metav1.Condition{Type: workloads.ConditionAllPodsReady, Status: metav1.ConditionFalse, Reason: reason, Message: message})
	}
	all := []*workloads.Instance{unready("a", "Starting", ""), unready("b", "Updating", ""), unready("c", "ReadinessGateClosed", "")}
	assert.Nil(t, Worst(slices.Values(all)))

	all = append(all,
		unready("d", "CrashLoopBackOff", "container x of Pod d-server-0 exits"),
		unready("e", "CrashLoopBackOff", "container x of Pod e-server-0 exits"),
		with("f", metav1.Condition{Type: workloads.ConditionStuck, Status: metav1.ConditionTrue, Reason: "Unschedulable", Message: "no Pod fits\n"}),
		with("g", metav1.Condition{Type: workloads.ConditionFailedScale, Status: metav1.ConditionTrue, Reason: "Forbidden", Message: strings.Repeat("x", 999)}))
	want := []workloads.InstanceTrouble{
		{Name: "g", Reason: "Forbidden", Message: strings.Repeat("x", 253) + "..."},
		{Name: "f", Reason: "Unschedulable", Message: "no Pod fits "},
		{Name: "d", Pod: "d-server-0", Reason: "CrashLoopBackOff", Message: "container x of Pod d-server-0 exits"},
	}
	assert.Equal(t, want, Worst(slices.Values(all)))
	slices.Reverse(all)
	assert.Equal(t, want, Worst(slices.Values(all)))
}
