package dependency

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/condition"
	"github.com/fedset/fedset/internal/dependency"
	"github.com/fedset/fedset/internal/names"
)

// Annotations of a carrier that only the hub reads.
const (
	// versionAnnotation is the version of the object that was packed. While it stands, nothing is read.
	versionAnnotation = "fedset.io/source-version"
	// setAnnotation is a set that named the dependency when the carrier was written.
	setAnnotation = "fedset.io/for-set"
)

// lookAgain paces the wait for the end of a revision that no order has any more.
const lookAgain = 5 * time.Second

type reconciler struct {
	client    client.Client
	live      client.Reader
	metadata  cache.Cache
	events    events.EventRecorder
	templates dependency.Templates
	// recent holds packed carriers by dependency.
	recent *lru.Cache
	closed []string
}

// need is why a member gets a dependency.
type need struct {
	set string
	// outgoing is true if only a revision that is being replaced may name it.
	outgoing bool
}

// Reconcile writes or deletes one carrier. Deleting one deletes nothing in the member.
func (r *reconciler) Reconcile(ctx context.Context, req request) (reconcile.Result, error) {
	have, err := r.lookUp(ctx, dependency.Secret, client.ObjectKey{Namespace: req.Namespace, Name: req.Ref.CarrierName()})
	if err != nil {
		return reconcile.Result{}, err
	}
	n, err := r.needOf(ctx, req, have)
	switch {
	case err != nil:
	case n != nil:
		err = r.carry(ctx, req, n.set, have)
	case have != nil:
		err = client.IgnoreNotFound(r.client.Delete(ctx, have, client.Preconditions{ResourceVersion: &have.ResourceVersion}))
	}
	switch {
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		return reconcile.Result{RequeueAfter: time.Second}, nil
	case err == nil && n != nil && n.outgoing:
		return reconcile.Result{RequeueAfter: lookAgain}, nil
	}
	return reconcile.Result{}, err
}

// lookUp returns nil if the cache has no such object.
func (r *reconciler) lookUp(ctx context.Context, kind dependency.Kind, key client.ObjectKey) (*metav1.PartialObjectMetadata, error) {
	o := kind.Metadata()
	if err := r.metadata.Get(ctx, key, o); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return o, nil
}

// needOf returns nil if the member has no use for the dependency. A member's
// report can prolong a need that an order began, and never begin one.
func (r *reconciler) needOf(ctx context.Context, req request, have *metav1.PartialObjectMetadata) (*need, error) {
	naming := []client.ListOption{client.InNamespace(req.Namespace), client.MatchingFields{byNamed: req.Ref.String()}, client.Limit(1)}
	var assignments federation.AssignmentList
	if err := r.client.List(ctx, &assignments, naming...); err != nil {
		return nil, err
	}
	if len(assignments.Items) > 0 {
		set, _ := names.Set(assignments.Items[0].Name)
		return &need{set: set.Name}, nil
	}
	accounts := dependency.Secret.MetadataList()
	if err := r.metadata.List(ctx, accounts, naming...); err != nil {
		return nil, err
	}
	if len(accounts.Items) > 0 {
		return &need{set: accounts.Items[0].Annotations[setAnnotation]}, nil
	}
	if have == nil {
		return nil, nil
	}
	set := client.ObjectKey{Namespace: req.Ref.Namespace, Name: have.Annotations[setAnnotation]}
	var a federation.Assignment
	err := r.client.Get(ctx, client.ObjectKey{Namespace: req.Namespace, Name: names.Assignment(set)}, &a)
	if err != nil || a.Spec.Remove != "" || !dependency.Outgoing(&a.Spec.Grant, &a.Status.GrantStatus) {
		return nil, client.IgnoreNotFound(err)
	}
	return &need{set: set.Name, outgoing: true}, nil
}

func (r *reconciler) carry(ctx context.Context, req request, set string, have *metav1.PartialObjectMetadata) error {
	packed, err := r.pack(ctx, req.Ref, have)
	if err != nil || packed == nil || have != nil && dependency.Digest(have) == dependency.Digest(packed) {
		return err
	}
	carrier := packed.DeepCopy()
	carrier.Namespace = req.Namespace
	carrier.Annotations[setAnnotation] = set
	if have == nil {
		err = r.client.Create(ctx, carrier)
	} else {
		carrier.ResourceVersion = have.ResourceVersion
		err = r.client.Update(ctx, carrier)
	}
	// The member is leaving, or the watch is about to say that the carrier has gone.
	if err == nil || apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	err = fmt.Errorf("writing the Secret that carries %s %s into namespace %s: %w", req.Ref.Kind, req.Ref.Name, req.Namespace, dependency.Redact(err))
	var owner workloads.InstanceSet
	if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) && r.client.Get(ctx, client.ObjectKey{Namespace: req.Ref.Namespace, Name: set}, &owner) == nil {
		r.events.Eventf(&owner, nil, corev1.EventTypeWarning, "DependencyFailed", "Reconcile", "%s", condition.Clip(err.Error(), condition.MaxMessage))
	}
	return err
}

// pack returns the carrier that a dependency should have, or nil if have is known to be current.
func (r *reconciler) pack(ctx context.Context, ref dependency.Ref, have *metav1.PartialObjectMetadata) (*corev1.Secret, error) {
	if strings.HasPrefix(ref.Namespace, "fedset-") || strings.HasPrefix(ref.Namespace, "kube-") || slices.Contains(r.closed, ref.Namespace) {
		return dependency.Pack(dependency.Parcel{Ref: ref, Withheld: "nothing leaves a system or enrolment namespace"})
	}
	cached, err := r.lookUp(ctx, ref.Kind, ref.Key())
	if err != nil {
		return nil, err
	}
	if cached != nil {
		if have != nil && have.Annotations[versionAnnotation] == version(cached) {
			return nil, nil
		}
		recent, _ := r.recent.Get(ref)
		if packed, ok := recent.(*corev1.Secret); ok && packed.Annotations[versionAnnotation] == version(cached) {
			return packed, nil
		}
	}
	// Only the API server may say that an object is absent, as Pods then start without it.
	object := ref.Kind.New()
	if err := r.live.Get(ctx, ref.Key(), object); apierrors.IsNotFound(err) {
		r.recent.Remove(ref)
		return dependency.Pack(dependency.Parcel{Ref: ref})
	} else if err != nil {
		return nil, fmt.Errorf("reading %s: %w", ref, err)
	}
	packed, err := dependency.Pack(dependency.Parcel{Ref: ref, Object: object})
	if err != nil {
		return nil, err
	}
	packed.Annotations[versionAnnotation] = version(object)
	r.recent.Add(ref, packed)
	return packed, nil
}

// version has the UID too, since a restored hub reuses resource versions.
func version(o metav1.Object) string { return string(o.GetUID()) + "/" + o.GetResourceVersion() }
