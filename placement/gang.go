package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

// Gang is what one Instance needs of a cluster's nodes. It is safe for concurrent use.
type Gang struct {
	kinds []podKind
	// claims is true if a Pod claims DRA devices, which are not counted.
	claims bool
}

// podKind is the Pods of a gang that the scheduler cannot tell apart.
type podKind struct {
	size     int64
	requests []request
	// rules has only the fields that choose nodes.
	rules    corev1.PodSpec
	affinity nodeaffinity.RequiredNodeAffinity
	// keys are the node labels that the rules read.
	keys []string
	// byName is true if the rules name nodes, which no report does.
	byName bool
}

type request struct {
	name     corev1.ResourceName
	quantity resource.Quantity
	amount   int64
}

// NewGang works out the needs of a template.
func NewGang(template *workloads.InstanceSpec) *Gang {
	g := &Gang{}
	for i := range template.Components {
		c := &template.Components[i]
		kind := newPodKind(&c.Template.Spec, int64(ptr.Deref(c.Size, 1)))
		if kind.size <= 0 {
			continue
		}
		g.claims = g.claims || len(c.Template.Spec.ResourceClaims) > 0
		if j := slices.IndexFunc(g.kinds, kind.alike); j >= 0 {
			g.kinds[j].size += kind.size
		} else {
			g.kinds = append(g.kinds, kind)
		}
	}
	return g
}

func newPodKind(spec *corev1.PodSpec, size int64) podKind {
	kind := podKind{size: size, requests: requestsOf(spec), byName: spec.NodeName != "", keys: slices.Sorted(maps.Keys(spec.NodeSelector))}
	kind.rules = corev1.PodSpec{NodeSelector: spec.NodeSelector, Tolerations: spec.Tolerations}
	if a := spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		required := a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		kind.rules.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
		for _, term := range required.NodeSelectorTerms {
			kind.byName = kind.byName || len(term.MatchFields) > 0
			for _, e := range term.MatchExpressions {
				kind.keys = append(kind.keys, e.Key)
			}
		}
	}
	kind.affinity = affinityWithout(&kind.rules, nil)
	return kind
}

func (k podKind) alike(other podKind) bool {
	return slices.EqualFunc(k.requests, other.requests, func(a, b request) bool { return a.name == b.name && a.amount == b.amount }) &&
		k.byName == other.byName && equality.Semantic.DeepEqual(&k.rules, &other.rules)
}

// requestsOf applies the API server's default, that a request which is missing equals its limit.
func requestsOf(spec *corev1.PodSpec) []request {
	pod := &corev1.Pod{Spec: *spec.DeepCopy()}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			r := &containers[i].Resources
			r.Requests = overlay(r.Limits, r.Requests)
		}
	}
	total := podresource.PodRequests(pod, podresource.PodResourcesOptions{})
	if whole := pod.Spec.Resources; whole != nil {
		total = overlay(whole.Limits, total)
	}
	total[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)

	var requests []request
	for _, name := range slices.Sorted(maps.Keys(total)) {
		if amount := amountOf(name, total[name]); amount > 0 {
			requests = append(requests, request{name: name, quantity: total[name], amount: amount})
		}
	}
	return requests
}

func overlay(under, over corev1.ResourceList) corev1.ResourceList {
	out := corev1.ResourceList{}
	maps.Copy(out, under)
	maps.Copy(out, over)
	return out
}

// amountOf is in the scheduler's units, and small enough that sums cannot overflow.
func amountOf(name corev1.ResourceName, q resource.Quantity) int64 {
	const most = 1 << 50
	switch {
	case q.Sign() <= 0:
		return 0
	case q.AsApproximateFloat64() > most:
		// An exact comparison would write out every digit of a quantity such as 1e999999999.
		if name == corev1.ResourceCPU {
			return most * 1000
		}
		return most
	case name == corev1.ResourceCPU:
		return q.MilliValue()
	}
	return q.Value()
}

// affinityWithout compiles a Pod's rules as if it did not ask about node names or the given labels.
func affinityWithout(rules *corev1.PodSpec, labels []string) nodeaffinity.RequiredNodeAffinity {
	pod := &corev1.Pod{Spec: *rules.DeepCopy()}
	maps.DeleteFunc(pod.Spec.NodeSelector, func(key, _ string) bool { return slices.Contains(labels, key) })
	if a := pod.Spec.Affinity; a != nil {
		terms := a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
		for i := range terms {
			asked := len(terms[i].MatchFields) + len(terms[i].MatchExpressions)
			terms[i] = corev1.NodeSelectorTerm{MatchExpressions: slices.DeleteFunc(terms[i].MatchExpressions, func(e corev1.NodeSelectorRequirement) bool {
				return slices.Contains(labels, e.Key)
			})}
			if asked > 0 && len(terms[i].MatchExpressions) == 0 {
				// Terms are alternatives, and this one may now match any node.
				pod.Spec.Affinity = nil
			}
		}
	}
	return nodeaffinity.GetRequiredNodeAffinity(pod)
}

// describe says what the Pods need of the resource that is scarcest.
func (k *podKind) describe(scarce *request, ownNodes bool) string {
	amount := fmt.Sprintf("%s %s", scarce.quantity.String(), scarce.name)
	var need string
	switch {
	case scarce.name == corev1.ResourcePods:
		need = plural(k.size, "Pod slot")
	case ownNodes:
		need = fmt.Sprintf("%s with %s free", plural(k.size, "node"), amount)
	default:
		need = fmt.Sprintf("%s free for each of %s", amount, plural(k.size, "Pod"))
	}
	if len(k.keys) > 0 {
		need += ", where " + k.selection()
	}
	return "each replica needs " + need
}

func (k *podKind) selection() string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(k.rules.NodeSelector)) {
		parts = append(parts, key+"="+k.rules.NodeSelector[key])
	}
	if k.rules.Affinity != nil {
		parts = append(parts, "its node affinity holds")
	}
	return cmp.Or(strings.Join(parts, " and "), "it may run")
}

func plural(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
