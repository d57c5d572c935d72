package fleet

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/condition"
	"github.com/fedset/fedset/internal/setspec"
	"github.com/fedset/fedset/placement"
)

// rollout is how far the update may go in this pass.
type rollout struct {
	// touched are the members where the update renders another template than the current revision.
	touched []*member
	// quota is how many more replicas the partition lets the update have.
	quota int32
	// held is how many replicas the partition keeps on the old revision.
	held int32
	// stage is the stage at which the rollout stands, or empty once all are passed.
	stage string
	// halted is true while no stage is open, whatever has been passed.
	halted bool
	// waiting is set while that stage soaks or awaits approval.
	waiting *condition.Summary
	// noRoom is true if the update needs a surge, and no cluster can take one.
	noRoom bool
}

// stage sets how many replicas of each member should run the update.
func (p *pass) stage() {
	stages, r := p.Policy.Spec.Rollout.Stages, &p.rollout
	groups := make([][]*member, len(stages))
	var touched, updated int32
	var changes bool
	for _, m := range p.all {
		switch {
		case m.update == nil:
		case m.update.name == m.stable.name:
			m.wantNew, m.open = m.desired, true
		default:
			changes = true
			m.wantNew = min(m.updated(), m.desired)
			touched, updated = touched+m.desired, updated+m.wantNew
			r.touched = append(r.touched, m)
			if m.stage < len(stages) {
				groups[m.stage] = append(groups[m.stage], m)
			}
		}
	}
	r.held = min(p.budget.Partition, touched)
	r.quota = touched - r.held - updated
	if !changes {
		return
	}
	if r.halted = p.Set.Spec.UpdateStrategy.Paused || p.locating; r.halted {
		return
	}
	p.rollBack()
	for i := range stages {
		if !p.advance(&stages[i], groups[i]) {
			r.stage = stages[i].Name
			return
		}
	}
	p.admit(r.touched, placement.Unlimited)
}

// rollBack gives up the updated replicas that a raised partition no longer allows, those of late stages first.
func (p *pass) rollBack() {
	r := &p.rollout
	if r.quota >= 0 {
		return
	}
	order := slices.Clone(r.touched)
	slices.SortStableFunc(order, func(a, b *member) int { return b.stage - a.stage })
	for _, keep := range []func(*member) int32{
		func(m *member) int32 { return m.seenAt(m.update.name).Available },
		func(*member) int32 { return 0 },
	} {
		for _, m := range order {
			back := clamp(m.wantNew-keep(m), -r.quota)
			m.wantNew -= back
			r.quota += back
		}
	}
}

// advance opens a stage as far as it may, and reports whether it is passed.
func (p *pass) advance(stage *federation.Stage, members []*member) bool {
	if p.memory.Stages == nil {
		p.memory.Stages = &workloads.StageProgress{}
	}
	progress, status := p.memory.Stages, &p.out.Status
	limit := ptr.Deref(stage.MaxReplicas, placement.Unlimited)
	if slices.Contains(progress.Passed, stage.Name) {
		p.admit(members, limit)
		return true
	}
	if p.awaitsApproval(stage) {
		p.rollout.waiting = reconciling("AwaitingApproval", "stage %s awaits approval for revision %s; give it with `fedset rollout approve %s -n %s`",
			stage.Name, status.UpdateRevision, p.Set.Name, p.Set.Namespace)
		return false
	}

	wanted, opening := p.admit(members, limit), progress.Open != stage.Name
	switch {
	case wanted == 0 && p.split.Unplaced > 0 && slices.ContainsFunc(members, func(m *member) bool { return m.lost }):
		// The stage's replicas are lost and not replaced, so nothing is being tried.
		progress.SoakingSince = nil
		return false
	case opening && wanted == 0:
		p.event(false, "StageSkipped", "Stage %s has no replica to update, so it is not soaked", stage.Name)
	case !p.soaked(stage, members, wanted, opening):
		return false
	default:
		p.event(false, "StagePassed", "Stage %s is updated", stage.Name)
	}
	progress.Passed, progress.Open, progress.SoakingSince = append(progress.Passed, stage.Name), "", nil
	return true
}

