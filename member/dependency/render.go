package dependency

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fedset/fedset/internal/dependency"
)

// Keys on a copy.
const (
	// copyLabel is "true". Without it the object is the member's own.
	copyLabel = "fedset.io/dependency"
	// holderAnnotation is the set whose order may end the copy.
	holderAnnotation = "fedset.io/held-by"
	// These list the keys that came from the hub. Any others are the member's, and stay.
	labelsAnnotation      = "fedset.io/hub-labels"
	annotationsAnnotation = "fedset.io/hub-annotations"
)

func isCopy(o metav1.Object) bool { return o.GetLabels()[copyLabel] == "true" }

func holderOf(o metav1.Object) string {
	if !isCopy(o) {
		return ""
	}
	return o.GetAnnotations()[holderAnnotation]
}

// ours includes the headless Service that the agent made for want of another, which gives way to the hub's.
func ours(kind dependency.Kind, o metav1.Object) bool {
	_, wasCopy := o.GetAnnotations()[holderAnnotation]
	return isCopy(o) || kind == dependency.Service && !wasCopy && o.GetLabels()[dependency.ManagedByLabel] == dependency.ManagedBy
}

// render returns have, which may be empty, with the content of the hub's object.
// It reports whether that changes something that the API server holds immutable.
func render(hub, have client.Object, holder string) (want client.Object, replace bool) {
	switch h := hub.(type) {
	case *corev1.ConfigMap:
		o := clone[corev1.ConfigMap](have)
		replace = ptr.Deref(o.Immutable, false) && (!ptr.Deref(h.Immutable, false) || !equal(o.Data, h.Data) || !equal(o.BinaryData, h.BinaryData))
		o.Immutable, o.Data, o.BinaryData = h.Immutable, h.Data, h.BinaryData
		want = o
	case *corev1.Secret:
		o := clone[corev1.Secret](have)
		replace = o.Type != h.Type || ptr.Deref(o.Immutable, false) && (!ptr.Deref(h.Immutable, false) || !equal(o.Data, h.Data))
		o.Immutable, o.Type, o.Data = h.Immutable, h.Type, h.Data
		want = o
	case *corev1.ServiceAccount:
		o := clone[corev1.ServiceAccount](have)
		// OpenShift adds a pull Secret of its own to both lists, and would add it again for ever.
		added := slices.DeleteFunc(o.ImagePullSecrets, func(s corev1.LocalObjectReference) bool {
			return slices.Contains(h.ImagePullSecrets, s) || !slices.Contains(o.Secrets, corev1.ObjectReference{Name: s.Name})
		})
		o.ImagePullSecrets, o.AutomountServiceAccountToken = slices.Concat(h.ImagePullSecrets, added), h.AutomountServiceAccountToken
		want = o
	case *corev1.Service:
		o := clone[corev1.Service](have)
		o.Spec, replace = renderService(&h.Spec, &o.Spec)
		want = o
	}
	old := have.GetAnnotations()
	labels := merge(have.GetLabels(), old[labelsAnnotation], hub.GetLabels())
	labels[copyLabel], labels[dependency.ManagedByLabel] = "true", dependency.ManagedBy
	annotations := merge(old, old[annotationsAnnotation], hub.GetAnnotations())
	annotations[holderAnnotation] = holder
	for key, from := range map[string]map[string]string{labelsAnnotation: hub.GetLabels(), annotationsAnnotation: hub.GetAnnotations()} {
		if delete(annotations, key); len(from) > 0 {
			annotations[key] = strings.Join(slices.Sorted(maps.Keys(from)), " ")
		}
	}
	want.SetNamespace(hub.GetNamespace())
	want.SetName(hub.GetName())
	want.SetLabels(labels)
	want.SetAnnotations(annotations)
	return want, replace
}

// renderService keeps what the member assigned, as far as the hub's type of Service has a use for it.
func renderService(hub, have *corev1.ServiceSpec) (spec corev1.ServiceSpec, replace bool) {
	spec = *hub.DeepCopy()
	spec.ExternalIPs = have.ExternalIPs
	if hub.Type == corev1.ServiceTypeExternalName || have.Type == corev1.ServiceTypeExternalName {
		return spec, false
	}
	if (hub.ClusterIP == corev1.ClusterIPNone) != (have.ClusterIP == corev1.ClusterIPNone) {
		return spec, true
	}
	spec.ClusterIP, spec.ClusterIPs, spec.IPFamilies = have.ClusterIP, have.ClusterIPs, have.IPFamilies
	spec.IPFamilyPolicy = cmp.Or(hub.IPFamilyPolicy, have.IPFamilyPolicy)
	if hub.Type == corev1.ServiceTypeLoadBalancer {
		spec.LoadBalancerIP, spec.LoadBalancerClass = have.LoadBalancerIP, cmp.Or(hub.LoadBalancerClass, have.LoadBalancerClass)
		replace = have.Type == hub.Type && !ptr.Equal(spec.LoadBalancerClass, have.LoadBalancerClass)
		if hub.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal {
			spec.HealthCheckNodePort = have.HealthCheckNodePort
		}
	}
	if hub.Type == corev1.ServiceTypeLoadBalancer || hub.Type == corev1.ServiceTypeNodePort {
		for i, port := range spec.Ports {
			if j := slices.IndexFunc(have.Ports, func(p corev1.ServicePort) bool { return p.Name == port.Name }); j >= 0 {
				spec.Ports[i].NodePort = have.Ports[j].NodePort
			}
		}
	}
	return spec, replace
}

// clone returns a deep copy of an object of type T, or else an empty T.
func clone[T any, P interface {
	*T
	client.Object
}](o client.Object) P {
	if typed, ok := o.DeepCopyObject().(P); ok {
		return typed
	}
	return new(T)
}

func equal[T any](a, b T) bool { return equality.Semantic.DeepEqual(a, b) }

// merge replaces the hub's old keys with its new ones.
func merge(have map[string]string, oldKeys string, hub map[string]string) map[string]string {
	merged := make(map[string]string, len(have)+len(hub))
	maps.Copy(merged, have)
	for key := range strings.FieldsSeq(oldKeys) {
		delete(merged, key)
	}
	maps.Copy(merged, hub)
	return merged
}
