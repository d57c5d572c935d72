package instance

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/utils/ptr"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/member/instance/gang"
)

// ReasonPodGroupCRDMissing says that the cluster lacks the CRD that podGroupPolicy needs.
const ReasonPodGroupCRDMissing = "PodGroupCRDMissing"

// groupRecheck is how often to look at a PodGroup whose Pods wait for nodes.
const groupRecheck = 30 * time.Second

// queueAnnotation holds the queue that we last asked Volcano for.
const queueAnnotation = "fedset.io/queue"

// PodGroups are neither watched nor discovered, so their CRD may come and go at any time.
var podGroupResources = map[gang.Scheduler]schema.GroupVersionResource{
	gang.Coscheduling: {Group: "scheduling.x-k8s.io", Version: "v1alpha1", Resource: "podgroups"},
	gang.Volcano:      {Group: "scheduling.volcano.sh", Version: "v1beta1", Resource: "podgroups"},
}

// podGroup holds the fields that we set in the PodGroup of either project.
type podGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              podGroupSpec `json:"spec"`
}

type podGroupSpec struct {
	MinMember int32 `json:"minMember"`
	// For scheduler-plugins.
	ScheduleTimeoutSeconds *int32 `json:"scheduleTimeoutSeconds,omitempty"`
	// For Volcano.
	Queue             string  `json:"queue,omitempty"`
	PriorityClassName *string `json:"priorityClassName,omitempty"`
}

func podGroupSpecOf(spec *workloads.InstanceSpec) podGroupSpec {
	group := podGroupSpec{MinMember: gang.Size(spec)}
	if policy := spec.PodGroupPolicy; policy.KubeScheduling != nil {
		group.ScheduleTimeoutSeconds = new(ptr.Deref(policy.KubeScheduling.ScheduleTimeoutSeconds, 60))
	} else {
		// Both are always spelt out, so that a merge patch can take a value back.
		group.Queue, group.PriorityClassName = cmp.Or(policy.VolcanoScheduling.Queue, "default"), new(policy.VolcanoScheduling.PriorityClassName)
	}
	return group
}

// satisfies compares the queue that was asked for, because admission may have put another in its place.
func (g *podGroup) satisfies(wanted podGroupSpec) bool {
	return g.Spec.MinMember == wanted.MinMember && ptr.Equal(g.Spec.ScheduleTimeoutSeconds, wanted.ScheduleTimeoutSeconds) &&
		g.Annotations[queueAnnotation] == wanted.Queue && ptr.Deref(g.Spec.PriorityClassName, "") == ptr.Deref(wanted.PriorityClassName, "")
}

// keepPodGroup looks at the PodGroup whenever it matters: before Pods are
// created, when the spec has changed, and while Pods wait for the scheduler.
func (p *pass) keepPodGroup(ctx context.Context, plan *gang.Plan) error {
	if gang.SchedulerFor(&p.instance.Spec) == "" {
		return nil
	}
	checked := &p.memo.groupChecked
	if len(plan.Create) > 0 || checked.IsZero() || plan.Unscheduled() && p.now.Sub(*checked) >= groupRecheck {
		if err := p.ensurePodGroup(ctx); err != nil {
			return err
		}
		*checked = p.now
	}
	if plan.Unscheduled() {
		p.wakeAt(checked.Add(groupRecheck))
	}
	return nil
}

func podGroupOf(instance *workloads.Instance, scheduler gang.Scheduler) *podGroup {
	wanted := &podGroup{
		TypeMeta: metav1.TypeMeta{APIVersion: podGroupResources[scheduler].GroupVersion().String(), Kind: "PodGroup"},
		ObjectMeta: metav1.ObjectMeta{Name: instance.Name, Labels: managedByLabels(),
			OwnerReferences: []metav1.OwnerReference{gang.OwnerReference(instance)}},
		Spec: podGroupSpecOf(&instance.Spec),
	}
	if scheduler == gang.Volcano {
		metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, queueAnnotation, wanted.Spec.Queue)
	}
	return wanted
}

func (p *pass) ensurePodGroup(ctx context.Context) error {
	scheduler := gang.SchedulerFor(&p.instance.Spec)
	if scheduler == "" {
		return nil
	}
	wanted := podGroupOf(p.instance, scheduler)
	existing, err := p.getPodGroup(ctx, scheduler)
	switch {
	case apierrors.IsNotFound(err):
		err = p.createPodGroup(ctx, scheduler, wanted)
	case err != nil:
	case !metav1.IsControlledBy(existing, p.instance):
		return &refusal{Trouble: gang.Trouble{Reason: "NameTaken", Stuck: true,
			Message: fmt.Sprintf("PodGroup %s exists and belongs to something else; delete it, or rename the Instance", wanted.Name)}}
	case !existing.satisfies(wanted.Spec):
		wanted.UID, wanted.OwnerReferences = existing.UID, nil
		var body []byte
		if body, err = json.Marshal(wanted); err == nil {
			_, err = p.podGroups(scheduler).Patch(ctx, wanted.Name, types.MergePatchType, body, metav1.PatchOptions{})
		}
	}
	if err != nil {
		return fmt.Errorf("PodGroup %s: %w", wanted.Name, err)
	}
	return nil
}

func (p *pass) createPodGroup(ctx context.Context, scheduler gang.Scheduler, group *podGroup) error {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(group)
	if err != nil {
		return err
	}
	_, err = p.podGroups(scheduler).Create(ctx, &unstructured.Unstructured{Object: content}, metav1.CreateOptions{})
	if apierrors.IsNotFound(err) {
		return missingCRD(scheduler)
	}
	return err
}

func missingCRD(scheduler gang.Scheduler) *refusal {
	return &refusal{Trouble: gang.Trouble{Reason: ReasonPodGroupCRDMissing, Stuck: true, Message: fmt.Sprintf(
		"podGroupPolicy needs the CRD %s, which this cluster lacks; install %s, or remove podGroupPolicy",
		podGroupResources[scheduler].GroupResource(), scheduler)}}
}

// deleteStalePodGroup removes the PodGroup that these Pods leave behind, if the spec no longer wants it.
func (p *pass) deleteStalePodGroup(ctx context.Context, leaving []*corev1.Pod) error {
	if len(leaving) == 0 {
		return nil
	}
	scheduler := gang.SchedulerOf(leaving[0])
	if _, known := podGroupResources[scheduler]; !known || scheduler == gang.SchedulerFor(&p.instance.Spec) {
		return nil
	}
	group, err := p.getPodGroup(ctx, scheduler)
	if err == nil && metav1.IsControlledBy(group, p.instance) {
		err = p.podGroups(scheduler).Delete(ctx, group.Name, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &group.UID}})
	}
	if err != nil && !outrun(err) {
		return fmt.Errorf("deleting PodGroup %s: %w", p.instance.Name, err)
	}
	return nil
}

func (p *pass) getPodGroup(ctx context.Context, scheduler gang.Scheduler) (*podGroup, error) {
	object, err := p.podGroups(scheduler).Get(ctx, p.instance.Name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	group := &podGroup{}
	return group, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, group)
}

func (p *pass) podGroups(scheduler gang.Scheduler) dynamic.ResourceInterface {
	return p.dynamic.Resource(podGroupResources[scheduler]).Namespace(p.instance.Namespace)
}
