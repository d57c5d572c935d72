package fleet

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/revision"
	"github.com/fedset/fedset/internal/tracking"
)

// maxLineage is how many earlier orders an order vouches for.
const maxLineage = 8

// order turns each member's counts and floor into an order, where they differ from its last.
func (p *pass) order() {
	common := federation.AssignmentSpec{
		Labels:      travelling(p.Set.Labels),
		Annotations: travelling(p.Set.Annotations),
		Settings:    settingsOf(&p.Set.Spec),
		Services:    p.Services,
	}
	for _, m := range p.members {
		switch a := m.Assignment; {
		case a != nil && a.Spec.Remove != "" && !m.adopting:
			if m.removed() {
				p.out.Orders = append(p.out.Orders, Order{Cluster: m.name})
			}
		case !m.steerable(), a == nil && m.total() == 0 && !m.adopting:
		case !m.share.Eligible && m.target == 0 && m.peak == 0 && m.answered:
			p.give(m, m.removal(federation.RemovalDelete))
		default:
			spec := common
			spec.Grant = workloads.Grant{Revisions: m.revisions(), HoldNamed: p.locating && m.holdsNamed(p.Set), StuckAfterSeconds: p.stuckAfterSeconds(m)}
			if a == nil || m.adopting || m.setFloor && m.floor != a.Spec.Grant.MinAvailable || !sameWork(&spec, &a.Spec) {
				// An order allows no takedown unless this very pass has charged the budget for it.
				if spec.Grant.MinAvailable = m.peak; m.setFloor {
					spec.Grant.MinAvailable = m.floor
				}
				spec.InFlight = federation.InFlight{Assured: m.assured, Peak: m.peak}
				spec.Adopt = m.adopting || a != nil && a.Spec.Adopt && !m.answered
				p.give(m, &spec)
			}
		}
	}
}

// revisions lists the counts as a grant has them: none that is zero, and the newest last.
func (m *member) revisions() []workloads.GrantedRevision {
	revisions := slices.DeleteFunc(slices.Clone(m.granted), func(r workloads.GrantedRevision) bool { return r.Replicas == 0 })
	if len(revisions) == 0 {
		// A copy needs a template even when it runs nothing.
		if len(m.granted) > 0 {
			return m.granted[len(m.granted)-1:]
		}
		return []workloads.GrantedRevision{{Name: m.update.name, Template: m.update.raw()}}
	}
	if i := slices.IndexFunc(revisions, func(r workloads.GrantedRevision) bool { return m.isUpdate(r.Name) }); i >= 0 {
		update := revisions[i]
		revisions = append(slices.Delete(revisions, i, i+1), update)
	}
	return revisions
}

func sameWork(a, b *federation.AssignmentSpec) bool {
	sameCount := func(a, b workloads.GrantedRevision) bool { return a.Name == b.Name && a.Replicas == b.Replicas }
	return slices.EqualFunc(a.Grant.Revisions, b.Grant.Revisions, sameCount) &&
		a.Grant.HoldNamed == b.Grant.HoldNamed && a.Grant.StuckAfterSeconds == b.Grant.StuckAfterSeconds &&
		maps.Equal(a.Labels, b.Labels) && maps.Equal(a.Annotations, b.Annotations) && slices.Equal(a.Services, b.Services) &&
		b.Settings != nil && (bytes.Equal(a.Settings.Raw, b.Settings.Raw) || bytes.Equal(a.Settings.Raw, revision.Canonical(b.Settings)))
}

// give numbers an order after the member's last. Numbers start again with each new
// Assignment, so an id is ORIGIN.DIGEST, where the origin tells one such run from another.
func (p *pass) give(m *member, spec *federation.AssignmentSpec) {
	var last int64
	origin := strconv.FormatInt(p.Now.UnixMilli(), 36)
	spec.Lineage = nil
	if a := m.Assignment; a != nil {
		origin, _, _ = strings.Cut(a.Spec.Grant.ID, ".")
		last = a.Spec.Grant.Sequence
		spec.Lineage = append([]string{a.Spec.Grant.ID}, a.Spec.Lineage[:min(len(a.Spec.Lineage), maxLineage-1)]...)
	}
	if m.adopting {
		// The copy's last order is not this hub's, so this one claims no descent.
		last, spec.Lineage = max(last, m.found.Sequence, 1), nil
	}
	spec.Grant.Sequence, spec.Grant.ID = last+1, ""
	spec.Grant.ID = origin + "." + revision.Digest(spec)
	m.ordered = true
	p.out.Orders = append(p.out.Orders, Order{Cluster: m.name, Spec: spec})
}

func settingsOf(spec *workloads.InstanceSetSpec) *runtime.RawExtension {
	settings := *spec
	settings.Replicas, settings.InstanceTemplate = nil, workloads.InstanceSpec{}
	settings.UpdateStrategy.Partition, settings.UpdateStrategy.Paused = nil, false
	return &runtime.RawExtension{Raw: revision.Canonical(&settings)}
}

// locateNamed reports whether any member has yet to say which of the named Instances it has.
func (p *pass) locateNamed() bool {
	if len(p.Set.Spec.ScaleStrategy.InstanceToDelete) == 0 {
		return false
	}
	return slices.ContainsFunc(p.members, func(m *member) bool {
		return m.Assignment != nil && m.steerable() && m.peak > 0 && m.status().StalledReason == "" &&
			(m.hasNewNames(p.Set) || m.Assignment.Spec.Grant.HoldNamed && !m.answered)
	})
}

// holdsNamed is false for a member that has already been told to delete these names.
func (m *member) holdsNamed(set *workloads.InstanceSet) bool {
	return m.Assignment != nil && (m.Assignment.Spec.Grant.HoldNamed || m.hasNewNames(set))
}

func (m *member) hasNewNames(set *workloads.InstanceSet) bool {
	var told workloads.InstanceSetSpec
	if settings := m.Assignment.Spec.Settings; settings == nil || json.Unmarshal(settings.Raw, &told) != nil {
		return true
	}
	return slices.ContainsFunc(set.Spec.ScaleStrategy.InstanceToDelete, func(name string) bool {
		return !slices.Contains(told.ScaleStrategy.InstanceToDelete, name)
	})
}

// travelling returns the labels or annotations that go on a copy.
func travelling(all map[string]string) map[string]string { return tracking.Strip(all) }
