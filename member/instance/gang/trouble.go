package gang

import (
	"cmp"
	"fmt"
	"regexp"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// mountPatience is how long a scheduled Pod may wait before its volumes are suspected.
const mountPatience = 10 * time.Second

// Mount is a Pod that may be waiting for a volume, and the volumes of its template.
type Mount struct {
	Pod     string
	Volumes []corev1.Volume
}

// SlowMounts returns one such Pod of each component. The kubelet puts nothing
// in a Pod's status to tell a missing volume from a slow start. It may move Wake.
func (p *Plan) SlowMounts() []Mount {
	var mounts []Mount
	seen := map[int]bool{}
	for _, m := range p.members {
		volumes := p.spec.Components[m.component].Template.Spec.Volumes
		if len(volumes) == 0 || seen[m.component] || !m.live() || m.pod.Spec.NodeName == "" ||
			m.pod.Status.Phase != corev1.PodPending || m.is(corev1.PodReadyToStartContainers) {
			continue
		}
		scheduled := latest(m.pod.CreationTimestamp.Time, conditionOf(m.pod, corev1.PodScheduled).LastTransitionTime.Time)
		if p.due(scheduled.Add(mountPatience)) {
			mounts, seen[m.component] = append(mounts, Mount{Pod: m.name, Volumes: volumes}), true
		}
	}
	return mounts
}

// Unscheduled reports whether a Pod waits for a node.
func (p *Plan) Unscheduled() bool {
	return p.anyLive(func(m *member) bool { return m.pod.Spec.NodeName == "" })
}

// podTrouble returns the worst Pod's error: one that makes the Instance stuck, else the first.
func (p *Plan) podTrouble(missingVolume *Trouble) *Trouble {
	worst := missingVolume
	for _, m := range p.members {
		if m.pod == nil || m.doomed || m.pod.DeletionTimestamp != nil {
			continue
		}
		if t := troubleOf(m.pod); t != nil && (worst == nil || t.Stuck && !worst.Stuck) {
			worst = t
		}
	}
	if worst == nil && p.restart != nil && (p.backingOff() || p.any(func(m *member) bool { return m.doomed && m.record.Epoch < p.epoch })) {
		reason := reasonRestarting
		if p.restart.Streak > 1 {
			reason = "RestartBackOff"
		}
		return &Trouble{Reason: reason, Message: "all Pods are being recreated, because " + p.restart.Message}
	}
	return worst
}

func troubleOf(pod *corev1.Pod) *Trouble {
	if finished(pod) {
		message := fmt.Sprintf("Pod %s has %s and will be replaced", pod.Name, pod.Status.Phase)
		if pod.Status.Message != "" {
			message += ": " + pod.Status.Message
		}
		return &Trouble{Reason: asReason(cmp.Or(pod.Status.Reason, string(pod.Status.Phase))), Message: message}
	}
	if c := conditionOf(pod, corev1.PodScheduled); c.Status == corev1.ConditionFalse && c.Reason == corev1.PodReasonUnschedulable {
		return &Trouble{Reason: c.Reason, Message: fmt.Sprintf("Pod %s has no node: %s", pod.Name, c.Message), Stuck: true}
	}
	for _, status := range statusesOf(pod) {
		if t := containerTrouble(pod, status); t != nil {
			t.Message = fmt.Sprintf("container %s of Pod %s %s", status.Name, pod.Name, t.Message)
			return t
		}
	}
	return nil
}

// containerTrouble avoids the kubelet's words where they hold a delay, or alternate between two states.
func containerTrouble(pod *corev1.Pod, status corev1.ContainerStatus) *Trouble {
	waiting := status.State.Waiting
	if waiting == nil {
		return nil
	}
	switch waiting.Reason {
	case "", "ContainerCreating", "PodInitializing":
		return nil
	case "ErrImagePull", "ImagePullBackOff":
		return &Trouble{Reason: "ImagePullBackOff", Message: fmt.Sprintf("cannot pull the image %q", containerOf(pod, status.Name).Image)}
	case "CrashLoopBackOff":
		message := "keeps crashing"
		if last := status.LastTerminationState.Terminated; last != nil {
			message += fmt.Sprintf(" (%s, exit code %d)", cmp.Or(last.Reason, "Error"), last.ExitCode)
		}
		return &Trouble{Reason: waiting.Reason, Message: message}
	}
	// A missing Secret or ConfigMap in the environment gives CreateContainerConfigError.
	return &Trouble{Reason: asReason(waiting.Reason), Message: "cannot start: " + waiting.Message, Stuck: waiting.Reason == "CreateContainerConfigError"}
}

var validReason = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]{0,63}$`)

// asReason guards the status write, as a kubelet gives reasons such as OutOfnvidia.com/gpu.
func asReason(text string) string {
	if validReason.MatchString(text) {
		return text
	}
	return "PodError"
}
