package inspect

import (
	"fmt"
	"strings"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/cmd/operate"
)

// maxClusterSteps bounds the advice on single clusters, which a bad image would give for each.
const maxClusterSteps = 3

const (
	adviceRoom   = "Add room, allow more clusters in the policy, or lower spec.replicas. `fedset get clusters` shows what is free."
	advicePolicy = "Correct the PlacementPolicy as the Ready condition says. `fedset plan -f FILE` previews the change."
)

// advice is keyed by the reason of the Ready condition. SET stands for the set's name and namespace.
var advice = map[string]string{
	"AwaitingApproval":  "Open the next stage with `fedset rollout approve SET`.",
	"Paused":            "Go on with `fedset rollout resume SET`.",
	"HubBehind":         "Check that the hub's spec is the one to run, then impose it with `fedset rollout resume SET`.",
	"Unplaced":          adviceRoom,
	"NoRoom":            adviceRoom,
	"NoEligibleCluster": "Make the policy's spec.clusters match a member. `fedset get clusters -o wide` shows their labels and taints.",
	"InvalidPolicy":     advicePolicy,
	"OverrideFailed":    advicePolicy,
	"PolicyNotFound":    "Create the PlacementPolicy, or correct the set's label fedset.io/policy.",
	"NoPolicyLabel":     "Put the label fedset.io/policy back on the set.",
	"Detached":          "Remove the annotation fedset.io/detach from the member's copy once the emergency is over.",
	"MassSilence":       "Most members are silent, so check the hub's own network first. `fedset get clusters` shows which.",
}

// next says what a person can do. It is empty while the set is well, or gets there by itself.
func (d *Description) next() (steps []string) {
	set, state := d.set, standing(d.set)
	target := set.Name + " -n " + set.Namespace
	reason, stalled := strings.CutPrefix(state, "Stalled:")
	switch {
	case state == "Pending":
		controller := "agent"
		if operate.Federated(set) {
			controller = "hub"
		}
		steps = append(steps, fmt.Sprintf("The %s has not acted on the latest spec. If that lasts, run `fedset check`.", controller))
	case advice[reason] != "":
		steps = append(steps, strings.ReplaceAll(advice[reason], "SET", target))
	case stalled:
		steps = append(steps, "Correct what the Ready condition names; the set then goes on by itself.")
	}

	failing := len(d.worst) > 0
	var local []string
	if failing {
		local = append(local, d.look("this cluster", d.worst[0]))
	}
	for _, c := range set.Status.Clusters {
		switch answer := d.answers[c.Name]; {
		case d.silent(c.Name) && c.DesiredReplicas > 0:
			local = append(local, fmt.Sprintf("Check the agent in %s and its link to the hub. `fedset drain %[1]s` replaces its replicas now.", c.Name))
		case !d.silent(c.Name) && answer != nil && len(answer.WorstInstances) > 0:
			failing, local = true, append(local, d.look(c.Name, answer.WorstInstances[0]))
		}
	}
	steps = append(steps, local[:min(len(local), maxClusterSteps)]...)
	if s := &set.Status; (failing || reason == "ProgressDeadlineExceeded") && set.Spec.Grant == nil && s.CurrentRevision != "" && s.CurrentRevision != s.UpdateRevision {
		steps = append(steps, fmt.Sprintf("If the new revision is at fault, go back with `fedset rollout undo %s`.", target))
	}
	return steps
}

func (d *Description) look(where string, t workloads.InstanceTrouble) string {
	kind, name := "pod", t.Pod
	if name == "" {
		kind, name = "instance", t.Name
	}
	// A member chose the name, and a person will paste this into a shell.
	if strings.HasPrefix(name, "-") || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789.-") != "" {
		name = "NAME"
	}
	return fmt.Sprintf("Fix the %s in %s. There, `kubectl describe %s %s -n %s` says more.", t.Reason, where, kind, name, d.set.Namespace)
}
