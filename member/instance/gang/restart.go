package gang

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/member/change"
)

// Restarts back off as a container's do: the first comes at once, and the
// delay then doubles. A quiet spell ends the streak.
const (
	firstRestartDelay = 10 * time.Second
	maxRestartDelay   = 5 * time.Minute
	quietSpell        = 10 * time.Minute
)

// planRestart dooms all Pods when one has crashed or is lost. They stay until
// the back-off ends, so they keep their nodes and their logs meanwhile.
func (p *Plan) planRestart() {
	now := p.in.Now.Truncate(time.Second)
	if p.in.Blocked {
		return
	}
	if p.backingOff() && p.any(func(m *member) bool { return m.need >= change.InPlace }) {
		// A new template may be the cure, so it does not wait.
		p.restart.Time = metav1.NewTime(now)
	}
	why := p.crash()
	if why == "" {
		return
	}
	next := &workloads.InstanceRestart{Streak: 1, Time: metav1.NewTime(now), Message: why}
	if last := p.restart; last != nil && now.Sub(last.Time.Time) < quietSpell {
		next.Streak = last.Streak + 1
		next.Time.Time = now.Add(min(firstRestartDelay<<min(max(last.Streak-1, 0), 10), maxRestartDelay))
	}
	for _, m := range p.members {
		// A Pod is ahead of the status if the Instance was restored without it.
		p.epoch = max(p.epoch, m.record.Epoch)
		m.doomed = m.pod != nil
	}
	p.epoch++
	next.Count = p.epoch
	p.restart, p.draining = next, false
}

func (p *Plan) backingOff() bool { return p.restart != nil && !p.due(p.restart.Time.Time) }

// crash describes the first crash or loss that calls for a restart.
func (p *Plan) crash() string {
	if !p.restartsTogether() {
		return ""
	}
	updating, pending := p.draining || p.anyLive((*member).inUpdate), p.pending()
	for _, m := range p.members {
		switch {
		case m.pod == nil || m.doomed || !m.record.Watched:
		case m.pod.DeletionTimestamp != nil:
			return fmt.Sprintf("Pod %s was deleted", m.name)
		case finished(m.pod):
			return fmt.Sprintf("Pod %s has %s", m.name, m.pod.Status.Phase)
		case !updating && !m.peerPending(pending) && m.crashedContainer() != "":
			return fmt.Sprintf("container %s of Pod %s restarted", m.crashedContainer(), m.name)
		}
	}
	if name := p.vanished(); name != "" && p.anyLive(func(m *member) bool { return m.record.Watched }) {
		return fmt.Sprintf("Pod %s was deleted", name)
	}
	return ""
}

// vanished names a Pod that the stored status counts and that is gone. Doomed
// Pods leave that count before they are deleted.
func (p *Plan) vanished() string {
	counted := map[string]int32{}
	for _, c := range p.instance.Status.ComponentStatuses {
		counted[c.Name] = c.Replicas
	}
	present := make([]int32, len(p.spec.Components))
	for _, m := range p.members {
		if m.pod != nil {
			present[m.component]++
		}
	}
	for _, m := range p.members {
		if m.pod == nil && present[m.component] < counted[p.spec.Components[m.component].Name] {
			return m.name
		}
	}
	return ""
}

// pending counts the slots whose Pod has not started.
func (p *Plan) pending() int {
	count := 0
	for _, m := range p.members {
		if m.pod == nil || m.pod.Status.Phase == corev1.PodPending {
			count++
		}
	}
	return count
}

// peerPending reports whether any of that many pending Pods is another than this one.
func (m *member) peerPending(pending int) bool {
	return pending > 1 || pending == 1 && m.pod.Status.Phase != corev1.PodPending
}

func (m *member) crashedContainer() string {
	for _, status := range statusesOf(m.pod) {
		if status.RestartCount > m.record.Restarts[status.Name] {
			return status.Name
		}
	}
	return ""
}

// restartsSoFar includes the restart that is due to a container which is down now.
func restartsSoFar(pod *corev1.Pod) map[string]int32 {
	counts := map[string]int32{}
	for _, status := range statusesOf(pod) {
		count, state := status.RestartCount, status.State
		if state.Waiting != nil && status.LastTerminationState.Terminated != nil || state.Terminated != nil && state.Terminated.ExitCode != 0 {
			count++
		}
		if count > 0 {
			counts[status.Name] = count
		}
	}
	return counts
}
