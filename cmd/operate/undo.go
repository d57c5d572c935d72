package operate

import (
	"context"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/revision"
	"github.com/fedset/fedset/placement/fleet"
)

// Undo gives a set the template of a stored revision, and says what it did. Number 0 is the
// current revision during a rollout, and else the one before. Other sets may share the
// policy, so its overrides stay as they are.
func (o Operator) Undo(ctx context.Context, key client.ObjectKey, number int64) (result string, err error) {
	err = o.edit(ctx, key, func(set *workloads.InstanceSet) error {
		history, err := o.History(ctx, set)
		if err != nil {
			return err
		}
		policy, err := o.policy(ctx, set)
		if err != nil {
			return err
		}
		target, err := history.undoTarget(policy, number)
		if err != nil {
			return err
		}
		var overrides string
		if target.differsInOverrides(set, policy) {
			overrides = fmt.Sprintf("undo does not change the policy: edit spec.overrides of PlacementPolicy %s to match `fedset rollout history %s -n %s --revision %d`",
				policy.Name, set.Name, set.Namespace, target.number)
		}
		if revision.Equal(&target.Template, &set.Spec.InstanceTemplate) {
			if overrides != "" {
				return fmt.Errorf("nothing was undone: revision %d differs only in the policy's overrides, and %s", target.number, overrides)
			}
			result = fmt.Sprintf("already has the template of revision %d", target.number)
			return nil
		}
		if err := o.patch(ctx, set, func() { set.Spec.InstanceTemplate = target.Template }); err != nil {
			return err
		}
		result = fmt.Sprintf("rolled back to the template of revision %d (%s)", target.number, images(&target.Template))
		if overrides != "" {
			o.progressf("warning: revision %d had other overrides, so this starts a new revision, with its soaks and approvals; %s", target.number, overrides)
		}
		o.warnIfPaused(set)
		return nil
	})
	return result, err
}

func (e *entry) differsInOverrides(set *workloads.InstanceSet, policy *federation.PlacementPolicy) bool {
	return policy != nil && fleet.Revision{Template: e.Template, Overrides: policy.Spec.Overrides}.Name(set.Name) != e.Name(set.Name)
}

func (h *History) undoTarget(policy *federation.PlacementPolicy, number int64) (*entry, error) {
	if number != 0 {
		return h.numbered(number)
	}
	set := h.set
	current := h.named(set.Status.CurrentRevision)
	if current == nil {
		return nil, fmt.Errorf("the history of %s does not hold its current revision; choose one with --to-revision", set.Name)
	}
	// The spec counts too, since the status may not describe it yet.
	if set.Status.UpdateRevision != current.name || !revision.Equal(&current.Template, &set.Spec.InstanceTemplate) || current.differsInOverrides(set, policy) {
		return current, nil
	}
	// The hub knows which revision last ran in full. A later one was given up halfway.
	if previous := h.named(memory(set).PreviousRevision); previous != nil && previous != current {
		return previous, nil
	}
	for i := len(h.entries) - 1; i >= 0; i-- {
		if e := &h.entries[i]; e != current {
			return e, nil
		}
	}
	return nil, fmt.Errorf("%s has no earlier revision to go back to", set.Name)
}
