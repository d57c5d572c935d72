package fleet

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	"github.com/fedset/fedset/internal/condition"
	"github.com/fedset/fedset/placement/internal/match"
)

// This file says what holds an update back, as far as that can be told before the split is known.

// matchStages puts each member in its stage.
func (p *pass) matchStages() *condition.Summary {
	stages := p.Policy.Spec.Rollout.Stages
	matchers := make([]match.Matcher, len(stages))
	for i, s := range stages {
		var err error
		if matchers[i], err = match.Compile(s.ClusterMatch, field.NewPath("spec", "rollout", "stages").Index(i)); err != nil {
			return p.invalidPolicy(err)
		}
	}
	for _, m := range p.all {
		if m.stage = match.First(matchers, m.Cluster); m.stage < 0 {
			m.stage = len(stages)
		}
	}
	return nil
}

// nextStage is the index of the first stage that is not passed, or -1.
func (p *pass) nextStage() int {
	return slices.IndexFunc(p.Policy.Spec.Rollout.Stages, func(s federation.Stage) bool {
		return p.memory.Stages == nil || !slices.Contains(p.memory.Stages.Passed, s.Name)
	})
}

func (m *member) touched() bool { return m.update != nil && m.update.name != m.stable.name }

// foresee marks the members in which some added replicas would get the current revision.
// Room is counted for that one there, or an update that fits nowhere would block a failover.
func (p *pass) foresee() {
	quota, missing := p.budget.Replicas-p.budget.Partition, p.budget.Replicas
	for _, m := range p.all {
		if m.lost {
			continue
		}
		missing -= m.desired
		if m.touched() {
			quota -= min(m.updated(), m.desired)
		}
	}
	held := p.Set.Spec.UpdateStrategy.Paused || p.budget.Partition > 0 && quota < max(missing, 1)
	next := p.nextStage()
	for _, m := range p.all {
		m.addsOld = m.touched() && m.stable.spec != nil && (held || next >= 0 && !p.takesAll(m.stage, next))
	}
}

// takesAll reports whether a stage is open, with no cap on its replicas.
func (p *pass) takesAll(i, next int) bool {
	if i > next {
		return false
	}
	stage := &p.Policy.Spec.Rollout.Stages[i]
	return stage.MaxReplicas == nil && (i < next || !p.awaitsApproval(stage))
}

// unproven reports whether stages are left to pass, and no replica of the update is available yet.
func (p *pass) unproven() bool {
	return p.nextStage() >= 0 && p.first(func(m *member) bool {
		return m.touched() && m.Health.Heard && m.seenAt(m.update.name).Available > 0
	}) == nil
}
