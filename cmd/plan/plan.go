// Package plan previews where a hub would place sets. It asks package fleet, as
// the hub does, so its counts and reasons are those that the sets' status would have.
package plan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/cmd/manifest"
	"github.com/fedset/fedset/placement/fleet"
)

// Plan is the outcome for each set that the files touch. Its JSON is the output of -o json.
type Plan struct {
	// Sets is sorted by namespace and name, which is also the order in which they take room.
	Sets []Set `json:"sets"`
	// Warnings tell of what the plan leaves out.
	Warnings []string `json:"-"`
	// Refused, unless nil, names the objects that must be corrected before the hub can place their sets.
	Refused error `json:"-"`
}

// Set is one set's split.
type Set struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Unplaced is the number of replicas that would wait on the hub.
	Unplaced int32 `json:"unplaced"`
	// Clusters has every cluster, sorted by name.
	Clusters []Cluster `json:"clusters"`

	Policy   string `json:"policy"`
	Replicas int32  `json:"replicas"`
	// CurrentUnplaced is the number of replicas that wait now.
	CurrentUnplaced int32 `json:"currentUnplaced"`
	// Unmet lists the policy's wishes that the split does not meet.
	Unmet []string `json:"unmet"`
	// Stalled is the reason of the Stalled condition, if that would be True.
	Stalled string `json:"stalled,omitempty"`
	// Message is that of the Ready condition, if the set would be stalled or could not be split.
	Message string `json:"message,omitempty"`
}

// Cluster is one cluster's share of a set.
type Cluster struct {
	Name string `json:"name"`
	// Replicas is the share after the change.
	Replicas int32  `json:"replicas"`
	Reason   string `json:"reason"`
	// Current is the share now.
	Current int32 `json:"current"`
}

// IsOffline reports whether the files describe a fleet of their own.
func IsOffline(files []manifest.Object) bool {
	return slices.ContainsFunc(files, func(o manifest.Object) bool {
		_, is := o.Object.(*federation.MemberCluster)
		return is
	})
}

// Offline plans every set in the files, over the clusters in the files.
func Offline(files []manifest.Object) (*Plan, error) {
	s := newState()
	s.offline = true
	return s.plan(files)
}

// Live plans the sets in the files, and the hub's sets that name a policy in the files. It only reads.
func Live(ctx context.Context, hub client.Reader, files []manifest.Object) (*Plan, error) {
	s, err := fetch(ctx, hub, files)
	if err != nil {
		return nil, err
	}
	return s.plan(files)
}

type planner struct {
	*state
	change change
	fleet  map[string]*member
	out    *Plan
}

func (s *state) plan(files []manifest.Object) (*Plan, error) {
	c, err := s.overlay(files)
	if err != nil {
		return nil, err
	}
	p := &planner{state: s, change: c, fleet: s.members(), out: &Plan{Sets: []Set{}}}
	sets := p.touched()
	if len(sets) == 0 && (s.offline || len(c.policies) == 0) {
		return nil, errors.New(p.nothingToPlan())
	}
	if s.offline {
		s.now = s.latest()
		for _, set := range sets {
			p.standIn(set)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.reports)) {
		if s.offline && s.clusters[name] == nil {
			p.warn("MemberReport %s is not used, as no MemberCluster has that name", name)
		}
	}
	for _, set := range sets {
		p.out.Sets = append(p.out.Sets, p.decide(set))
	}
	return p.out, nil
}

func (p *planner) nothingToPlan() string {
	if len(p.change.sets) > 0 {
		file := p.change.sets[slices.MinFunc(slices.Collect(maps.Keys(p.change.sets)), compareKeys)]
		return fmt.Sprintf("%s: metadata.labels: a hub places only sets with the label %s; add it, naming a PlacementPolicy", file, federation.PolicyLabel)
	}
	if p.offline {
		return "the files hold MemberClusters, so the plan is offline, and they hold no InstanceSet; add one with -f"
	}
	return "the files hold no InstanceSet or PlacementPolicy"
}

func (p *planner) warn(format string, args ...any) {
	p.out.Warnings = append(p.out.Warnings, fmt.Sprintf(format, args...))
}

func policyKey(set *workloads.InstanceSet) types.NamespacedName {
	return types.NamespacedName{Namespace: set.Namespace, Name: set.Labels[federation.PolicyLabel]}
}

func (p *planner) policyOf(set *workloads.InstanceSet) *federation.PlacementPolicy {
	return p.policies[policyKey(set)]
}