func (p *pass) soaked(stage *federation.Stage, members []*member, wanted int32, opening bool) bool {
	progress := p.memory.Stages
	if opening {
		progress.Open, progress.SoakingSince = stage.Name, nil
		p.event(false, "StageOpened", "Updating stage %s", stage.Name)
	}
	var available int32
	for _, m := range members {
		if m.Health.Heard {
			available += min(m.seenAt(m.update.name).Available, m.updated(), m.wantNew)
		}
	}
	// A stage that lost its replicas proves nothing, so it waits for their replacements, which run the old revision.
	emptied := wanted == 0 && slices.ContainsFunc(p.members, func(m *member) bool { return !m.lost && m.serving() < m.desired })
	if available < wanted || emptied {
		progress.SoakingSince = nil
		return false
	}
	if stage.SoakSeconds == 0 || p.goesBack() {
		return true
	}
	if progress.SoakingSince == nil {
		// Rounded up, as the API keeps whole seconds.
		progress.SoakingSince = new(metav1.NewTime(p.Now.Add(time.Second - 1).Truncate(time.Second)))
	}
	end := progress.SoakingSince.Add(seconds(&stage.SoakSeconds, 0))
	if p.wakeAt(end) {
		return true
	}
	p.rollout.waiting = reconciling("Soaking", "stage %s is updated, and soaks until %s", stage.Name, end.UTC().Format(time.RFC3339))
	return false
}

// goesBack reports whether the update is to the revision that was current before.
func (p *pass) goesBack() bool { return p.out.Status.UpdateRevision == p.memory.PreviousRevision }

func (p *pass) awaitsApproval(stage *federation.Stage) bool {
	open := p.memory.Stages != nil && p.memory.Stages.Open == stage.Name
	return !open && stage.Approval == federation.ModeManual && !p.goesBack() && !p.approved(stage.Name)
}

func (p *pass) approved(stage string) bool {
	name := p.out.Status.UpdateRevision
	for entry := range strings.SplitSeq(p.Set.Annotations[federation.ApprovedAnnotation], ",") {
		// The hash alone will do, as it does in the label controller-revision-hash.
		s, revision, _ := strings.Cut(strings.TrimSpace(entry), "=")
		if s == stage && (revision == name || fmt.Sprintf("%s-%s", p.Set.Name, revision) == name) {
			return true
		}
	}
	return false
}

// admit lets up to limit replicas of these members run the update, as far as the
// partition allows, and returns how many would with no partition.
func (p *pass) admit(members []*member, limit int32) int32 {
	var desired, updated int32
	for _, m := range members {
		m.open = true
		desired, updated = desired+m.desired, updated+m.wantNew
	}
	wanted := min(desired, limit)
	n := clamp(wanted-updated, p.rollout.quota)
	p.rollout.quota -= n

	// First replicas that serve nobody now, as they cost no budget, and last those out of reach.
	for _, most := range []func(*member) int32{
		func(m *member) int32 {
			if !m.steerable() {
				return 0
			}
			return m.desired - (m.kept() - min(m.updated(), servingOf(m.seenAt(m.update.name))))
		},
		func(m *member) int32 {
			if !m.steerable() {
				return 0
			}
			return m.desired
		},
		func(m *member) int32 { return m.desired },
	} {
		n = deal(members, n, func(m *member) int32 { return most(m) - m.wantNew }, func(m *member, k int32) { m.wantNew += k })
	}
	return wanted
}

// deal hands out n as evenly as each member's want allows, and returns what is left.
func deal(members []*member, n int32, want func(*member) int32, give func(*member, int32)) int32 {
	for n > 0 {
		takers := slices.DeleteFunc(slices.Clone(members), func(m *member) bool { return want(m) <= 0 })
		if len(takers) == 0 {
			break
		}
		each := max(n/int32(len(takers)), 1)
		for _, m := range takers {
			if k := min(each, want(m), n); k > 0 {
				give(m, k)
				n -= k
			}
		}
		members = takers
	}
	return n
}

// promote makes the update the current revision once it runs everywhere.
func (p *pass) promote() {
	status := &p.out.Status
	if status.CurrentRevision == status.UpdateRevision || p.rollout.stage != "" || p.rollout.halted {
		return
	}
	// With nothing placed, "everywhere" is true of any revision, and a canary would become the rule.
	partitioned := setspec.Scale(p.Set.Spec.UpdateStrategy.Partition, 100, true) > 0 && len(p.rollout.touched) > 0
	if partitioned || p.budget.Replicas > 0 && p.split.Unplaced >= p.budget.Replicas {
		return
	}
	for _, m := range p.members {
		done := m.updated() >= m.desired && m.seenAt(m.update.name).Available >= m.desired
		if m.desired > 0 && (!done || !m.Health.Heard) {
			return
		}
	}
	p.memory.PreviousRevision, p.memory.Stages = status.CurrentRevision, nil
	status.CurrentRevision = status.UpdateRevision
	p.event(false, "RolloutComplete", "Revision %s runs everywhere", status.UpdateRevision)
}
