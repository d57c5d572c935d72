package instanceset

import (
	"context"
	"fmt"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/setspec"
)

// keepBudget keeps the set's PodDisruptionBudget. A failure is reported, and tried again later.
func (p *pass) keepBudget(ctx context.Context) {
	if err := p.syncBudget(ctx); err != nil {
		if !stale(err) {
			p.faults.budget = fmt.Errorf("spec.disruptionBudget: %w", err)
		}
		p.wakeAt(p.now.Add(retryRefused))
	}
}

func (p *pass) syncBudget(ctx context.Context) error {
	key := client.ObjectKeyFromObject(p.set)
	budget := &policyv1.PodDisruptionBudget{}
	err := p.client.Get(ctx, key, budget)
	if p.set.Spec.DisruptionBudget == nil {
		if err == nil && metav1.IsControlledBy(budget, p.set) {
			err = p.client.Delete(ctx, budget, client.Preconditions{UID: &budget.UID})
		}
		return client.IgnoreNotFound(err)
	}

	spec := p.budgetSpec()
	if apierrors.IsNotFound(err) {
		err = p.client.Create(ctx, &policyv1.PodDisruptionBudget{ObjectMeta: p.childMeta(key.Name), Spec: spec})
		if !apierrors.IsAlreadyExists(err) {
			return err
		}
		err = p.live.Get(ctx, key, budget)
	}
	switch {
	case err != nil:
		return err
	case !metav1.IsControlledBy(budget, p.set):
		return fmt.Errorf("the PodDisruptionBudget %s is not this set's; delete it, or remove the field", key.Name)
	case equality.Semantic.DeepEqual(budget.Spec, spec):
		return nil
	}
	patch := client.MergeFrom(budget.DeepCopy())
	budget.Spec = spec
	return p.client.Patch(ctx, budget, patch)
}

// budgetSpec allows as many evictions as Instances may go, since each could hit
// a different Instance. The peers of an evicted Pod turn unready, and may then
// follow it for free.
func (p *pass) budgetSpec() policyv1.PodDisruptionBudgetSpec {
	var wanted, running int32
	for _, t := range p.goal.Targets {
		wanted += t.Replicas * podCount(p.history.templates[t.Revision].spec)
	}
	for _, in := range p.instances {
		running += podCount(&in.Spec)
	}
	replicas := p.goal.Replicas()
	var minAvailable int32
	if allowed := setspec.Scale(&p.set.Spec.DisruptionBudget.MaxUnavailable, replicas, true); allowed < replicas {
		minAvailable = max(wanted, running) - allowed
	}
	return policyv1.PodDisruptionBudgetSpec{
		Selector:                   &metav1.LabelSelector{MatchLabels: map[string]string{workloads.SetLabel: p.set.Name}},
		MinAvailable:               new(intstr.FromInt32(minAvailable)),
		UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
	}
}
