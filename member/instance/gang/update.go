package gang

import (
	"cmp"
	"maps"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/member/change"
)

// maxKubeletLag bounds how far a time from a node's clock may put off an update.
const maxKubeletLag = time.Minute

// assessNeeds adds the recreations that do not follow from a Pod's own template.
func (p *Plan) assessNeeds() {
	for _, m := range p.members {
		if !m.live() {
			continue
		}
		if why := p.resizeFailure(m); why != "" {
			p.FailedResize = cmp.Or(p.FailedResize, why)
			if !p.in.InPlaceOnly {
				m.need = change.RecreatePods
			}
		}
	}
	// A gang scheduler places a group whole or not at all.
	if SchedulerFor(p.spec) != "" && p.anyLive(func(m *member) bool { return m.need == change.RecreatePods }) {
		for _, m := range p.members {
			if m.live() {
				m.need = change.RecreatePods
			}
		}
	}
	p.draining = !p.in.Blocked && p.anyLive(func(m *member) bool { return m.need >= change.InPlace })
}

// planUpdate changes Pods, and reports whether those out of service may go back.
func (p *Plan) planUpdate() (done bool) {
	proceed := !p.in.Blocked && (!p.draining || p.drained())
	done = !p.draining && len(p.recreating) == 0 && !p.anyLive(func(m *member) bool {
		successorStarting := m.record.Node != "" && m.pod.Status.Phase == corev1.PodPending
		return m.awaitsContainers() || successorStarting || m.resizeRestarts() && p.resizeFailure(m) == ""
	})
	// Containers restart because of an update, theirs or a peer's, and because a peer is not there yet.
	ending, pending := done && p.anyLive((*member).inUpdate), p.pending()
	for _, m := range p.members {
		switch {
		case !m.live():
		case proceed && m.need == change.RecreatePods:
			m.doomed = true
			p.recreating = append(p.recreating, workloads.RecreatedPod{Name: m.name, UID: m.pod.UID, Node: cmp.Or(m.pod.Spec.NodeName, m.record.Node)})
		case proceed && m.need != change.None:
			to, _ := p.updated(m)
			p.Edits = append(p.Edits, Edit{From: m.pod, To: to})
		case len(m.record.Resizing) > 0:
			p.planResize(m)
		case m.record.Watched && ending && !maps.Equal(m.record.Restarts, restartsSoFar(m.pod)),
			m.record.Watched && m.peerPending(pending) && m.crashedContainer() != "":
			r := m.record
			r.Restarts = restartsSoFar(m.pod)
			p.rewrite(m, r)
		}
	}
	// The gates open only once the restarts so far are on record, or these would pass for crashes.
	return done && (!ending || len(p.Edits) == 0)
}

// drained reports whether every Pod has been out of service for the grace period.
func (p *Plan) drained() bool {
	if !p.announced() || meta.IsStatusConditionTrue(p.instance.Status.Conditions, workloads.ConditionInstanceReady) ||
		p.anyLive(func(m *member) bool { return m.is(workloads.PodInPlaceUpdateReady) || m.is(corev1.PodReady) }) {
		return false
	}
	seconds, err := strconv.ParseInt(p.instance.Annotations[workloads.GracePeriodAnnotation], 10, 32)
	if err != nil || seconds <= 0 {
		return true
	}
	var since time.Time
	for _, m := range p.members {
		if m.live() {
			since = latest(since, m.outOfServiceSince())
		}
	}
	// Conditions drop fractions of a second.
	return p.due(since.Add(time.Duration(seconds+1) * time.Second))
}

// outOfServiceSince is the zero time for a Pod that never served.
func (m *member) outOfServiceSince() time.Time {
	closed := conditionOf(m.pod, workloads.PodInPlaceUpdateReady).LastTransitionTime.Time
	if unready := conditionOf(m.pod, corev1.PodReady).LastTransitionTime.Time; unready.Sub(closed) < maxKubeletLag {
		return latest(closed, unready)
	}
	return closed
}

// updated returns the Pod with the spec's metadata and images, and its new record.
// It touches only what differs between the two templates, which leaves the work of admission alone.
func (p *Plan) updated(m *member) (*corev1.Pod, record) {
	to, wanted := m.pod.DeepCopy(), p.metadata(m.slot)
	to.Labels = copyKeys(to.Labels, wanted.Labels, m.delta.Labels)
	to.Annotations = copyKeys(to.Annotations, wanted.Annotations, m.delta.Annotations)
	to.Labels[workloads.RevisionLabel] = p.revision

	r := m.record
	r.Basis, r.Size, r.Watched = p.bases[m.component], len(p.slots), p.restartsTogether()
	switch {
	case !r.Watched:
		r.Restarts = nil
	case !m.record.Watched || m.need == change.InPlace:
		r.Restarts = restartsSoFar(m.pod)
	}
	r.Replaced = map[string]replaced{}
	if m.awaitsContainers() {
		maps.Copy(r.Replaced, m.record.Replaced)
	}
	for name, image := range m.delta.Images {
		container, status := containerOf(to, name), statusOf(m.pod, name)
		if old, ok := r.Replaced[name]; (!ok || old.ID != status.ContainerID) && m.pod.Spec.NodeName != "" {
			r.Replaced[name] = replaced{ID: status.ContainerID, Image: container.Image}
		}
		if r.Watched && status.ContainerID != "" {
			r.Restarts[name] = status.RestartCount + 1
		}
		container.Image = image
	}
	if len(m.delta.Resources) > 0 {
		r.Resizing, r.ResizeRefused = mergeResources(r.Resizing, m.delta.Resources), ""
	}
	r.writeTo(to)
	return to, r
}

func (p *Plan) rewrite(m *member, r record) {
	to := m.pod.DeepCopy()
	r.writeTo(to)
	p.Edits = append(p.Edits, Edit{From: m.pod, To: to})
}

// copyKeys makes the given keys in to what they are in from.
func copyKeys(to, from map[string]string, keys []string) map[string]string {
	if to == nil {
		to = map[string]string{}
	}
	for _, key := range keys {
		if value, ok := from[key]; ok {
			to[key] = value
		} else {
			delete(to, key)
		}
	}
	return to
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
