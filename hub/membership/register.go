package membership

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	"github.com/fedset/fedset/config"
	"github.com/fedset/fedset/internal/credential"
	"github.com/fedset/fedset/internal/names"
)

var errNoHub = errors.New("fedset is not installed on the hub: run fedset init there first")

// checkHub checks that the hub can take this cluster under this name. An invited
// cluster may have no known identity.
func checkHub(ctx context.Context, hub client.Reader, name, identity string) error {
	hubIdentity, err := identify(ctx, hub)
	if err != nil {
		return fmt.Errorf("reaching the hub: %w", err)
	}
	if hubIdentity == identity {
		return errors.New("the hub cannot be its own member: point --kubeconfig and --context at the cluster that joins")
	}
	// Init installs this role last.
	switch found, err := find(ctx, hub, client.ObjectKey{Name: config.MemberRole}, &rbacv1.ClusterRole{}); {
	case err != nil:
		return fmt.Errorf("reading the hub's ClusterRole %s: %w", config.MemberRole, err)
	case !found:
		return errNoHub
	}
	var members federation.MemberClusterList
	switch err := hub.List(ctx, &members); {
	case meta.IsNoMatchError(err) || apierrors.IsNotFound(err):
		return errNoHub
	case err != nil:
		return fmt.Errorf("listing the hub's members: %w", err)
	}
	for i := range members.Items {
		if err := conflict(&members.Items[i], name, identity); err != nil {
			return err
		}
	}
	return checkNamespace(ctx, hub, names.ClusterNamespace(name))
}

// identify returns a cluster's identity.
func identify(ctx context.Context, c client.Reader) (string, error) {
	var namespace corev1.Namespace
	err := c.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &namespace)
	return string(namespace.UID), err
}

// conflict says why an existing member keeps a cluster from joining under a name.
// A MemberCluster with no identity, written ahead by an admin or left by an
// interrupted join, goes to the first cluster that joins under its name.
func conflict(existing *federation.MemberCluster, name, identity string) error {
	switch has := existing.Status.Identity; {
	case existing.Name != name && has != "" && has == identity:
		return fmt.Errorf("this cluster is already the member %q: join it under that name", existing.Name)
	case existing.Name != name:
		return nil
	case has != "" && has != identity:
		return fmt.Errorf("the name %q is in use by another cluster (its kube-system has the UID %q, this one's %q): choose another name", name, has, identity)
	case existing.DeletionTimestamp != nil:
		return fmt.Errorf("the MemberCluster %s is being deleted: try again when it is gone", name)
	}
	return nil
}

// claim ties a name to a cluster. Of two clusters that race for one name, one fails.
func claim(ctx context.Context, hub client.Client, name, identity string) (*federation.MemberCluster, error) {
	var member *federation.MemberCluster
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err := retry.OnError(retry.DefaultRetry, raced, func() error {
		member = &federation.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: name}}
		found, err := find(ctx, hub, client.ObjectKeyFromObject(member), member)
		if err == nil && !found {
			err = hub.Create(ctx, member, fieldOwner)
		}
		if err != nil {
			return err
		}
		if err := conflict(member, name, identity); err != nil || member.Status.Identity == identity {
			return err
		}
		patch := client.MergeFromWithOptions(member.DeepCopy(), client.MergeFromWithOptimisticLock{})
		member.Status.Identity = identity
		return hub.Status().Patch(ctx, member, patch, fieldOwner)
	})
	return member, err
}

// register gives a member its place on the hub, short of a credential.
func register(ctx context.Context, hub client.Client, name, identity string, add map[string]string) error {
	member, err := claim(ctx, hub, name, identity)
	if err != nil {
		return fmt.Errorf("registering the MemberCluster %s: %w", name, err)
	}
	// Labels are merged, not applied: to drop one on a second join would move replicas.
	if merged := labels.Merge(member.Labels, add); !maps.Equal(merged, member.Labels) {
		patch := client.MergeFrom(member.DeepCopy())
		member.Labels = merged
		if err := hub.Patch(ctx, member, patch, fieldOwner); err != nil {
			return fmt.Errorf("labelling the MemberCluster %s: %w", name, err)
		}
	}
	namespace := names.ClusterNamespace(name)
	return apply(ctx, hub,
		&corev1.Namespace{ObjectMeta: objectMeta("", namespace)},
		&rbacv1.RoleBinding{
			ObjectMeta: objectMeta(namespace, config.MemberRole),
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: config.MemberRole},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: credential.ServiceAccount}},
		},
		// The agent fills these in, and may not create them.
		&coordinationv1.Lease{ObjectMeta: objectMeta(namespace, name)},
		&federation.MemberReport{ObjectMeta: objectMeta(namespace, name)},
	)
}

// issueToken revokes a member's tokens and returns a new one.
func issueToken(ctx context.Context, hub client.Client, name string) (string, error) {
	account, err := replaceAccount(ctx, hub, name)
	if err != nil {
		return "", err
	}
	granted, err := requestToken(ctx, hub, account, credential.TokenLife)
	if err != nil {
		return "", err
	}
	return granted.Token, nil
}

// replaceAccount gives a member a new ServiceAccount, which revokes its tokens. Its
// invitation goes first, or it could obtain a token of the new one.
func replaceAccount(ctx context.Context, hub client.Client, name string) (*corev1.ServiceAccount, error) {
	namespace := names.ClusterNamespace(name)
	account := &corev1.ServiceAccount{ObjectMeta: objectMeta(namespace, credential.ServiceAccount), AutomountServiceAccountToken: ptr.To(false)}
	if err := remove(ctx, hub, &corev1.ServiceAccount{ObjectMeta: objectMeta(namespace, credential.InvitationAccount)}, account); err != nil {
		return nil, err
	}
	// Create, unlike apply, fails if a finalizer holds the old account.
	if err := hub.Create(ctx, account, fieldOwner); err != nil {
		return nil, fmt.Errorf("creating the ServiceAccount %s: %w", displayName(account), err)
	}
	return account, nil
}

func requestToken(ctx context.Context, hub client.Client, account *corev1.ServiceAccount, life time.Duration) (*authenticationv1.TokenRequestStatus, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: ptr.To(int64(life.Seconds()))}}
	if err := hub.SubResource("token").Create(ctx, account, request); err != nil {
		return nil, fmt.Errorf("requesting a token for the ServiceAccount %s: %w", displayName(account), err)
	}
	return &request.Status, nil
}

func objectMeta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{config.PartOfLabel: config.PartOf}}
}
