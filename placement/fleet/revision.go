package fleet

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
	strictjson "sigs.k8s.io/json"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/condition"
	"github.com/fedset/fedset/internal/revision"
	"github.com/fedset/fedset/internal/setspec"
	"github.com/fedset/fedset/placement"
	"github.com/fedset/fedset/placement/internal/match"
)

// Revision is a template with a policy's overrides. Its JSON is what the hub keeps
// in a ControllerRevision.
type Revision struct {
	Template  workloads.InstanceSpec `json:"template"`
	Overrides []federation.Override  `json:"overrides,omitempty"`
}

// RevisionOf returns the revision that a set and its policy ask for.
func RevisionOf(set *workloads.InstanceSet, policy *federation.PlacementPolicy) Revision {
	return Revision{Template: set.Spec.InstanceTemplate, Overrides: policy.Spec.Overrides}
}

// Name is the revision's name in the status and history of the named set.
func (r Revision) Name(set string) string {
	return set + "-" + revision.Digest(Revision{Template: *revision.Normalize(&r.Template), Overrides: r.Overrides})
}

// rendered is a revision with the overrides of one cluster applied.
type rendered struct {
	name string
	// spec is nil for a template that only the member has.
	spec *workloads.InstanceSpec
	gang *placement.Gang
}

func (r *rendered) needs() *placement.Gang {
	if r.gang == nil {
		r.gang = placement.NewGang(r.spec)
	}
	return r.gang
}

func (r *rendered) raw() *runtime.RawExtension {
	if r.spec == nil {
		return nil
	}
	return &runtime.RawExtension{Raw: revision.Canonical(r.spec)}
}

// render gives each member its two templates.
func (p *pass) render() *condition.Summary {
	p.update = RevisionOf(p.Set, p.Policy)
	status := &p.out.Status
	name := p.update.Name(p.Set.Name)
	update, err := newRenderer(&p.update)
	if err != nil {
		return p.invalidPolicy(err)
	}
	current := update
	if status.CurrentRevision != name {
		current = nil
		if p.Current != nil {
			// A stored revision that no longer renders is as good as none.
			current, _ = newRenderer(p.Current)
		}
	}
	shares, err := p.eligibility()
	if err != nil {
		return p.invalidPolicy(err)
	}
	for i, m := range p.all {
		m.share = shares[i]
		if !m.share.Eligible && m.Assignment == nil && m.desired == 0 {
			continue
		}
		if m.update, err = update.render(m.Cluster); err != nil {
			return stalled("OverrideFailed", "PlacementPolicy %s does not apply to cluster %s: %v; nothing is changed until it does", p.Policy.Name, m.name, err)
		}
		if current != nil {
			m.stable, _ = current.render(m.Cluster)
		}
	}
	if status.UpdateRevision != name {
		if status.UpdateRevision != "" {
			p.event(false, "RolloutStarted", "Rolling out revision %s", name)
		}
		status.UpdateRevision, p.memory.Stages = name, nil
	}
	return nil
}

func (p *pass) invalidPolicy(err error) *condition.Summary {
	return stalled("InvalidPolicy", "PlacementPolicy %s: %v", p.Policy.Name, err)
}

// inferStable stands in for a current revision that the hub does not have, as after it was rebuilt.
func (m *member) inferStable() {
	if m.stable != nil || m.update == nil {
		return
	}
	m.stable = m.update
	var most int32
	for _, r := range m.granted {
		// A revision of which nothing is available may be the broken one.
		n := r.Replicas
		if m.answered {
			n = m.seenAt(r.Name).Available
		}
		if r.Name != m.update.name && n > most {
			m.stable, most = &rendered{name: r.Name}, n
		}
	}
}

// renderer renders a revision once for each combination of overrides.
type renderer struct {
	revision *Revision
	matchers []match.Matcher
	done     map[string]*rendered
}

var overridesPath = field.NewPath("spec", "overrides")

func newRenderer(r *Revision) (*renderer, error) {
	out := &renderer{revision: r, matchers: make([]match.Matcher, len(r.Overrides)), done: map[string]*rendered{}}
	for i, o := range r.Overrides {
		var err error
		if out.matchers[i], err = match.Compile(o.ClusterMatch, overridesPath.Index(i)); err != nil {
			return nil, err
		}
	}
	return out, nil
}

func (r *renderer) render(cluster *federation.MemberCluster) (*rendered, error) {
	// A policy has at most 256 overrides, so each index is a byte.
	var applied []byte
	for i, m := range r.matchers {
		if m.Matches(cluster) {
			applied = append(applied, byte(i))
		}
	}
	if out := r.done[string(applied)]; out != nil {
		return out, nil
	}
	spec := r.revision.Template.DeepCopy()
	for _, i := range applied {
		if err := override(spec, &r.revision.Overrides[i]); err != nil {
			return nil, fmt.Errorf("%s: %w", overridesPath.Index(int(i)).Child("patch"), err)
		}
	}
	if len(applied) > 0 {
		if err := setspec.ValidateTemplate(spec, field.NewPath("spec", "instanceTemplate")); err != nil {
			return nil, fmt.Errorf("after its overrides, %w", err)
		}
	}
	out := &rendered{name: revision.Hash(spec), spec: spec}
	r.done[string(applied)] = out
	return out, nil
}

func override(spec *workloads.InstanceSpec, o *federation.Override) error {
	for i := range spec.Components {
		c := &spec.Components[i]
		if len(o.Components) > 0 && !slices.Contains(o.Components, c.Name) {
			continue
		}
		if o.Patch != nil {
			if err := patchTemplate(&c.Template, o.Patch.Raw); err != nil {
				return fmt.Errorf("component %s: %w", c.Name, err)
			}
		}
		for _, containers := range [][]corev1.Container{c.Template.Spec.InitContainers, c.Template.Spec.Containers} {
			for j := range containers {
				switch container := &containers[j]; {
				case container.Image == "" && o.Patch != nil:
					return fmt.Errorf("component %s has no container %q; correct the name, give it an image, or list the components that have it",
						c.Name, container.Name)
				case o.ImageRegistry != "":
					container.Image = withRegistry(container.Image, o.ImageRegistry)
				}
			}
		}
	}
	return nil
}

func patchTemplate(template *corev1.PodTemplateSpec, patch []byte) (err error) {
	// The library panics on some patches of the wrong shape, such as a list of lists.
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("it does not have the shape of a Pod template: %v", r)
		}
	}()
	original, err := json.Marshal(template)
	if err != nil {
		return err
	}
	merged, err := strategicpatch.StrategicMergePatch(original, patch, corev1.PodTemplateSpec{})
	if err != nil {
		return err
	}
	*template = corev1.PodTemplateSpec{}
	unknown, err := strictjson.UnmarshalStrict(merged, template)
	return errors.Join(append(unknown, err)...)
}

// withRegistry replaces an image's host, by the rule that container runtimes use to find it.
func withRegistry(image, registry string) string {
	host, path, hasSlash := strings.Cut(image, "/")
	if !hasSlash || !strings.ContainsAny(host, ".:") && host != "localhost" && host == strings.ToLower(host) {
		host, path = "docker.io", image
	}
	if (host == "docker.io" || host == "index.docker.io") && !strings.Contains(path, "/") {
		path = "library/" + path
	}
	return registry + "/" + path
}
