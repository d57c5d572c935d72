package instanceset

import (
	"context"
	"errors"
	"strings"

	"github.com/fedset/fedset/member/instance"
)

// trial is the result of creating a revision's Pods, and what they need, in a dry run.
type trial struct {
	// refusal is nil if they were accepted.
	*refusal
	// lasting is the set's reason for stalling, if no retry cures the refusal.
	lasting string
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
	err := instance.DryRun(ctx, p.client, p.live, in)
	if err == nil {
		return trial{}
	}
	return trial{
		refusal: refuse(earlier, errors.New(anonymous(err.Error(), in.Name)), p.now),
		lasting: lastingReasons[instance.Reason(err)],
	}
}

// anonymous takes the random part of an Instance's name out of a message, to keep the message stable.
func anonymous(message, name string) string {
	return strings.ReplaceAll(message, name, name[:len(name)-idLength]+"*")
}
