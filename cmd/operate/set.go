// Package operate holds what the day-to-day commands do to sets and members: rollouts,
// rebalancing and drains. It only edits API objects and waits; the controllers do the work.
package operate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

// Operator acts on one cluster: a hub or, for a standalone set, the cluster that runs it.
type Operator struct {
	Client client.WithWatch
	// Progress gets progress and warnings, a line at a time. They may quote servers and users.
	Progress func(string)
}

func (o Operator) progressf(format string, args ...any) { o.Progress(fmt.Sprintf(format, args...)) }

// Set reads a set. Its error says where else to look.
func (o Operator) Set(ctx context.Context, key client.ObjectKey) (*workloads.InstanceSet, error) {
	set := &workloads.InstanceSet{}
	switch err := o.Client.Get(ctx, key, set); {
	case meta.IsNoMatchError(err):
		return nil, errors.New("this cluster has no InstanceSet API; choose the hub with --context or --kubeconfig")
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("InstanceSet %q does not exist in namespace %s; check the name, -n and --context", key.Name, key.Namespace)
	case err != nil:
		return nil, fmt.Errorf("reading InstanceSet %s: %w", key, err)
	}
	return set, nil
}

// Federated reports whether a set is a hub's to place.
func Federated(set *workloads.InstanceSet) bool {
	return set.Labels[federation.PolicyLabel] != "" || slices.Contains(set.Finalizers, federation.Finalizer)
}

// policy returns the set's policy, or nil if it names none that exists.
func (o Operator) policy(ctx context.Context, set *workloads.InstanceSet) (*federation.PlacementPolicy, error) {
	key, policy := policyKey(set), &federation.PlacementPolicy{}
	if key.Name == "" {
		return nil, nil //nolint:nilnil // Having no policy is no failure.
	}
	if err := o.Client.Get(ctx, key, policy); err != nil {
		if meta.IsNoMatchError(err) {
			return nil, errNoHub
		}
		return nil, client.IgnoreNotFound(err)
	}
	return policy, nil
}

var errNoHub = errors.New("this cluster is not a hub; choose the hub with --context or --kubeconfig")

func policyKey(set *workloads.InstanceSet) client.ObjectKey {
	return client.ObjectKey{Namespace: set.Namespace, Name: set.Labels[federation.PolicyLabel]}
}

func requireFederated(set *workloads.InstanceSet, lacks string) error {
	if Federated(set) {
		return nil
	}
	return fmt.Errorf("%s has no label %s, so it runs in this cluster alone and has %s", set.Name, federation.PolicyLabel, lacks)
}

// memory is the hub's memory of a set, which is empty before its first pass.
func memory(set *workloads.InstanceSet) workloads.FleetState {
	if set.Status.Fleet == nil {
		return workloads.FleetState{}
	}
	return *set.Status.Fleet
}

// edit calls write with the set as it stands, and again if only its status or metadata
// changed meanwhile. After another's change of the spec, the user must decide anew.
func (o Operator) edit(ctx context.Context, key client.ObjectKey, write func(*workloads.InstanceSet) error) error {
	var generation int64
	backoff := retry.DefaultRetry
	backoff.Steps = 20
	return retry.RetryOnConflict(backoff, func() error {
		set, err := o.Set(ctx, key)
		switch {
		case err != nil:
			return err
		case set.Spec.Grant != nil:
			return fmt.Errorf("%s is a member's copy of a federated set, and its agent would put any edit back; run this against the hub, with --context or --kubeconfig", key.Name)
		case !set.DeletionTimestamp.IsZero():
			return fmt.Errorf("%s is being deleted", key.Name)
		case generation != 0 && generation != set.Generation:
			return fmt.Errorf("the spec of %s changed while this command ran, so it did nothing; look at the set, and run it again", key.Name)
		}
		generation = set.Generation
		return write(set)
	})
}

// patch stores what change does to the set, unless the set has changed since it was read.
func (o Operator) patch(ctx context.Context, set *workloads.InstanceSet, change func()) error {
	before := set.DeepCopy()
	change()
	return o.Client.Patch(ctx, set, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

func (o Operator) warnIfPaused(set *workloads.InstanceSet) {
	if set.Spec.UpdateStrategy.Paused {
		o.progressf("warning: the rollout is paused, so no Pod changes until `fedset rollout resume %s -n %s`", set.Name, set.Namespace)
	}
}
