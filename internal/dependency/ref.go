// Package dependency is what hub and agent agree on about the ConfigMaps, Secrets,
// ServiceAccounts and Services that follow a set: which ones a template names, what
// of them travels, and the Secret that carries each.
package dependency

import (
	"crypto/sha256"
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/names"
)

// Kind is a kind of the core API group that can follow a set.
type Kind string

// Values of Kind.
const (
	ConfigMap      Kind = "ConfigMap"
	Secret         Kind = "Secret"
	Service        Kind = "Service"
	ServiceAccount Kind = "ServiceAccount"
)

// Kinds lists every Kind.
func Kinds() []Kind { return []Kind{ConfigMap, Secret, Service, ServiceAccount} }

// New returns an empty object of the kind.
func (k Kind) New() client.Object {
	switch k {
	case ConfigMap:
		return &corev1.ConfigMap{}
	case Service:
		return &corev1.Service{}
	case ServiceAccount:
		return &corev1.ServiceAccount{}
	default:
		return &corev1.Secret{}
	}
}

// Metadata returns an empty object that reads only the metadata of the kind.
func (k Kind) Metadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: string(k)}}
}

// MetadataList is Metadata for a list.
func (k Kind) MetadataList() *metav1.PartialObjectMetadataList {
	return &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: string(k) + "List"}}
}

// Of names an object of the kind.
func (k Kind) Of(o metav1.Object) Ref { return Ref{k, o.GetNamespace(), o.GetName()} }

// Ref names a dependency, on the hub and in a member alike.
type Ref struct {
	Kind            Kind
	Namespace, Name string
}

// String returns KIND/NAMESPACE/NAME.
func (r Ref) String() string { return string(r.Kind) + "/" + r.Namespace + "/" + r.Name }

// Key returns the namespace and name.
func (r Ref) Key() client.ObjectKey { return client.ObjectKey{Namespace: r.Namespace, Name: r.Name} }

// Refs is a set of dependencies.
type Refs = sets.Set[Ref]

// Sorted lists dependencies in a stable order.
func Sorted(refs Refs) []Ref {
	return slices.SortedFunc(slices.Values(refs.UnsortedList()), func(a, b Ref) int { return strings.Compare(a.String(), b.String()) })
}

// OfPod returns what a Pod names.
func OfPod(namespace string, pod *corev1.PodSpec) Refs {
	c := collector{namespace, Refs{}}
	c.pod(pod)
	return c.refs
}

// OfInstance returns what an Instance or its template names.
func OfInstance(namespace string, spec *workloads.InstanceSpec) Refs {
	c := collector{namespace, Refs{}}
	for i := range spec.Components {
		c.add(Service, spec.Components[i].ServiceName)
		c.pod(&spec.Components[i].Template.Spec)
	}
	return c.refs
}

// OfAccount returns a ServiceAccount's image pull Secrets.
func OfAccount(account *corev1.ServiceAccount) Refs {
	c := collector{account.Namespace, Refs{}}
	for _, secret := range account.ImagePullSecrets {
		c.add(Secret, secret.Name)
	}
	return c.refs
}

// Templates reads the templates of grants. It remembers the latest, since an
// Assignment changes far more often than its templates do. It is safe for concurrent use.
type Templates struct{ seen *lru.Cache }

// NewTemplates returns a Templates that remembers nothing yet.
func NewTemplates() Templates { return Templates{lru.New(16384)} }

// Of returns what a template names, which the caller must not change.
func (t Templates) Of(namespace string, template *runtime.RawExtension) Refs {
	if template == nil {
		return nil
	}
	key := struct {
		namespace string
		sum       [sha256.Size]byte
	}{namespace, sha256.Sum256(template.Raw)}
	seen, _ := t.seen.Get(key)
	if refs, ok := seen.(Refs); ok {
		return refs
	}
	var spec workloads.InstanceSpec
	if json.Unmarshal(template.Raw, &spec) != nil {
		return nil // The agent refuses such an order, and says why.
	}
	refs := OfInstance(namespace, &spec)
	t.seen.Add(key, refs)
	return refs
}

// OfOrder returns what an Assignment names. An order to remove names nothing.
func (t Templates) OfOrder(a *federation.Assignment) Refs {
	set, ok := names.Set(a.Name)
	if !ok || a.Spec.Remove != "" {
		return Refs{}
	}
	refs := Followers(set.Namespace, &a.Spec)
	for _, r := range a.Spec.Grant.Revisions {
		refs.Insert(t.Of(set.Namespace, r.Template).UnsortedList()...)
	}
	return refs
}

