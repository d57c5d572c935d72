package gang

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/fedset/fedset/member/change"
)

// Trial is a write to try as a dry run before running Pods are disturbed for
// it, so that a template which the API server refuses takes nothing down.
// Either Create is set, or Edit and perhaps Resize.
type Trial struct {
	// Key is the same for all trials that, within one generation, get the same answer.
	Key          string
	Create       *corev1.Pod
	Edit, Resize *Edit
}

// planTrials asks for one trial of each kind for each component.
func (p *Plan) planTrials() {
	seen := map[string]bool{}
	first := func(kind string, m *member) (string, bool) {
		key := kind + "/" + p.spec.Components[m.component].Name
		isFirst := !seen[key]
		seen[key] = true
		return key, isFirst
	}
	reshaped := len(p.surplus) > 0 || p.anyLive(func(m *member) bool { return m.record.Size != len(p.slots) })
	for _, m := range p.members {
		switch {
		case m.live() && m.need == change.InPlace:
			if key, ok := first("edit", m); ok {
				to, r := p.updated(m)
				trial := Trial{Key: key, Edit: &Edit{From: m.pod, To: to}}
				if len(r.Resizing) > 0 {
					trial.Resize = &Edit{From: m.pod, To: resized(m.pod, r.Resizing)}
				}
				p.Trials = append(p.Trials, trial)
			}
		case m.need >= change.InPlace, m.pod == nil && reshaped:
			if key, ok := first("create", m); ok {
				p.Trials = append(p.Trials, Trial{Key: key, Create: p.render(m.slot, p.epoch, "")})
			}
		}
	}
}
