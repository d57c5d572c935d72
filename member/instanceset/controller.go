// Package instanceset runs the InstanceSets of one cluster: it keeps their
// Instances, revisions, disruption budget and status.
package instanceset

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/member/pace"
	"github.com/fedset/fedset/member/rollout"
)

// Options tunes the reconciler.
type Options struct {
	// Workers is the number of sets that are reconciled at once. The default is 1.
	Workers int
}

// setIndex finds cached objects by the name of their set.
const setIndex = "instanceset.set"

// Setup adds the InstanceSet reconciler to a manager.
func Setup(mgr manager.Manager, opts Options) error {
	for _, kind := range []client.Object{&workloads.Instance{}, &appsv1.ControllerRevision{}, &corev1.Pod{}} {
		err := mgr.GetFieldIndexer().IndexField(context.Background(), kind, setIndex, func(o client.Object) []string {
			if name := setOf(o); name != "" {
				return []string{name}
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("indexing %T by set: %w", kind, err)
		}
	}
	r := &reconciler{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), events: mgr.GetEventRecorder("fedset-instanceset"),
		memories: map[types.NamespacedName]*memory{}, firstStatuses: pace.NewFirstStatuses(),
	}
	podLeaving := predicate.Funcs{
		CreateFunc: func(event.CreateEvent) bool { return false },
		UpdateFunc: func(e event.UpdateEvent) bool {
			return !e.ObjectOld.GetDeletionTimestamp().Equal(e.ObjectNew.GetDeletionTimestamp())
		},
	}
	return builder.ControllerManagedBy(mgr).
		Named("instanceset").
		For(&workloads.InstanceSet{}).
		Watches(&workloads.Instance{}, r.inBatches()).
		Owns(&appsv1.ControllerRevision{}).
		Owns(&policyv1.PodDisruptionBudget{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Watches(&corev1.Pod{}, r.inBatches(), builder.WithPredicates(podLeaving)).
		WithOptions(controller.Options{
			MaxConcurrentReconciles: opts.Workers,
			RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, time.Minute),
		}).
		Complete(r)
}

// setOf is the name of the set that an object belongs to, or empty.
func setOf(o client.Object) string {
	if _, isPod := o.(*corev1.Pod); isPod {
		return o.GetLabels()[workloads.SetLabel]
	}
	if owner := controllerOfKind(o, setKind); owner != nil {
		return owner.Name
	}
	return ""
}

type reconciler struct {
	client client.Client
	live   client.Reader
	events events.EventRecorder

	firstStatuses pace.FirstStatuses

	mu       sync.Mutex
	memories map[types.NamespacedName]*memory
}

// memory is what passes over one set share. Losing it costs only reads and
// time. One worker at a time has a set, so it needs no lock.
type memory struct {
	uid types.UID
	// written is the set as our last status write left it, until the cache has it.
	written *workloads.InstanceSet
	// dirtySince is when the status first differed from what is written.
	dirtySince time.Time
	overlay    overlay
	order      *order
	decoded    map[types.UID]*template
	trials     map[string]trial
	collisions int32
	// cutShort holds, by name, until when a deleted Instance may yet get Pods.
	cutShort map[string]time.Time
	// createRefusal is set while the API server refuses new Instances.
	createRefusal *refusal
}

// pass is one reconciliation of one set. Its objects belong to the cache, and are never changed.
type pass struct {
	*reconciler
	*memory
	set  *workloads.InstanceSet
	now  time.Time
	wake time.Time

	history   *history
	instances map[string]*workloads.Instance
	snapshot  rollout.Snapshot
	goal      rollout.Goal
	current   *template

	tookDown bool
	faults   faults
}

// Reconcile observes, decides, acts and reports.
func (r *reconciler) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	set := &workloads.InstanceSet{}
	err := r.client.Get(ctx, req.NamespacedName, set, client.UnsafeDisableDeepCopy)
	if err != nil && !apierrors.IsNotFound(err) {
		return reconcile.Result{}, err
	}
	if err := r.releaseTerminating(ctx, req.NamespacedName, set); err != nil {
		// A finalizer that we cannot remove must not stop the rest of the set.
		log.FromContext(ctx).Error(err, "Releasing deleted Instances")
		return r.run(ctx, req.NamespacedName, set, time.Now().Add(retryRefused))
	}
	return r.run(ctx, req.NamespacedName, set, time.Time{})
}

func (r *reconciler) run(ctx context.Context, key types.NamespacedName, set *workloads.InstanceSet, wake time.Time) (reconcile.Result, error) {
	p := &pass{reconciler: r, set: set, now: time.Now(), wake: wake}
	if set.UID == "" || set.DeletionTimestamp != nil || federated(set) {
		r.forget(key)
		stopCounting(key)
		return p.result(nil)
	}
	startCounting(key)
	p.memory = r.recall(key, set.UID)
	if p.written != nil && newer(p.written, set) {
		p.set = p.written
	} else {
		p.written = nil
	}

	if err := p.loadRevisions(ctx); err != nil {
		return p.result(err)
	}
	if err := p.observe(ctx); err != nil {
		return p.result(err)
	}
	p.chooseGoal()
	var errs []error
	if p.faults.spec == nil {
		p.keepBudget(ctx)
		errs = append(errs, p.act(ctx), p.pruneRevisions(ctx))
	}
	return p.result(errors.Join(append(errs, p.report(ctx))...))
}

func federated(set *workloads.InstanceSet) bool {
	_, labelled := set.Labels[federation.PolicyLabel]
	return labelled || controllerutil.ContainsFinalizer(set, federation.Finalizer)
}

// grant is the grant that the set follows, or nil.
func (p *pass) grant() *workloads.Grant {
	if p.set.Annotations[federation.DetachAnnotation] == "true" {
		return nil
	}
	return p.set.Spec.Grant
}

// wakeAt asks for another pass no later than at. The zero time asks for none.
func (p *pass) wakeAt(at time.Time) {
	if !at.IsZero() && (p.wake.IsZero() || at.Before(p.wake)) {
		p.wake = at
	}
}

func (p *pass) result(err error) (reconcile.Result, error) {
	if err != nil || p.wake.IsZero() {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: max(time.Until(p.wake), time.Millisecond)}, nil
}

func (r *reconciler) recall(key types.NamespacedName, uid types.UID) *memory {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := r.memories[key]
	if m == nil || m.uid != uid {
		m = &memory{uid: uid, overlay: overlay{}, cutShort: map[string]time.Time{}}
		r.memories[key] = m
	}
	return m
}

func (r *reconciler) forget(key types.NamespacedName) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.memories, key)
}

// listOf selects a set's objects in the cache, without copying them.
func listOf(set types.NamespacedName) []client.ListOption {
	return []client.ListOption{client.InNamespace(set.Namespace), client.MatchingFields{setIndex: set.Name}, client.UnsafeDisableDeepCopy}
}
