package inspect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/condition"
)

// colour is an ANSI escape sequence, or empty for plain text.
type colour string

const (
	red    colour = "\x1b[31m"
	green  colour = "\x1b[32m"
	yellow colour = "\x1b[33m"
	reset         = "\x1b[0m"
)

// node is a line of the tree. Its text may quote servers and users.
type node struct {
	text     string
	colour   colour
	children []node
}

func line(format string, args ...any) node { return node{text: fmt.Sprintf(format, args...)} }

func (n *node) add(children ...node) { n.children = append(n.children, children...) }

func (n *node) write(b *strings.Builder, branch, indent string, coloured bool) {
	text := condition.Clip(n.text, maxCell)
	if coloured && n.colour != "" {
		text = string(n.colour) + text + reset
	}
	b.WriteString(branch + text + "\n")
	for i := range n.children {
		if i < len(n.children)-1 {
			n.children[i].write(b, indent+"├─ ", indent+"│  ", coloured)
		} else {
			n.children[i].write(b, indent+"└─ ", indent+"   ", coloured)
		}
	}
}

// Render returns the tree, followed by what to do if something is blocked.
func (d *Description) Render(coloured bool) string {
	var b strings.Builder
	root := d.summary()
	root.add(instanceNodes(d.worst)...)
	root.add(d.stageNodes()...)
	if unused := d.unused(); len(unused.children) > 0 {
		root.add(unused)
	}
	root.write(&b, "", "", coloured)
	if steps := d.next(); len(steps) > 0 {
		b.WriteString("\nNext:\n")
		for _, step := range steps {
			b.WriteString("  " + condition.Clip(step, maxCell) + "\n")
		}
	}
	return b.String()
}

func (d *Description) summary() node {
	set, s, state := d.set, &d.set.Status, standing(d.set)
	root := line("InstanceSet %s/%s: %s", set.Namespace, set.Name, state)
	switch {
	case state == "Ready":
		root.colour = green
	case strings.HasPrefix(state, "Stalled"):
		root.colour = red
	default:
		root.colour = yellow
	}
	if policy := set.Labels[federation.PolicyLabel]; policy != "" {
		root.add(line("Policy: %s", policy))
	} else if set.Spec.Grant != nil {
		root.add(line("A member's copy; describe it on the hub to see the whole set"))
	}
	counts := line("Replicas: %d desired, %d ready, %d available, %d updated", desired(set), s.ReadyReplicas, s.AvailableReplicas, s.UpdatedReplicas)
	if s.UnplacedReplicas > 0 || s.UnknownReplicas > 0 {
		counts.text += fmt.Sprintf(", %d unplaced, %d unknown", s.UnplacedReplicas, s.UnknownReplicas)
	}
	root.add(counts)
	if s.CurrentRevision != "" && s.CurrentRevision != s.UpdateRevision {
		root.add(line("Revision: %s, updating to %s", s.CurrentRevision, s.UpdateRevision))
	} else if s.UpdateRevision != "" {
		root.add(line("Revision: %s", s.UpdateRevision))
	}

	conditions, said := line("Conditions"), map[string]bool{"": true}
	for _, c := range s.Conditions {
		n := line("%s=%s (%s)", c.Type, c.Status, c.Reason)
		if !said[c.Message] {
			n.text, said[c.Message] = n.text+": "+c.Message, true
		}
		conditions.add(n)
	}
	if len(conditions.children) > 0 {
		root.add(conditions)
	}
	return root
}

// stageNodes groups the clusters with replicas by stage, if the policy has stages.
func (d *Description) stageNodes() []node {
	groups := make([]node, len(d.stages)+1)
	for i := range d.stages {
		groups[i] = d.stageNode(&d.stages[i])
	}
	rest := &groups[len(d.stages)]
	rest.text = "In no stage, so updated last"
	for _, c := range d.set.Status.Clusters {
		group := rest
		if i := slices.IndexFunc(d.stages, func(s federation.Stage) bool { return matches(s.ClusterMatch, d.clusters[c.Name]) }); i >= 0 {
			group = &groups[i]
		}
		group.add(d.clusterNode(c))
	}
	switch {
	case len(d.stages) == 0 || len(d.clusters) == 0:
		return slices.Concat(groups[:len(d.stages)], rest.children)
	case len(rest.children) == 0:
		return groups[:len(d.stages)]
	}
	return groups
}

