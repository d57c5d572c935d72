package instanceset

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/member/instance"
)

// Reasons for which a set needs a person.
const (
	reasonInvalidSpec      = "InvalidSpec"
	reasonInvalidTemplate  = "InvalidTemplate"
	reasonNotInPlace       = "InPlaceUpdateImpossible"
	reasonBudget           = "DisruptionBudgetFailed"
	reasonDeadlineExceeded = "ProgressDeadlineExceeded"
)

// lastingReasons maps the refusals of an Instance that no retry cures to the set's reason for stalling.
var lastingReasons = map[string]string{
	"Invalid":                         reasonInvalidTemplate,
	instance.ReasonPodGroupCRDMissing: instance.ReasonPodGroupCRDMissing,
}

// ordinaryReasons are those for which a healthy Instance has unready Pods.
var ordinaryReasons = map[string]bool{"Starting": true, "Updating": true, "HeldUnready": true}

// faults are what went wrong in a pass.
type faults struct {
	// spec means that the set's order was not followed at all.
	spec                                       error
	notInPlace, scale, update, history, budget error
	trial                                      trial
	// blind means that the outcome of a write is unknown, so there is nothing true to report.
	blind bool
}

// problem is a reason and a message, both empty when there is none.
type problem struct{ reason, message string }

func problemOf(reason string, err error) problem {
	if err == nil {
		return problem{}
	}
	return problem{reason, err.Error()}
}

// trouble is the worst problem of each kind.
type trouble struct {
	stalled, scale, update, stuck, pods, history problem
}

func (t trouble) worst() problem {
	return cmp.Or(t.stalled, t.scale, t.update, t.stuck, t.pods, t.history)
}

// diagnose gathers the pass's faults and the Instances' errors. It goes by name,
// so that the same state gives the same words.
func (p *pass) diagnose() trouble {
	f := p.faults
	t := trouble{
		stalled: cmp.Or(problemOf(reasonInvalidSpec, f.spec), problemOf(reasonNotInPlace, f.notInPlace)),
		scale:   problemOf("DeleteRefused", f.scale),
		update:  cmp.Or(problemOf("UpdateRefused", f.update), problemOf(reasonNotInPlace, f.notInPlace)),
		history: problemOf("RevisionRefused", f.history),
	}
	if p.createRefusal != nil {
		t.scale = problemOf("CreateRefused", p.createRefusal.err)
	}
	if f.trial.refusal != nil {
		t.update = problemOf("PodsRefused", f.trial.err)
		if f.trial.lasting != "" {
			t.stalled = cmp.Or(t.stalled, problemOf(f.trial.lasting, f.trial.err))
		}
	}

	wanted := map[string]bool{}
	for _, target := range p.goal.Targets {
		wanted[target.Revision] = target.Replicas > 0
	}
	for _, name := range slices.Sorted(maps.Keys(p.instances)) {
		in := p.instances[name]
		scale := instanceProblem(in, trueCondition(in, workloads.ConditionFailedScale))
		update := instanceProblem(in, trueCondition(in, workloads.ConditionFailedUpdate))
		for _, refusal := range []problem{scale, update} {
			if reason := lastingReasons[refusal.reason]; reason != "" && wanted[p.history.idOf(in)] {
				t.stalled = cmp.Or(t.stalled, problem{reason, refusal.message})
			}
		}
		t.scale, t.update = cmp.Or(t.scale, scale), cmp.Or(t.update, update)
		t.stuck = cmp.Or(t.stuck, instanceProblem(in, trueCondition(in, workloads.ConditionStuck)))
		t.pods = cmp.Or(t.pods, instanceProblem(in, failingPods(in)))
	}
	t.stalled = cmp.Or(t.stalled, problemOf(reasonBudget, f.budget))
	return t
}

func instanceProblem(in *workloads.Instance, c *metav1.Condition) problem {
	if c == nil {
		return problem{}
	}
	return problem{c.Reason, "Instance " + in.Name + ": " + c.Message}
}

// failingPods returns the condition that says why an Instance's Pods are unready, unless that is ordinary.
func failingPods(in *workloads.Instance) *metav1.Condition {
	c := meta.FindStatusCondition(in.Status.Conditions, workloads.ConditionAllPodsReady)
	if c == nil || c.Status != metav1.ConditionFalse || ordinaryReasons[c.Reason] || in.Status.ObservedGeneration != in.Generation {
		return nil
	}
	return c
}
