// Package instance runs the Pods of Instances. It observes, acts and reports;
// package gang decides.
package instance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/member/instance/gang"
	"github.com/fedset/fedset/member/pace"
)

// ownerIndex finds Pods by the UID of their controller.
const ownerIndex = "instance.controllerUID"

// Options tunes the reconciler.
type Options struct {
	// Workers is the number of Instances reconciled at once. Zero means one.
	Workers int
}

// RenderPods returns the Pods that a new Instance gets.
func RenderPods(instance *workloads.Instance) []*corev1.Pod { return gang.Render(instance) }

type reconciler struct {
	client client.Client
	// live reads from the API server.
	live     client.Reader
	dynamic  dynamic.Interface
	recorder events.EventRecorder
	memory   *memory
	// services holds the Services that were seen lately.
	services *cache.Expiring

	firstStatuses pace.FirstStatuses
}

// Setup adds the Instance reconciler to a manager, whose cache must hold all
// Instances and the Pods that have workloads.InstanceNameLabel.
func Setup(mgr manager.Manager, opts Options) error {
	dynamicClient, err := dynamic.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return fmt.Errorf("creating the client for PodGroups: %w", err)
	}
	r := &reconciler{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), dynamic: dynamicClient,
		recorder: mgr.GetEventRecorder("fedset-agent"), memory: newMemory(), services: cache.NewExpiring(),
		firstStatuses: pace.NewFirstStatuses(),
	}
	err = mgr.GetFieldIndexer().IndexField(context.Background(), &corev1.Pod{}, ownerIndex, func(pod client.Object) []string {
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
			return []string{string(owner.UID)}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("indexing Pods by their Instance: %w", err)
	}
	return builder.ControllerManagedBy(mgr).
		For(&workloads.Instance{}).
		Owns(&corev1.Pod{}, builder.WithPredicates(predicate.NewPredicateFuncs(r.memory.sawPod))).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: max(opts.Workers, 1),
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](50*time.Millisecond, maxRetryDelay),
		}).
		Complete(r)
}

// pass is one reconciliation of one Instance.
type pass struct {
	*reconciler
	instance *workloads.Instance
	memo     *memo
	now      time.Time
	// wake is when to come back if nothing happens.
	wake time.Time
}

// Reconcile takes an Instance one step towards its spec.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	instance := &workloads.Instance{}
	if err := r.client.Get(ctx, req.NamespacedName, instance, client.UnsafeDisableDeepCopy); err != nil {
		if apierrors.IsNotFound(err) {
			r.memory.forget(req.NamespacedName)
		}
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	p := &pass{reconciler: r, instance: instance, memo: r.memory.of(instance), now: time.Now()}
	if r.memory.cacheBehind(p.memo, instance, p.now) {
		// The event of the write that is missing brings us back sooner.
		return reconcile.Result{RequeueAfter: maxCacheLag}, nil
	}
	pods, err := p.pods(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	plan, err := p.decide(ctx, pods)
	if err != nil {
		return reconcile.Result{}, err
	}
	if err := errors.Join(p.act(ctx, plan), p.report(ctx, plan)); err != nil {
		return reconcile.Result{}, err
	}
	if p.wakeAt(plan.Wake); p.wake.IsZero() {
		return reconcile.Result{}, nil
	}
	return reconcile.Result{RequeueAfter: max(time.Until(p.wake), time.Millisecond)}, nil
}

// pods returns the cache's own objects, which nothing may change.
func (p *pass) pods(ctx context.Context) ([]*corev1.Pod, error) {
	var list corev1.PodList
	err := p.client.List(ctx, &list, client.InNamespace(p.instance.Namespace),
		client.MatchingFields{ownerIndex: string(p.instance.UID)}, client.UnsafeDisableDeepCopy)
	if err != nil {
		return nil, fmt.Errorf("listing Pods: %w", err)
	}
	pods := make([]*corev1.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) })
	return pods, nil
}

// decide plans, and plans again if the API server would refuse where that leads.
func (p *pass) decide(ctx context.Context, pods []*corev1.Pod) (*gang.Plan, error) {
	in := gang.Input{Instance: p.instance, Pods: pods, Now: p.now}
	plan := gang.Decide(in)
	if plan.FailedResize != "" {
		var err error
		if in.InPlaceOnly, err = p.inPlaceOnly(ctx); err != nil {
			return nil, err
		}
		plan = gang.Decide(in)
	}
	if err := p.vet(ctx, plan); err != nil {
		return nil, err
	}
	if in.Blocked = p.memo.blocked(); in.Blocked {
		plan = gang.Decide(in)
	}
	return plan, nil
}

// inPlaceOnly reports whether the Instance's set forbids recreating Pods for an update.
func (p *pass) inPlaceOnly(ctx context.Context) (bool, error) {
	owner := metav1.GetControllerOfNoCopy(p.instance)
	if owner == nil || owner.Kind != "InstanceSet" {
		return false, nil
	}
	var set workloads.InstanceSet
	if err := p.client.Get(ctx, client.ObjectKey{Namespace: p.instance.Namespace, Name: owner.Name}, &set); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	forbidden := set.Spec.UpdateStrategy.Type == workloads.UpdateInPlaceOnly
	if forbidden {
		// A change of strategy does not touch the Instance.
		p.wakeAt(p.now.Add(maxRetryDelay))
	}
	return forbidden, nil
}

func (p *pass) wakeAt(t time.Time) {
	if !t.IsZero() && t.Before(p.wake) {
		p.wake = t
	}
	p.wake = cmp.Or(p.wake, t)
}
