// Package capacity measures a member's free room, and tells it in a report of bounded size.
//
// A View follows the cluster's Nodes and Pods, Build turns a Snapshot of it into a
// report, and a Pacer says when that report is worth a write. The last two are pure.
package capacity

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	podresource "k8s.io/component-helpers/resource"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/member/instance/gang"
)

// maxAmount keeps the sum over any cluster within an int64.
const maxAmount = 1 << 48

// amount is of one resource, in the scheduler's units.
type amount struct {
	name  unique.Handle[corev1.ResourceName]
	value int64
}

type label struct{ key, value string }

// node is all that is kept of a Node.
type node struct {
	// labels are sorted, and shared with other nodes.
	labels      []unique.Handle[label]
	taints      []corev1.Taint
	allocatable []amount
}

// pod is all that is kept of a Pod.
type pod struct {
	node     unique.Handle[string]
	requests []amount
	// instance is the UID of the Pod's Instance, if it has one.
	instance    types.UID
	terminating bool
}

// leanNode returns nil for a node that takes no Pods.
func leanNode(n *corev1.Node) *node {
	ready := slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	if !ready || n.Spec.Unschedulable {
		return nil
	}
	lean := &node{labels: make([]unique.Handle[label], 0, len(n.Labels)), allocatable: amountsOf(n.Status.Allocatable)}
	for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
		lean.labels = append(lean.labels, unique.Make(label{key, n.Labels[key]}))
	}
	for _, t := range n.Spec.Taints {
		if t.Effect != corev1.TaintEffectPreferNoSchedule {
			lean.taints = append(lean.taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: t.Effect})
		}
	}
	slices.SortFunc(lean.taints, func(a, b corev1.Taint) int {
		return cmp.Or(cmp.Compare(a.Key, b.Key), cmp.Compare(a.Effect, b.Effect))
	})
	return lean
}

func (n *node) equal(other *node) bool {
	return slices.Equal(n.labels, other.labels) && slices.Equal(n.taints, other.taints) && slices.Equal(n.allocatable, other.allocatable)
}

// leanPod returns nil for a Pod that takes no room.
func leanPod(p *corev1.Pod) *pod {
	if p.Spec.NodeName == "" || p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed {
		return nil
	}
	requests := podresource.PodRequests(p, podresource.PodResourcesOptions{UseStatusResources: true, InPlacePodLevelResourcesVerticalScalingEnabled: true})
	requests[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	lean := &pod{node: unique.Make(p.Spec.NodeName), requests: amountsOf(requests), terminating: p.DeletionTimestamp != nil}
	if owner := metav1.GetControllerOfNoCopy(p); owner != nil && p.Labels[workloads.InstanceNameLabel] != "" {
		lean.instance = owner.UID
	}
	return lean
}

func (p *pod) equal(other *pod) bool {
	return p.node == other.node && p.instance == other.instance && p.terminating == other.terminating && slices.Equal(p.requests, other.requests)
}

func amountsOf(list corev1.ResourceList) []amount {
	amounts := make([]amount, 0, len(list))
	for _, name := range slices.Sorted(maps.Keys(list)) {
		if value := valueOf(name, list[name]); value > 0 && requestable(name) {
			amounts = append(amounts, amount{unique.Make(name), value})
		}
	}
	return amounts
}

func valueOf(name corev1.ResourceName, q resource.Quantity) int64 {
	switch {
	case q.CmpInt64(maxAmount) > 0:
		return maxAmount
	case name == corev1.ResourceCPU:
		return min(q.MilliValue(), maxAmount)
	}
	return q.Value()
}

func quantityOf(name corev1.ResourceName, value int64) resource.Quantity {
	switch {
	case name == corev1.ResourceCPU:
		return *resource.NewMilliQuantity(value, resource.DecimalSI)
	case name == corev1.ResourcePods, extended(name):
		return *resource.NewQuantity(value, resource.DecimalSI)
	}
	return *resource.NewQuantity(value, resource.BinarySI)
}

// extended is true of GPUs and other resources that come in few, whole units.
func extended(name corev1.ResourceName) bool { return strings.Contains(string(name), "/") }

func requestable(name corev1.ResourceName) bool {
	switch name {
	case corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourceEphemeralStorage, corev1.ResourcePods:
		return true
	}
	return extended(name) || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

// Snapshot is a cluster's usable nodes and bound Pods at one moment.
type Snapshot struct {
	nodes []measured
	// bound counts, for each Instance, the Pods that have a node and are not terminating.
	bound map[types.UID]int32
	// instancePods counts the Pods of Instances, terminating ones included.
	instancePods int
}

// measured is a node, and what is free of each of its allocatable amounts.
type measured struct {
	*node
	free []int64
}

func newSnapshot(nodes map[string]*node, pods map[string]*pod) *Snapshot {
	s := &Snapshot{nodes: make([]measured, 0, len(nodes)), bound: map[types.UID]int32{}}
	byName := make(map[string]measured, len(nodes))
	for _, name := range slices.Sorted(maps.Keys(nodes)) {
		m := measured{node: nodes[name], free: make([]int64, len(nodes[name].allocatable))}
		for i, a := range m.allocatable {
			m.free[i] = a.value
		}
		s.nodes, byName[name] = append(s.nodes, m), m
	}
	for _, p := range pods {
		if m, ok := byName[p.node.Value()]; ok {
			m.take(p.requests)
		}
		if p.instance != "" {
			s.instancePods++
			if !p.terminating {
				s.bound[p.instance]++
			}
		}
	}
	return s
}

func (m measured) take(requests []amount) {
	for _, r := range requests {
		if i := slices.IndexFunc(m.allocatable, func(a amount) bool { return a.name == r.name }); i >= 0 {
			m.free[i] = max(m.free[i]-r.value, 0)
		}
	}
}

// Count returns how many of a set's Instances are staying, and have all their Pods on nodes.
func (s *Snapshot) Count(set *workloads.InstanceSet, instances []workloads.Instance) (count int32) {
	for i := range instances {
		instance := &instances[i]
		leaving := instance.DeletionTimestamp != nil ||
			instance.Labels[workloads.LifecycleStateLabel] == string(workloads.LifecyclePreparingDelete)
		if !leaving && metav1.IsControlledBy(instance, set) && s.bound[instance.UID] >= gang.Size(&instance.Spec) {
			count++
		}
	}
	return count
}