func matches(m federation.ClusterMatch, cluster *federation.MemberCluster) bool {
	if cluster == nil || len(m.Names) > 0 && !slices.Contains(m.Names, cluster.Name) {
		return false
	}
	selector, err := metav1.LabelSelectorAsSelector(cmp.Or(m.Selector, &metav1.LabelSelector{}))
	return err == nil && selector.Matches(labels.Set(cluster.Labels))
}

func (d *Description) stageNode(stage *federation.Stage) node {
	var facts []string
	status := &d.set.Status
	progress := ptr.Deref(ptr.Deref(status.Fleet, workloads.FleetState{}).Stages, workloads.StageProgress{})
	switch {
	case status.CurrentRevision == status.UpdateRevision:
	case slices.Contains(progress.Passed, stage.Name):
		facts = append(facts, "passed")
	case progress.Open != stage.Name:
		facts = append(facts, "not open")
	case progress.SoakingSince != nil:
		facts = append(facts, "soaking since "+progress.SoakingSince.UTC().Format(time.RFC3339))
	default:
		facts = append(facts, "updating")
	}
	if stage.MaxReplicas != nil {
		facts = append(facts, fmt.Sprintf("updates at most %d", *stage.MaxReplicas))
	}
	if stage.SoakSeconds > 0 {
		facts = append(facts, fmt.Sprintf("soaks for %s", time.Duration(stage.SoakSeconds)*time.Second))
	}
	if stage.Approval == federation.ModeManual {
		facts = append(facts, "manual approval")
	}
	return node{text: strings.TrimSuffix("Stage "+stage.Name+": "+strings.Join(facts, ", "), ": ")}
}

func (d *Description) clusterName(name string) string {
	if cluster := d.clusters[name]; cluster != nil {
		return name + " (" + health(cluster) + ")"
	}
	return name
}

// silent reports whether a member is known not to be heard.
func (d *Description) silent(name string) bool {
	return d.clusters[name] != nil && readyCondition(d.clusters[name].Status.Conditions).Status != metav1.ConditionTrue
}

func (d *Description) clusterNode(c workloads.ClusterStatus) node {
	n := line("Cluster %s: %d desired, %d ready, %d available, %d updated", d.clusterName(c.Name), c.DesiredReplicas, c.ReadyReplicas, c.AvailableReplicas, c.UpdatedReplicas)
	if c.AvailableReplicas < c.DesiredReplicas {
		n.colour = yellow
	}
	reason := d.reasons[c.Name]
	if reason != "" {
		n.add(line("Placement: %s", reason))
	}
	if c.Message != "" && c.Message != reason {
		n.add(line("Status: %s", c.Message))
	}
	var reported []node
	if answer := d.answers[c.Name]; answer != nil {
		for _, r := range answer.Revisions {
			name := r.Name
			if name == d.latest[c.Name] {
				name += " (latest)"
			}
			reported = append(reported, line("Template %s: %d of %d available", name, r.Available, r.Replicas))
		}
		reported = append(reported, instanceNodes(answer.WorstInstances)...)
	}
	if d.silent(c.Name) {
		n.colour = red
		if len(reported) > 0 {
			reported = []node{{text: "When last heard", children: reported}}
		}
	}
	n.add(reported...)
	return n
}

func instanceNodes(worst []workloads.InstanceTrouble) (nodes []node) {
	for _, t := range worst {
		nodes = append(nodes, node{text: fmt.Sprintf("Instance %s: %s: %s", t.Name, t.Reason, t.Message), colour: red})
	}
	return nodes
}

// unused lists the clusters that have no part in the set, with the reason.
func (d *Description) unused() node {
	reasons := maps.Clone(d.reasons)
	for _, c := range d.set.Status.Clusters {
		delete(reasons, c.Name)
	}
	n := line("Clusters with no replicas")
	for _, name := range slices.Sorted(maps.Keys(reasons)) {
		n.add(line("%s: %s", d.clusterName(name), reasons[name]))
	}
	return n
}
