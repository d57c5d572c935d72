package enroll

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/fedset/fedset/internal/condition"
)

// Condition is True on a MemberCluster while the hub keeps its agent.
const Condition = "Enrolled"

// Reasons of Condition, and of the events on a source. It is True with the first three.
const (
	ReasonAgentCurrent   = "AgentCurrent"
	ReasonUpgrading      = "Upgrading"
	ReasonUpgradeWaiting = "UpgradeWaiting"

	ReasonPaused          = "Paused"
	ReasonUpkeepEnded     = "UpkeepEnded"
	ReasonClusterDeleting = "ClusterDeleting"

	ReasonNotConfigured     = "NotConfigured"
	ReasonBadName           = "BadName"
	ReasonNoKubeconfig      = "NoKubeconfig"
	ReasonKubeconfigRefused = "KubeconfigRefused"
	ReasonUnreachable       = "Unreachable"
	ReasonConflict          = "Conflict"
	ReasonUpkeepFailed      = "UpkeepFailed"
)

// outcome is where a source stands. As an error, it is one that a prompt retry cannot mend.
type outcome struct {
	kept, warning   bool
	reason, message string
	again           time.Duration
}

func (o *outcome) Error() string { return o.message }

func note(kept bool, reason, format string, args ...any) *outcome {
	return &outcome{kept: kept, reason: reason, message: condition.Clip(fmt.Sprintf(format, args...), condition.MaxMessage)}
}

// refuse is for trouble whose end a watch reports.
func refuse(reason, format string, args ...any) *outcome {
	o := note(false, reason, format, args...)
	o.warning = true
	return o
}

// conflict is for a name or a cluster that another has. No watch reports its end.
func conflict(format string, args ...any) *outcome {
	o := refuse(ReasonConflict, format, args...)
	o.again = 2 * recheck
	return o
}

func failure(err error) *outcome {
	if apierrors.IsConflict(err) {
		return nil
	}
	return refuse(ReasonUpkeepFailed, "%v", err)
}

// report sets the member's condition and, on a new reason, puts an event on the source.
func (p *pass) report(ctx context.Context, o *outcome) error {
	if o == nil || ctx.Err() != nil {
		return nil //nolint:nilerr // A shutdown is nothing to report.
	}
	before := p.link.told
	if p.member != nil {
		before = ""
		if c := meta.FindStatusCondition(p.member.Status.Conditions, Condition); c != nil {
			before = c.Reason
		}
		// The text of a network error differs on each try.
		if before == o.reason && o.reason == ReasonUnreachable {
			return nil
		}
		if err := p.setCondition(ctx, o); err != nil {
			return fmt.Errorf("writing the status of the MemberCluster %s: %w", p.member.Name, err)
		}
	}
	p.link.told = o.reason
	if before == o.reason {
		return nil
	}
	log.FromContext(ctx).Info("Enrolment changed", "reason", o.reason, "message", o.message)
	if p.source.object != nil {
		eventType := corev1.EventTypeNormal
		if o.warning {
			eventType = corev1.EventTypeWarning
		}
		p.events.Eventf(p.source.object, nil, eventType, o.reason, "Enrol", "%s", o.message)
	}
	return nil
}

func (p *pass) setCondition(ctx context.Context, o *outcome) error {
	return client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		member := p.member.DeepCopy()
		condition.Writer{Conditions: &member.Status.Conditions, Generation: member.Generation, Now: time.Now()}.Set(Condition, o.kept, o.reason, o.message)
		if equality.Semantic.DeepEqual(member.Status, p.member.Status) {
			return nil
		}
		err := p.hub.Status().Update(ctx, member, fieldOwner)
		if apierrors.IsConflict(err) {
			if err := p.hub.Get(ctx, client.ObjectKeyFromObject(member), p.member); err != nil {
				return err
			}
		}
		return err
	}))
}
