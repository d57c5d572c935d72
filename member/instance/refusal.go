package instance

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/setspec"
	"github.com/fedset/fedset/member/instance/gang"
)

const (
	maxRetryDelay = 30 * time.Second
	reasonInvalid = "Invalid"
)

// refusal is an error that a quick retry will not cure, so it goes in a condition.
type refusal struct {
	gang.Trouble
	// condition is FailedScale or FailedUpdate.
	condition string
	// blocks says that running Pods must not be disturbed for this spec.
	blocks bool
}

func (r *refusal) Error() string { return r.Message }

// asRefusal returns nil if err is no answer of the API server's, or one that soon passes.
func asRefusal(err error) *refusal {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r
	}
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return nil
	}
	trouble := gang.Trouble{Reason: "Refused", Message: err.Error(), Stuck: true}
	switch code := status.ErrStatus.Code; {
	case code == http.StatusConflict, code == http.StatusTooManyRequests, code == http.StatusUnauthorized:
		return nil
	case code >= http.StatusInternalServerError && !strings.Contains(err.Error(), "webhook"):
		return nil
	case overQuota(err):
		trouble.Reason = "QuotaExceeded"
	case apierrors.IsInvalid(err) && !strings.Contains(err.Error(), "ValidatingAdmissionPolicy"):
		// No other cluster would take this Pod either.
		trouble.Reason, trouble.Stuck = reasonInvalid, false
	case apierrors.IsForbidden(err):
		trouble.Reason = "Forbidden"
	}
	return &refusal{Trouble: trouble}
}

func overQuota(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}

// outrun reports whether a write lost to another, whose event brings a new pass.
func outrun(err error) bool { return apierrors.IsConflict(err) || apierrors.IsNotFound(err) }

// note keeps a refusal for the status and backs off. It returns any other error.
func (p *pass) note(err error, condition string, blocks bool) error {
	r := asRefusal(err)
	if r == nil {
		return err
	}
	r.condition, r.blocks = condition, blocks
	p.memo.refusal, p.memo.passed = r, nil
	p.memo.retries.extend(p.now, maxRetryDelay)
	return nil
}

// waiting reports whether a refusal is too fresh to try again.
func (p *pass) waiting() bool {
	if p.memo.refusal == nil || !p.now.Before(p.memo.retries.until) {
		return false
	}
	p.wakeAt(p.memo.retries.until)
	return true
}

// vet validates the spec and runs the plan's trials. It leaves a blocking refusal if one fails.
func (p *pass) vet(ctx context.Context, plan *gang.Plan) error {
	if p.memo.blocked() && p.waiting() {
		return nil
	}
	if !p.memo.validated {
		if err := setspec.ValidateTemplate(&p.instance.Spec, field.NewPath("spec")); err != nil {
			return p.note(&refusal{Trouble: gang.Trouble{Reason: reasonInvalid, Message: err.Error()}}, workloads.ConditionFailedScale, true)
		}
		p.memo.validated = true
	}
	for _, trial := range plan.Trials {
		if p.memo.passed[trial.Key] {
			continue
		}
		if err := p.try(ctx, trial); err != nil {
			return p.note(err, workloads.ConditionFailedUpdate, true)
		}
		if p.memo.passed == nil {
			p.memo.passed = map[string]bool{}
		}
		p.memo.passed[trial.Key] = true
	}
	if p.memo.blocked() {
		p.memo.refusal = nil
	}
	return nil
}

func (p *pass) try(ctx context.Context, trial gang.Trial) error {
	if trial.Create != nil {
		if err := p.ensurePodGroup(ctx); err != nil {
			return err
		}
		if err := p.client.Create(ctx, trial.Create, client.DryRunAll); conclusive(err) {
			return fmt.Errorf("the new Pod %s would be refused: %w", trial.Create.Name, err)
		}
		return p.ensureServices(ctx, []*corev1.Pod{trial.Create})
	}
	err := p.client.Patch(ctx, trial.Edit.To, client.StrategicMergeFrom(trial.Edit.From), client.DryRunAll)
	if err == nil && trial.Resize != nil {
		// After any other refusal of a resize, recreating the Pod may still work.
		if resizeErr := p.client.SubResource("resize").Patch(ctx, trial.Resize.To, client.StrategicMergeFrom(trial.Resize.From), client.DryRunAll); overQuota(resizeErr) {
			err = resizeErr
		}
	}
	if client.IgnoreNotFound(err) != nil && !noDryRun(err) {
		return fmt.Errorf("the update of Pod %s would be refused: %w", trial.Edit.From.Name, err)
	}
	return nil
}
