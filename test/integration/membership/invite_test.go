package membership_test

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/hub/membership"
	"github.com/fedset/fedset/internal/credential"
	"github.com/fedset/fedset/test/sandbox"
	"github.com/fedset/fedset/test/story"
)

func kubectlApply(t *testing.T, c *sandbox.Cluster, manifest string) {
	t.Helper()
	_, err := c.KubectlWithInput(t.Context(), manifest, "apply", "-f", "-")
	require.NoError(t, err)
}

func TestInvitation(t *testing.T) {
	ctx := t.Context()
	guest, err := fleet.AddCluster(ctx, "guest", sandbox.ClusterOptions{NoControllerManager: true, NoScheduler: true})
	require.NoError(t, err)
	assert.Contains(t, fedset(t, guest, 1, "check").Stderr, "not installed")
	assert.Contains(t, fedset(t, fleet.Hub, 1, "invite a --no-deploy").Stderr, "its agent is heard")
	assert.Contains(t, fedset(t, fleet.Hub, 1, "invite c --no-deploy --ttl 1m").Stderr, "--ttl")

	endpoint, err := membership.EndpointFor(ctx, fleet.Hub.Config, "")
	require.NoError(t, err)
	killedAtEachWrite(t, fleet.Hub, func(ctx context.Context, c client.Client) error {
		opts := membership.JoinOptions{Name: "c", Hub: endpoint, Options: membership.Options{Image: "fedset:test"}}
		invitation, err := membership.Invite(ctx, c, opts, time.Hour)
		if err == nil {
			assert.Contains(t, string(invitation.YAML), "image: fedset:test")
		}
		return err
	})
	manifest := fedset(t, fleet.Hub, 0, "invite c --no-deploy --label tier=guest --pod-security restricted").Stdout
	assert.NotContains(t, manifest, "kind: Deployment")
	kubectlApply(t, guest, manifest)
	assert.Contains(t, fedset(t, guest, 1, "check --no-deploy").Stdout, "the agent has not exchanged it")

	var invitation credential.Invitation
	require.NoError(t, json.Unmarshal(secretOf(t, guest).Data[credential.KeyInvitation], &invitation))
	invited := holder(t, invitation.Token)
	token := func(member, account string) error {
		return invited.SubResource("token").Create(ctx, &corev1.ServiceAccount{ObjectMeta: on(member, account)}, &authenticationv1.TokenRequest{})
	}
	for what, err := range map[string]error{
		"prolong itself":             token("c", credential.InvitationAccount),
		"get another member's token": token("a", credential.ServiceAccount),
		"read Assignments":           invited.List(ctx, &federation.AssignmentList{}, client.InNamespace("fedset-cluster-c")),
		"read Secrets":               invited.List(ctx, &corev1.SecretList{}, client.InNamespace("fedset-cluster-c")),
	} {
		assert.True(t, apierrors.IsForbidden(err), "%s: %v", what, err)
	}

	agent, err := guest.StartController(ctx, "guest-agent", "agent", "--leader-elect=false", "--heartbeat-interval=1s")
	require.NoError(t, err)
	becomes(t, "c", federation.ReasonAgentHeard)
	var cluster federation.MemberCluster
	require.NoError(t, fleet.Hub.Client.Get(ctx, client.ObjectKey{Name: "c"}, &cluster))
	assert.Equal(t, "guest", cluster.Labels["tier"])
	assert.NotEmpty(t, cluster.Status.Identity)

	t.Run("a created namespace gets the Pod Security level", func(t *testing.T) {
		require.NoError(t, fleet.Hub.CreateNamespace(ctx, "fresh"))
		s := &story.Story{T: t, Fleet: fleet, Namespace: "fresh"}
		s.Policy("chat", "{clusters: [{names: [c]}]}")
		s.Create(s.Set("chat", 1))
		s.Eventually(func(c *assert.CollectT) {
			var namespace corev1.Namespace
			require.NoError(c, guest.Client.Get(ctx, client.ObjectKey{Name: "fresh"}, &namespace))
			assert.Equal(c, "restricted", namespace.Labels["pod-security.kubernetes.io/enforce"])
		})
	})

	dies(t, invitation.Token)
	joined := credentialOf(t, guest)
	kubectlApply(t, guest, manifest)
	assert.NotRegexp(t, "(?m)^(FAIL|warn)", fedset(t, guest, 0, "check --no-deploy").Stdout)
	assert.Equal(t, joined, credentialOf(t, guest), "applying it again")

	kubectlApply(t, guest, fedset(t, fleet.Hub, 0, "invite d --no-deploy").Stdout)
	eventually(t, func(c *assert.CollectT) {
		events, err := guest.Kubectl("get", "events", "-n", secretKey.Namespace)
		require.NoError(c, err)
		assert.Contains(c, events, `already joined a hub as "c"`)
	})
	assert.Equal(t, joined, credentialOf(t, guest), "an invitation under a second name")

	require.NoError(t, guest.Client.Delete(ctx, secretOf(t, guest)))
	kubectlApply(t, guest, fedset(t, fleet.Hub, 0, "invite d --no-deploy").Stdout)
	assert.Contains(t, becomes(t, "d", federation.ReasonWrongCluster), `already the member "c"`)

	require.NoError(t, agent.Stop())
	for _, name := range []string{"c", "d"} {
		_, err := membership.Leave(ctx, fleet.Hub.Client, membership.LeaveOptions{Name: name, Force: true})
		require.NoError(t, err)
	}
	require.NoError(t, fleet.Hub.Client.Delete(ctx, &workloads.InstanceSet{ObjectMeta: metav1.ObjectMeta{Namespace: "fresh", Name: "chat"}}))
}

func TestUnusedInvitationExpires(t *testing.T) {
	fedset(t, fleet.Hub, 0, "invite late --no-deploy")
	account := &corev1.ServiceAccount{ObjectMeta: on("late", credential.InvitationAccount)}
	shorten := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"annotations":{"fedset.io/invitation-ttl":"3s"}}}`))
	require.NoError(t, fleet.Hub.Client.Patch(t.Context(), account, shorten))
	eventually(t, func(c *assert.CollectT) { absent(c, fleet.Hub, account) })
	_, err := membership.Leave(t.Context(), fleet.Hub.Client, membership.LeaveOptions{Name: "late", Force: true})
	require.NoError(t, err)
}
