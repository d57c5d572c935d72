package link

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
	mcreconcile "sigs.k8s.io/multicluster-runtime/pkg/reconcile"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	carried "github.com/fedset/fedset/internal/dependency"
)

// pruneAgain paces the wait for the last Pods that name a dependency.
const pruneAgain = 5 * time.Second

// supplied is a Decision that allows for the set's dependencies.
type supplied struct {
	Decision
	// again is when to look again, or zero.
	again time.Duration
	// err is a failure that holds up nothing else, and is to be tried again.
	err error
}

// supply writes the dependencies that go with a decision, and takes from the decision
// what must wait for them. Its error is one after which the decision must not be acted on.
func (r *reconciler) supply(ctx context.Context, hub *session, key types.NamespacedName, a *federation.Assignment, f *Facts, d Decision) (supplied, error) {
	if !d.follows {
		r.dependencies.Forget(key)
		if a.Spec.Remove == federation.RemovalDelete && f.Set == nil && f.Remaining == 0 && namespaceRefusal(key.Namespace, f.Namespace) == "" {
			// Before the answer, as the order goes once it is answered.
			return supplied{Decision: d}, r.dependencies.ReleaseAll(ctx, key)
		}
		return supplied{Decision: d}, nil
	}
	if f.Namespace == nil && r.dependencies.Names(a) {
		namespace := newNamespace(key.Namespace, hub.podSecurity)
		if err := r.client.Create(ctx, namespace); client.IgnoreAlreadyExists(err) != nil && isRefusal(err) {
			return supplied{Decision: Decision{Status: Refused(a, *f, err.Error())}, err: err}, nil
		} else if err != nil {
			return supplied{}, err
		}
		f.Namespace = namespace
	}

	delivery := r.dependencies.Deliver(ctx, hub.GetCache(), key, a)
	s := supplied{Decision: d, err: delivery.Err}
	switch order := withhold(a, f.Set, delivery.Ready); {
	case order == nil:
		s.Decision = Decision{}
	case order != a:
		s.Decision = Decide(order, *f)
	case d.Action == ActionNone && s.err == nil:
		var waiting bool
		if waiting, s.err = r.dependencies.Prune(ctx, f.Set, &a.Spec.Grant, delivery); waiting {
			s.again = pruneAgain
		}
	}
	if s.Status != nil {
		s.Status.Notice = delivery.Notice
	}
	return s, nil
}

// withhold returns the order less its new templates that are not ready, or nil if the set
// is to be left as it is. Their replicas stay with the templates that run them now, so
// the hub sees a member that is slow to update, and a scale-in goes ahead.
func withhold(a *federation.Assignment, set *workloads.InstanceSet, ready func(*runtime.RawExtension) bool) *federation.Assignment {
	var (
		kept     []workloads.GrantedRevision
		withheld int32
	)
	for _, r := range a.Spec.Grant.Revisions {
		if r.Template == nil || ready(r.Template) || heldTemplate(set, r.Name) != nil {
			kept = append(kept, r)
		} else {
			withheld += r.Replicas
		}
	}
	if len(kept) == len(a.Spec.Grant.Revisions) {
		return a
	}
	if set == nil || set.Spec.Grant == nil {
		return nil
	}
	for _, old := range set.Spec.Grant.Revisions {
		i := slices.IndexFunc(kept, func(r workloads.GrantedRevision) bool { return r.Name == old.Name })
		if i < 0 {
			i, kept = len(kept), append(kept, workloads.GrantedRevision{Name: old.Name})
		}
		stay := min(max(old.Replicas-kept[i].Replicas, 0), withheld)
		kept[i].Replicas += stay
		withheld -= stay
	}
	order := a.DeepCopy()
	order.Spec.Grant.Revisions = kept
	return order
}

func newNamespace(name, podSecurity string) *corev1.Namespace {
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: map[string]string{federation.AcceptLabel: "true", podSecurityLabel: podSecurity},
	}}
}

func (r *reconciler) setsOfCarrier(ctx context.Context, carrier client.Object) []types.NamespacedName {
	if ref, ok := carried.Carried(carrier); ok {
		return r.dependencies.Concerned(ctx, ref)
	}
	return nil
}

// copies yields the sets that a change to one of the member's objects of a kind concerns.
func (r *reconciler) copies(kind carried.Kind) source.TypedSource[mcreconcile.Request] {
	return source.TypedKind(r.dependencies.Metadata, kind.Metadata(), handler.TypedEnqueueRequestsFromMapFunc(
		func(ctx context.Context, o *metav1.PartialObjectMetadata) (requests []mcreconcile.Request) {
			for _, key := range r.dependencies.Concerned(ctx, kind.Of(o)) {
				requests = append(requests, mcreconcile.Request{ClusterName: hubCluster, Request: reconcile.Request{NamespacedName: key}})
			}
			return requests
		}))
}
