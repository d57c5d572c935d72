package operate

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
)

// Pause stops a set's updates, and says what it did.
func (o Operator) Pause(ctx context.Context, key client.ObjectKey) (result string, err error) {
	err = o.edit(ctx, key, func(set *workloads.InstanceSet) error {
		if set.Spec.UpdateStrategy.Paused {
			result = "is already paused"
			return nil
		}
		result = "paused"
		return o.patch(ctx, set, func() { set.Spec.UpdateStrategy.Paused = true })
	})
	return result, err
}

// Resume lifts a pause, lets a hub that is behind its members give orders again, and says what it did.
func (o Operator) Resume(ctx context.Context, key client.ObjectKey) (result string, err error) {
	var told string
	err = o.edit(ctx, key, func(set *workloads.InstanceSet) error {
		token := memory(set).ResumeToken
		behind := token != "" && token != set.Annotations[federation.ResumeAnnotation]
		switch {
		case behind && set.Status.ObservedGeneration != set.Generation:
			return fmt.Errorf("the hub was behind its members, and has yet to compare them with the latest spec of %s; try again once it has", set.Name)
		case !behind && !set.Spec.UpdateStrategy.Paused:
			result = "is not paused"
			return nil
		case behind && told != token:
			told = token
			o.describeDifference(set)
		}
		result = "resumed"
		return o.patch(ctx, set, func() {
			set.Spec.UpdateStrategy.Paused = false
			if behind {
				metav1.SetMetaDataAnnotation(&set.ObjectMeta, federation.ResumeAnnotation, token)
			}
		})
	})
	return result, err
}

func (o Operator) describeDifference(set *workloads.InstanceSet) {
	if stall := stallOf(set); stall != nil {
		o.progressf("%s: %s", stall.Reason, stall.Message)
	}
	for _, c := range set.Status.Clusters {
		o.progressf("  %s: %s", c.Name, c.Message)
	}
	o.progressf("imposing the hub's spec on the members: %s of revision %s (%s)",
		replicas(wanted(set)), set.Status.UpdateRevision, images(&set.Spec.InstanceTemplate))
}

// Restart rolls out a revision that recreates every Pod, and says what it did.
func (o Operator) Restart(ctx context.Context, key client.ObjectKey, now time.Time) (string, error) {
	return "restarted", o.edit(ctx, key, func(set *workloads.InstanceSet) error {
		// A merge patch would write each component anew, less the Pod fields that this release does not know.
		type operation struct {
			Op    string `json:"op"`
			Path  string `json:"path"`
			Value any    `json:"value"`
		}
		patch := []operation{{"replace", "/metadata/resourceVersion", set.ResourceVersion}}
		for i := range set.Spec.InstanceTemplate.Components {
			metadata := &set.Spec.InstanceTemplate.Components[i].Template.ObjectMeta
			metav1.SetMetaDataAnnotation(metadata, workloads.RestartedAtAnnotation, stamp(now))
			patch = append(patch, operation{"add", fmt.Sprintf("/spec/instanceTemplate/components/%d/template/metadata", i), metadata})
		}
		data, err := json.Marshal(patch)
		if err != nil {
			return err
		}
		if err := o.Client.Patch(ctx, set, client.RawPatch(types.JSONPatchType, data)); err != nil {
			return err
		}
		o.warnIfPaused(set)
		return nil
	})
}
