package gang

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/fedset/fedset/internal/condition"
	"github.com/fedset/fedset/member/change"
)

// maxDeferral is how long a node may put off a resize before the Pod is recreated.
const maxDeferral = 60 * time.Second

// RefuseResize returns the Edit that notes on a Pod why the API server refused its resize.
func RefuseResize(pod *corev1.Pod, why string) Edit {
	r, _ := readRecord(pod)
	r.ResizeRefused = condition.Clip(why, 256)
	to := pod.DeepCopy()
	r.writeTo(to)
	return Edit{From: pod, To: to}
}

// ResizeAccepted reports whether the Pod's spec holds the amounts that its record asks for.
func ResizeAccepted(pod *corev1.Pod) bool {
	r, _ := readRecord(pod)
	return accepted(pod, r.Resizing)
}

// planResize sends the resize that the record holds, and strikes it off once it is in effect.
func (p *Plan) planResize(m *member) {
	switch r := m.record; {
	case r.ResizeRefused != "":
	case !accepted(m.pod, r.Resizing):
		p.Resizes = append(p.Resizes, Edit{From: m.pod, To: resized(m.pod, r.Resizing)})
	case m.resizeInEffect():
		r.Resizing = nil
		p.rewrite(m, r)
	}
}

// resizeFailure says why the Pod cannot get the resources that the spec asks for.
func (p *Plan) resizeFailure(m *member) string {
	// A newer spec gets its own try.
	if len(m.record.Resizing) == 0 || len(m.delta.Resources) > 0 {
		return ""
	}
	if why := m.record.ResizeRefused; why != "" {
		return fmt.Sprintf("the resize of Pod %s was refused: %s", m.name, why)
	}
	pending := conditionOf(m.pod, corev1.PodResizePending)
	stale := pending.ObservedGeneration > 0 && pending.ObservedGeneration < m.pod.Generation
	if pending.Status != corev1.ConditionTrue || stale && kubeletBehind(m.pod) || !accepted(m.pod, m.record.Resizing) {
		return ""
	}
	if pending.Reason == corev1.PodReasonInfeasible || p.due(pending.LastTransitionTime.Add(maxDeferral)) {
		return fmt.Sprintf("the resize of Pod %s is %s: %s", m.name, pending.Reason, pending.Message)
	}
	return ""
}

func (m *member) resizeInEffect() bool {
	if m.pod.Spec.NodeName == "" {
		return true
	}
	if m.is(corev1.PodResizePending) || m.is(corev1.PodResizeInProgress) || kubeletBehind(m.pod) {
		return false
	}
	for name, wanted := range m.record.Resizing {
		// A container that does not run has no resources to show.
		if actual := statusOf(m.pod, name).Resources; actual != nil && !holds(actual, wanted) {
			return false
		}
	}
	return true
}

// resizeRestarts reports whether the resize under way restarts a container.
func (m *member) resizeRestarts() bool {
	return slices.ContainsFunc(m.record.Basis.Containers, func(c change.Container) bool {
		return c.RestartsFor(m.record.Resizing[c.Name])
	})
}

func accepted(pod *corev1.Pod, resizing map[string]change.Resources) bool {
	for name, wanted := range resizing {
		if !holds(&containerOf(pod, name).Resources, wanted) {
			return false
		}
	}
	return true
}

func holds(actual *corev1.ResourceRequirements, wanted change.Resources) bool {
	contains := func(actual, wanted corev1.ResourceList) bool {
		for name, amount := range wanted {
			if !amount.Equal(actual[name]) {
				return false
			}
		}
		return true
	}
	return contains(actual.Requests, wanted.Requests) && contains(actual.Limits, wanted.Limits)
}

func resized(pod *corev1.Pod, resizing map[string]change.Resources) *corev1.Pod {
	to := pod.DeepCopy()
	for name, wanted := range resizing {
		resources := &containerOf(to, name).Resources
		resources.Requests, resources.Limits = overlay(resources.Requests, wanted.Requests), overlay(resources.Limits, wanted.Limits)
	}
	return to
}

func mergeResources(older, newer map[string]change.Resources) map[string]change.Resources {
	merged := map[string]change.Resources{}
	maps.Copy(merged, older)
	for name, r := range newer {
		merged[name] = change.Resources{Requests: overlay(older[name].Requests, r.Requests), Limits: overlay(older[name].Limits, r.Limits)}
	}
	return merged
}

func overlay(base, top corev1.ResourceList) corev1.ResourceList {
	merged := corev1.ResourceList{}
	maps.Copy(merged, base)
	maps.Copy(merged, top)
	return merged
}
