package instance

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/member/instance/gang"
)

// DryRun asks whether the API server would take the Pods, Services and PodGroup
// of an Instance that does not exist yet. It stores nothing.
func DryRun(ctx context.Context, writer client.Writer, live client.Reader, instance *workloads.Instance) error {
	ungrouped := instance.DeepCopy()
	ungrouped.Spec.PodGroupPolicy = nil // A gang scheduler's webhook may insist on the PodGroup, which does not exist.
	for _, pod := range gang.Render(ungrouped) {
		if pod.Labels[workloads.ComponentIDLabel] != "0" {
			continue
		}
		service := client.ObjectKey{Namespace: pod.Namespace, Name: pod.Labels[gang.ServiceLabel]}
		pod.OwnerReferences = nil
		if err := writer.Create(ctx, pod, client.DryRunAll); conclusive(err) {
			return fmt.Errorf("the new template's Pods are refused: %w", err)
		}
		if err := dryRunService(ctx, writer, live, service); err != nil {
			return fmt.Errorf("the new template's Service %s is refused: %w", service.Name, err)
		}
	}
	return dryRunPodGroup(ctx, writer, instance)
}

// Reason is the reason under which an Instance would report a refusal, or empty if err is none.
func Reason(err error) string {
	if r := asRefusal(err); r != nil {
		return r.Reason
	}
	return ""
}

// dryRunService takes a full quota for an answer, since no takedown frees a Service.
func dryRunService(ctx context.Context, writer client.Writer, live client.Reader, key client.ObjectKey) error {
	if key.Name == "" {
		return nil
	}
	if err := live.Get(ctx, key, &corev1.Service{}); !apierrors.IsNotFound(err) {
		return err
	}
	if err := writer.Create(ctx, headlessService(key), client.DryRunAll); conclusive(err) || overQuota(err) {
		return err
	}
	return nil
}

func dryRunPodGroup(ctx context.Context, writer client.Writer, instance *workloads.Instance) error {
	scheduler := gang.SchedulerFor(&instance.Spec)
	if scheduler == "" {
		return nil
	}
	group := podGroupOf(instance, scheduler)
	group.Namespace, group.OwnerReferences = instance.Namespace, nil
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(group)
	if err != nil {
		return fmt.Errorf("encoding a PodGroup: %w", err)
	}
	switch err := writer.Create(ctx, &unstructured.Unstructured{Object: content}, client.DryRunAll); {
	case meta.IsNoMatchError(err), apierrors.IsNotFound(err):
		return missingCRD(scheduler)
	case conclusive(err):
		return fmt.Errorf("the new template's PodGroup is refused: %w", err)
	}
	return nil
}

// conclusive reports whether a creation that failed as a dry run would fail for real.
// What it replaces still holds the name and a share of any quota. Both are checked last.
func conclusive(err error) bool {
	return err != nil && !apierrors.IsAlreadyExists(err) && !overQuota(err) && !noDryRun(err)
}

// noDryRun reports whether a webhook turns away every dry run.
func noDryRun(err error) bool {
	return apierrors.IsBadRequest(err) && strings.Contains(err.Error(), "does not support dry run")
}
