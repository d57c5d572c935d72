package inspect

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/utils/ptr"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/cmd/operate"
	"github.com/fedset/fedset/member/instanceset"
)

// maxClusterSteps bounds the advice on single clusters, which a bad image would give for each.
const maxClusterSteps = 3

const (
	adviceRoom   = "Each Pod must fit on one node: add nodes, allow more clusters, or lower the requests or spec.replicas. `kubectl get memberreports -A -o yaml` shows the free room by node shape."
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
	"NoPolicyLabel":     "Name a PlacementPolicy with `kubectl label instanceset SET fedset.io/policy=NAME`.",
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
			local = append(local, d.onSilence(c.Name))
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

func (d *Description) onSilence(name string) string {
	step := "Check the agent in " + name + " and its link to the hub"
	if since := readyCondition(d.clusters[name].Status.Conditions).LastTransitionTime; !since.IsZero() {
		step += "; it has been silent since " + since.UTC().Format(time.RFC3339)
	}
	switch f := d.failover; {
	case f == nil:
	case f.Mode == federation.ModeManual:
		step += ". The policy's failover is Manual"
	default:
		step += fmt.Sprintf(". The policy fails over %d s after the last heartbeat", ptr.Deref(f.AfterSeconds, 300))
	}
	return step + ". `fedset drain " + name + "` replaces its replicas now."
}

func (d *Description) look(where string, t workloads.InstanceTrouble) string {
	kind, name := "pod", t.Pod
	// A Pod that was refused does not exist.
	if name == "" || strings.HasPrefix(t.Message, "creating Pod ") {
		kind, name = "instance", t.Name
	}
	// A member chose the name, and a person will paste this into a shell.
	if strings.HasPrefix(name, "-") || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789.-") != "" {
		name = "NAME"
	}
	step := fmt.Sprintf("Fix the %s in %s.", t.Reason, where)
	switch {
	case t.Reason == instanceset.ReasonSlowStart:
		step = fmt.Sprintf("If the start in %s should be over, check its probes and logs.", where)
	case t.Reason == "CreateContainerConfigError" && operate.Federated(d.set):
		step = fmt.Sprintf("Create what the Pod in %s lacks on the hub, from where it follows the set.", where)
	}
	return fmt.Sprintf("%s In %s, `kubectl describe %s %s -n %s` says more.", step, where, kind, name, d.set.Namespace)
}
