package instanceset

import (
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/member/instance"
)

// trial is the result of creating a revision's Pods in a dry run.
type trial struct {
	// refusal is nil if they were accepted.
	*refusal
	// invalid says that the template itself is at fault.
	invalid bool
}

// tryRevisions returns the revisions whose Pods the API server refuses, so that
// no running Instance makes way for them. It tries only where one might.
func (p *pass) tryRevisions(ctx context.Context) map[string]bool {
	have := map[string]int32{}
	for _, in := range p.snapshot.Instances {
		have[in.Revision]++
	}
	var wanted int32
	for _, t := range p.goal.Targets {
		wanted += min(have[t.Revision], t.Replicas)
	}
	earlier := p.trials
	p.trials = nil
	if int(wanted) == len(p.snapshot.Instances) {
		return nil
	}
	p.trials = map[string]trial{}
	refused := map[string]bool{}
	for _, target := range p.goal.Targets {
		if have[target.Revision] >= target.Replicas {
			continue
		}
		t, tried := earlier[target.Revision]
		if !tried || t.refusal != nil && !p.now.Before(t.retry) {
			t = p.try(ctx, target.Revision, t.refusal)
		}
		p.trials[target.Revision] = t
		if t.refusal != nil {
			refused[target.Revision] = true
			p.faults.trial = t
			p.wakeAt(t.retry)
		}
	}
	return refused
}

func (p *pass) try(ctx context.Context, revision string, earlier *refusal) trial {
	in := p.newInstance(revision)
	in.Spec.PodGroupPolicy = nil // A gang scheduler's webhook may insist on the PodGroup, which does not exist.
	for _, pod := range instance.RenderPods(in) {
		if pod.Labels[workloads.ComponentIDLabel] != "0" {
			continue
		}
		pod.OwnerReferences = nil // The Instance does not exist.
		err := p.client.Create(ctx, pod, client.DryRunAll)
		if err != nil && !inconclusive(err) {
			cause := errors.New("the new template's Pods are refused: " + anonymous(err.Error(), in.Name))
			// A policy's denial has the same code, but another cluster might accept the Pod.
			invalid := apierrors.IsInvalid(err) && !strings.Contains(err.Error(), "ValidatingAdmissionPolicy")
			return trial{refusal: refuse(earlier, cause, p.now), invalid: invalid}
		}
	}
	return trial{}
}

// inconclusive reports whether a dry run's error says nothing of the real
// thing: a takedown frees quota, and some webhooks turn away every dry run.
func inconclusive(err error) bool {
	return apierrors.IsAlreadyExists(err) ||
		apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota") ||
		apierrors.IsBadRequest(err) && strings.Contains(err.Error(), "does not support dry run")
}

// anonymous takes the random part of an Instance's name out of a message, to keep the message stable.
func anonymous(message, name string) string {
	return strings.ReplaceAll(message, name, name[:len(name)-idLength]+"*")
}
