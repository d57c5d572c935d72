package membership

import (
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	"github.com/fedset/fedset/config"
	"github.com/fedset/fedset/internal/credential"
	"github.com/fedset/fedset/internal/names"
)

// These are the steps of Join, for a hub that takes them one at a time and never waits.

// FieldOwner owns what is installed, so that a command and the hub can take over from each other.
const FieldOwner = fieldOwner

// Identify returns a cluster's identity.
func Identify(ctx context.Context, c client.Reader) (string, error) { return identify(ctx, c) }

// CheckName checks that the hub can take this cluster under this name.
func CheckName(ctx context.Context, hub client.Reader, name, identity string) error {
	return checkHub(ctx, hub, name, identity)
}

// CheckCRD checks that a CRD is absent or fedset's own.
func CheckCRD(ctx context.Context, c client.Reader, name string) error {
	return checkCRD(ctx, c, name, false)
}

// Register gives a member its place on the hub, short of a credential.
func Register(ctx context.Context, hub client.Client, name, identity string) error {
	return register(ctx, hub, name, identity, nil)
}

// IssueToken revokes a member's tokens and returns a new one.
func IssueToken(ctx context.Context, hub client.Client, name string) (string, error) {
	return issueToken(ctx, hub, name)
}

// Intent returns what to apply for one of the manifests' objects.
func Intent(object client.Object, kinds *runtime.Scheme) (*unstructured.Unstructured, error) {
	return intent(object, kinds)
}

// WithImage returns a copy of a Deployment with the image, and with the pull settings that the cluster's has.
func WithImage(ctx context.Context, c client.Reader, d *appsv1.Deployment, image string) (*appsv1.Deployment, error) {
	opts, m := Options{Image: image}, &config.Manifests{Deployment: d.DeepCopy()}
	if err := opts.keepDeployedImage(ctx, c, d); err != nil {
		return nil, err
	}
	opts.customize(m)
	return m.Deployment, nil
}

// RolloutObstacle says why a Deployment is not rolled out, or "" if it is.
func RolloutObstacle(d *appsv1.Deployment, pods []corev1.Pod) string { return rolloutObstacle(d, pods) }

// Unregister removes a member whose cluster no longer exists. The MemberCluster
// goes last, so that a removal cut short is resumed.
func Unregister(ctx context.Context, hub client.Client, member *federation.MemberCluster) error {
	namespace := names.ClusterNamespace(member.Name)
	for _, object := range []client.Object{
		&corev1.ServiceAccount{ObjectMeta: objectMeta(namespace, credential.ServiceAccount)},
		&corev1.Namespace{ObjectMeta: objectMeta("", namespace)},
		member,
	} {
		if err := hub.Delete(ctx, object); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("removing the member %s: %w", member.Name, err)
		}
	}
	return nil
}
