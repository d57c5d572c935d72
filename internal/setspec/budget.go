// Package setspec reads an InstanceSet's spec in the same way for the hub and for a member.
package setspec

import (
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

// Budget is a spec's counts with percentages resolved and defaults applied.
type Budget struct {
	Replicas       int32
	Partition      int32
	MaxUnavailable int32
	MaxSurge       int32
	// MaxStarting is how many Instances may be starting at once in a scale-out.
	MaxStarting int32
}

// BudgetOf resolves a spec that has passed Validate.
func BudgetOf(spec *workloads.InstanceSetSpec) Budget {
	replicas := ptr.Deref(spec.Replicas, 1)
	update := spec.UpdateStrategy
	b := Budget{Replicas: replicas, MaxStarting: math.MaxInt32}

	b.Partition = min(Scale(update.Partition, replicas, true), replicas)
	if p := update.Partition; p != nil && p.Type == intstr.String && p.StrVal != "100%" {
		b.Partition = min(b.Partition, max(replicas-1, 0))
	}

	b.MaxSurge = Scale(update.MaxSurge, replicas, true)
	unavailable := ptr.Deref(update.MaxUnavailable, intstr.FromString("20%"))
	b.MaxUnavailable = Scale(&unavailable, replicas, b.MaxSurge == 0)

	if limit := spec.ScaleStrategy.MaxUnavailable; limit != nil {
		b.MaxStarting = max(Scale(limit, replicas, true), 1)
	}
	return b
}

// Scale resolves a count or a percentage of total. Nil and invalid values are 0.
func Scale(value *intstr.IntOrString, total int32, roundUp bool) int32 {
	n, err := intstr.GetScaledValueFromIntOrPercent(value, int(total), roundUp)
	if err != nil {
		return 0
	}
	return int32(max(n, 0))
}

// ProgressDeadline is progressDeadlineSeconds with its default.
func ProgressDeadline(spec *workloads.InstanceSetSpec) time.Duration {
	return time.Duration(ptr.Deref(spec.ProgressDeadlineSeconds, 1800)) * time.Second
}
