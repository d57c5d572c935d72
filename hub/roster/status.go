package roster

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	"github.com/fedset/fedset/internal/condition"
	"github.com/fedset/fedset/placement/fleet"
)

func recordedHealth(cluster *federation.MemberCluster) fleet.Health {
	ready := meta.FindStatusCondition(cluster.Status.Conditions, federation.ConditionReady)
	if ready == nil || ready.Reason == federation.ReasonAgentNeverHeard {
		return fleet.Health{}
	}
	if ready.Reason == federation.ReasonWrongCluster {
		return fleet.Health{Joined: cluster.Status.Identity != ""}
	}
	return fleet.Health{Joined: true, Heard: ready.Reason == federation.ReasonAgentHeard, WrittenOff: ready.Reason == federation.ReasonWrittenOff}
}

func describe(member Member) (reason, message string) {
	const advice = "check the Deployment fedset-system/fedset-agent in the member, and that it can reach the hub"
	switch health := member.Health; {
	case member.Refusal != "":
		return federation.ReasonWrongCluster, member.Refusal
	case health.Heard:
		return federation.ReasonAgentHeard, "the agent sends heartbeats"
	case !health.Joined:
		return federation.ReasonAgentNeverHeard, "no heartbeat yet; " + advice
	case health.WrittenOff:
		return federation.ReasonWrittenOff, "silent for long, and written off; " + advice
	default:
		return federation.ReasonAgentSilent, "no heartbeat; " + advice
	}
}

// statusOf is the status that a MemberCluster should have.
func statusOf(cluster *federation.MemberCluster, member Member, now time.Time) *federation.MemberClusterStatus {
	status := cluster.Status.DeepCopy()
	if report := member.Report; report != nil {
		status.Identity = cmp.Or(status.Identity, report.Identity)
		status.KubernetesVersion = condition.Clip(report.KubernetesVersion, 128)
		status.AgentVersion = condition.Clip(report.AgentVersion, 128)
		if report.Capacity != nil {
			status.Capacity = &report.Capacity.CapacitySummary
		}
	}
	reason, message := describe(member)
	condition.Writer{Conditions: &status.Conditions, Generation: cluster.Generation, Now: now}.
		Set(federation.ConditionReady, member.Health.Heard, reason, message)
	return status
}

type statusReconciler struct {
	client client.Client
	roster *Roster
	events events.EventRecorder
}

func setupStatus(mgr manager.Manager, roster *Roster) error {
	changes := source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		roster.Listen(func(c Change) { queue.Add(reconcile.Request{NamespacedName: types.NamespacedName{Name: c.Cluster}}) })
		return nil
	})
	r := &statusReconciler{client: mgr.GetClient(), roster: roster, events: mgr.GetEventRecorder("fedset-hub")}
	return builder.ControllerManagedBy(mgr).Named("membercluster").
		For(&federation.MemberCluster{}).WatchesRawSource(changes).
		Complete(reconcile.AsReconciler(mgr.GetClient(), r))
}

// Reconcile writes what the roster knows to a MemberCluster's status.
func (r *statusReconciler) Reconcile(ctx context.Context, cluster *federation.MemberCluster) (reconcile.Result, error) {
	if err := r.roster.Wait(ctx); err != nil {
		return reconcile.Result{}, err
	}
	member := r.roster.Member(cluster.Name)
	if member.Cluster == nil {
		// The roster has yet to see it, and will say when it has.
		return reconcile.Result{}, nil
	}
	status := statusOf(cluster, member, time.Now())
	if equality.Semantic.DeepEqual(status, &cluster.Status) {
		return reconcile.Result{}, nil
	}
	before := recordedHealth(cluster)
	cluster.Status = *status.DeepCopy()
	if err := r.client.Status().Update(ctx, cluster); err != nil {
		if apierrors.IsConflict(err) {
			// The newer object is on its way, and brings another pass.
			return reconcile.Result{}, nil
		}
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if before.Heard != member.Health.Heard {
		reason, message := describe(member)
		eventType := corev1.EventTypeWarning
		if member.Health.Heard {
			eventType = corev1.EventTypeNormal
		}
		log.FromContext(ctx).Info("Member health changed", "cluster", cluster.Name, "reason", reason)
		r.events.Eventf(cluster, nil, eventType, reason, "Observe", "%s", message)
	}
	return reconcile.Result{}, nil
}