// Followers returns the Services that an order lists.
func Followers(namespace string, order *federation.AssignmentSpec) Refs {
	c := collector{namespace, Refs{}}
	for _, name := range order.Services {
		c.add(Service, name)
	}
	return c.refs
}

// Outgoing reports whether a member may still run a template that the grant no longer has.
func Outgoing(grant *workloads.Grant, status *workloads.GrantStatus) bool {
	return status.Sequence != grant.Sequence || status.TerminatingReplicas > 0 ||
		slices.ContainsFunc(status.Revisions, func(r workloads.RevisionStatus) bool {
			return r.Replicas > 0 && !slices.ContainsFunc(grant.Revisions, func(g workloads.GrantedRevision) bool { return g.Name == r.Name })
		})
}

type collector struct {
	namespace string
	refs      Refs
}

// add leaves out what every namespace has of its own, and names that no object can have.
func (c collector) add(kind Kind, name string) {
	builtIn := kind == ServiceAccount && name == "default" || kind == ConfigMap && name == "kube-root-ca.crt"
	if name != "" && !builtIn && len(validation.IsDNS1123Subdomain(name)) == 0 {
		c.refs.Insert(Ref{kind, c.namespace, name})
	}
}

func (c collector) pod(pod *corev1.PodSpec) {
	if c.add(ServiceAccount, pod.ServiceAccountName); pod.ServiceAccountName == "" {
		c.add(ServiceAccount, pod.DeprecatedServiceAccount)
	}
	for _, secret := range pod.ImagePullSecrets {
		c.add(Secret, secret.Name)
	}
	for _, containers := range [][]corev1.Container{pod.InitContainers, pod.Containers} {
		for i := range containers {
			c.environment(containers[i].Env, containers[i].EnvFrom)
		}
	}
	for i := range pod.EphemeralContainers {
		c.environment(pod.EphemeralContainers[i].Env, pod.EphemeralContainers[i].EnvFrom)
	}
	for i := range pod.Volumes {
		c.volume(&pod.Volumes[i].VolumeSource)
	}
}

func (c collector) environment(variables []corev1.EnvVar, sources []corev1.EnvFromSource) {
	for _, v := range variables {
		if v.ValueFrom != nil && v.ValueFrom.ConfigMapKeyRef != nil {
			c.add(ConfigMap, v.ValueFrom.ConfigMapKeyRef.Name)
		}
		if v.ValueFrom != nil && v.ValueFrom.SecretKeyRef != nil {
			c.add(Secret, v.ValueFrom.SecretKeyRef.Name)
		}
	}
	for _, s := range sources {
		if s.ConfigMapRef != nil {
			c.add(ConfigMap, s.ConfigMapRef.Name)
		}
		if s.SecretRef != nil {
			c.add(Secret, s.SecretRef.Name)
		}
	}
}

func (c collector) volume(v *corev1.VolumeSource) {
	switch {
	case v.ConfigMap != nil:
		c.add(ConfigMap, v.ConfigMap.Name)
	case v.Secret != nil:
		c.add(Secret, v.Secret.SecretName)
	case v.AzureFile != nil:
		c.add(Secret, v.AzureFile.SecretName)
	case v.Projected != nil:
		for _, s := range v.Projected.Sources {
			if s.ConfigMap != nil {
				c.add(ConfigMap, s.ConfigMap.Name)
			}
			if s.Secret != nil {
				c.add(Secret, s.Secret.Name)
			}
		}
	default:
		if secret := driverSecret(v); secret != nil {
			c.add(Secret, secret.Name)
		}
	}
}

func driverSecret(v *corev1.VolumeSource) *corev1.LocalObjectReference {
	switch {
	case v.CSI != nil:
		return v.CSI.NodePublishSecretRef
	case v.CephFS != nil:
		return v.CephFS.SecretRef
	case v.Cinder != nil:
		return v.Cinder.SecretRef
	case v.FlexVolume != nil:
		return v.FlexVolume.SecretRef
	case v.ISCSI != nil:
		return v.ISCSI.SecretRef
	case v.RBD != nil:
		return v.RBD.SecretRef
	case v.ScaleIO != nil:
		return v.ScaleIO.SecretRef
	case v.StorageOS != nil:
		return v.StorageOS.SecretRef
	}
	return nil
}