// touched returns the federated sets that the files hold, or whose policy they hold.
func (p *planner) touched() (sets []*workloads.InstanceSet) {
	named := map[types.NamespacedName]bool{}
	for _, key := range slices.SortedFunc(maps.Keys(p.sets), compareKeys) {
		set := p.sets[key]
		policy := policyKey(set)
		named[policy] = true
		file, inFiles := p.change.sets[key]
		_, policyInFiles := p.change.policies[policy]
		if inFiles && policy.Name == "" && len(set.Status.Clusters) == 0 {
			p.warn("%s is left out, as it has no label %s", file, federation.PolicyLabel)
		} else if inFiles || policyInFiles {
			sets = append(sets, set)
		}
	}
	for _, key := range slices.SortedFunc(maps.Keys(p.change.policies), compareKeys) {
		if file := p.change.policies[key]; !named[key] && (!file.Stored() || !p.offline) {
			p.warn("%s: no set in namespace %s names it", file, key.Namespace)
		}
	}
	return sets
}

// decide plans one set, and keeps its share from the sets that follow.
func (p *planner) decide(set *workloads.InstanceSet) Set {
	key := client.ObjectKeyFromObject(set)
	if p.change.edited[policyKey(set)] {
		// The new policy has had no time to make progress.
		set.Status.LastProgressTime = nil
	}
	in := fleet.Input{Now: p.now, Set: set, Policy: p.policyOf(set), Members: p.membersFor(key)}
	in.Current = p.revisions[types.NamespacedName{Namespace: set.Namespace, Name: set.Status.CurrentRevision}]
	decision := fleet.Decide(in)

	out := Set{
		Namespace: set.Namespace, Name: set.Name, Policy: policyKey(set).Name, Replicas: ptr.Deref(set.Spec.Replicas, 1),
		Unplaced: decision.Status.UnplacedReplicas, CurrentUnplaced: set.Status.UnplacedReplicas, Clusters: []Cluster{}, Unmet: []string{},
	}
	before, after := sharesIn(&set.Status), sharesIn(&decision.Status)
	var split bool
	for _, m := range in.Members {
		name := m.Cluster.Name
		c := Cluster{Name: name, Current: before[name], Replicas: after[name], Reason: "the set is not being placed"}
		if share, ok := decision.Share(name); ok {
			c.Replicas, c.Reason, split = share.Replicas, share.Reason(), true
			p.reserve(in, m, share.Replicas)
		}
		out.Clusters = append(out.Clusters, c)
	}
	if split {
		out.Unmet = append(out.Unmet, decision.Unmet...)
	}
	stalled := meta.IsStatusConditionTrue(decision.Status.Conditions, workloads.ConditionStalled)
	if ready := meta.FindStatusCondition(decision.Status.Conditions, workloads.ConditionReady); ready != nil && (stalled || !split) {
		out.Message = ready.Message
		if stalled {
			out.Stalled = ready.Reason
			p.blame(set, out)
		}
	}
	return out
}

func sharesIn(status *workloads.InstanceSetStatus) map[string]int32 {
	shares := make(map[string]int32, len(status.Clusters))
	for _, c := range status.Clusters {
		shares[c.Name] = c.DesiredReplicas
	}
	return shares
}

// reserve promises a whole share, where the decision's orders may be only a first step towards it.
// Room that a set gives up stays taken, as it does on the hub until the member reports it free.
func (p *planner) reserve(in fleet.Input, view fleet.Member, replicas int32) {
	m := p.fleet[view.Cluster.Name]
	if m == nil || m.nodes == nil {
		return
	}
	var held int32
	if a := view.Assignment; a != nil && a.Spec.Remove == "" {
		for _, r := range a.Spec.Grant.Revisions {
			held += r.Replicas
		}
	}
	if replicas > held {
		if order := orderFor(in.Set, in.Policy, m.cluster, replicas); order != nil {
			m.promise(client.ObjectKeyFromObject(in.Set), order)
		}
	}
}

// blame turns a stall that is a fault in a manifest into an error that names the file.
func (p *planner) blame(set *workloads.InstanceSet, out Set) {
	file, found := p.change.sets[client.ObjectKeyFromObject(set)]
	switch out.Stalled {
	case "InvalidPolicy", "OverrideFailed":
		if policy, ok := p.change.policies[policyKey(set)]; ok {
			file, found = policy, true
		}
	case "InvalidSpec", "NoPolicyLabel", "PolicyNotFound":
	default:
		return
	}
	if found {
		p.out.Refused = errors.Join(p.out.Refused, fmt.Errorf("%s: %s", file, out.Message))
	}
}
