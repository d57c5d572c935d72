package install_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/hub/membership"
	"github.com/fedset/fedset/internal/credential"
	"github.com/fedset/fedset/internal/names"
	"github.com/fedset/fedset/test/sandbox"
)

// on names an object in a member's namespace on the hub.
func on(member, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: names.ClusterNamespace(member), Name: name}
}

// heartbeat renews a member's Lease with its own credential.
func heartbeat(ctx context.Context, c client.Client, member string) error {
	lease := &coordinationv1.Lease{ObjectMeta: on(member, member)}
	if err := c.Get(ctx, client.ObjectKeyFromObject(lease), lease); err != nil {
		return err
	}
	lease.Spec.RenewTime = ptr.To(metav1.NowMicro())
	return c.Update(ctx, lease)
}

func renewTime(t require.TestingT, member string) *metav1.MicroTime {
	lease := &coordinationv1.Lease{ObjectMeta: on(member, member)}
	require.NoError(t, hub.Client.Get(context.Background(), client.ObjectKeyFromObject(lease), lease))
	return lease.Spec.RenewTime
}

// requireJoined checks that a cluster is registered and holds a credential that works.
func requireJoined(t *testing.T, c *sandbox.Cluster, name string, labels map[string]string) client.Client {
	t.Helper()
	var member federation.MemberCluster
	var system corev1.Namespace
	require.NoError(t, hub.Client.Get(t.Context(), client.ObjectKey{Name: name}, &member))
	require.NoError(t, c.Client.Get(t.Context(), client.ObjectKey{Name: metav1.NamespaceSystem}, &system))
	assert.Equal(t, string(system.UID), member.Status.Identity)
	assert.Equal(t, labels, member.Labels)

	cred := credentialOf(t, c)
	assert.Equal(t, name, cred.Cluster)
	asMember := clientFor(t, cred.RESTConfig())
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		require.NoError(collect, heartbeat(t.Context(), asMember, name))
	}, patience, tick)
	return asMember
}

func TestJoinAgainRevokesTheOldCredentialAndKeepsTheRest(t *testing.T) {
	forgetMembers(t)
	require.NoError(t, join(t, bare, "twice", "--label", "tier=cloud", "--pod-security", "restricted"))
	assert.Nil(t, renewTime(t, "twice"), "join is not a heartbeat")
	old := requireJoined(t, bare, "twice", map[string]string{"tier": "cloud"})
	heard := renewTime(t, "twice")

	require.NoError(t, join(t, bare, "twice", "--label", "region=eu"))
	assert.Equal(t, heard, renewTime(t, "twice"))
	assert.Equal(t, "restricted", credentialOf(t, bare).PodSecurity)
	requireJoined(t, bare, "twice", map[string]string{"tier": "cloud", "region": "eu"})
	require.Eventually(t, func() bool {
		return apierrors.IsUnauthorized(old.List(t.Context(), &federation.AssignmentList{}, client.InNamespace(names.ClusterNamespace("twice"))))
	}, patience, tick)

	crds, err := bare.Kubectl("get", "crds", "-o", "jsonpath={.items[*].spec.names.kind}")
	require.NoError(t, err)
	assert.Equal(t, "Instance InstanceSet", crds)
}

func TestJoinRefusesBeforeAnyWrite(t *testing.T) {
	forgetMembers(t)
	require.NoError(t, join(t, bare, "taken"))
	refused := func(c *sandbox.Cluster, opts membership.JoinOptions, want string) {
		t.Helper()
		none := newFuse(0)
		require.ErrorContains(t, membership.Join(t.Context(), none.client(t, hub), none.client(t, c), opts), want)
	}
	refused(hub, joinOptions(t, "self"), "cannot be its own member")
	refused(full, joinOptions(t, "taken"), "in use by another cluster")
	refused(bare, joinOptions(t, "second"), `already the member "taken"`)
	refused(full, joinOptions(t, "EU.1"), "not a cluster name")
	lax := joinOptions(t, "lax")
	lax.PodSecurity = "none"
	refused(full, lax, "--pod-security")

	require.NoError(t, hub.Client.DeleteAllOf(t.Context(), &federation.MemberCluster{}))
	refused(bare, joinOptions(t, "second"), `already joined a hub as "taken"`)

	_, err := fedset(t, full, "join", "loop", "--hub-kubeconfig", hub.Kubeconfig, "--image", "fedset:v1")
	require.ErrorContains(t, err, "--hub-server")
}

func TestOneOfTwoClustersGetsAName(t *testing.T) {
	forgetMembers(t)
	opts := joinOptions(t, "wanted")
	var bareErr, fullErr error
	var joins sync.WaitGroup
	joins.Go(func() { bareErr = membership.Join(t.Context(), hub.Client, bare.Client, opts) })
	joins.Go(func() { fullErr = membership.Join(t.Context(), hub.Client, full.Client, opts) })
	joins.Wait()
	require.ErrorContains(t, errors.Join(bareErr, fullErr), "in use by another cluster")
	winner := bare
	if bareErr != nil {
		winner = full
	}
	requireJoined(t, winner, "wanted", nil)
}

func TestJoinKilledAfterAnyWriteFinishesWhenRunAgain(t *testing.T) {
	for writes := 1; ; writes++ {
		forgetMembers(t)
		opts := joinOptions(t, fmt.Sprintf("killed-%d", writes))
		opts.Labels = map[string]string{"tier": "cloud"}
		f := newFuse(writes)
		err := membership.Join(t.Context(), f.client(t, hub), f.client(t, bare), opts)
		if err == nil {
			require.Greater(t, writes, 10)
			return
		}
		require.ErrorIs(t, err, errKilled)
		require.NoError(t, membership.Join(t.Context(), hub.Client, bare.Client, opts))
		requireJoined(t, bare, opts.Name, opts.Labels)
	}
}

func TestHubServerNeedNotBeInTheCertificate(t *testing.T) {
	forgetMembers(t)
	require.NoError(t, join(t, bare, "renamed", "--hub-server", "https://hub.invalid:6443"))
	require.NoError(t, join(t, bare, "renamed"))
	cfg := credentialOf(t, bare).RESTConfig()
	assert.Equal(t, "https://hub.invalid:6443", cfg.Host, "a second join keeps the address")

	// The member's network leads that name to the hub.
	address, err := url.Parse(hub.Config.Host)
	require.NoError(t, err)
	cfg.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	cfg.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, address.Host)
	}
	asMember := clientFor(t, cfg)
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		require.NoError(collect, heartbeat(t.Context(), asMember, "renamed"))
	}, patience, tick)
}

func TestJoinWaitsForAHeartbeat(t *testing.T) {
	forgetMembers(t)
	// The simulated kubelet runs no program, so the agent is deployed but silent.
	deploy := func(whenWaiting func(giveUp func())) error {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		defer cancel()
		opts := joinOptions(t, "deployed")
		opts.Options = membership.Options{Image: "registry.example/fedset:v1", Progress: func(message string) {
			if strings.Contains(message, "no heartbeat") {
				whenWaiting(cancel)
			}
		}}
		return membership.Join(ctx, hub.Client, full.Client, opts)
	}
	require.NoError(t, deploy(func(func()) { requireJoined(t, full, "deployed", nil) }))

	err := deploy(func(giveUp func()) { giveUp() })
	require.ErrorContains(t, err, "no heartbeat has reached the hub", "an earlier heartbeat does not count")
	require.ErrorContains(t, err, "--hub-server")
}

func TestLimitsOfAMembersCredential(t *testing.T) {
	ctx := t.Context()
	forgetMembers(t)
	require.NoError(t, join(t, bare, "mine"))
	require.NoError(t, join(t, full, "theirs"))
	c := requireJoined(t, bare, "mine", nil)
	mine, theirs := client.InNamespace(names.ClusterNamespace("mine")), client.InNamespace(names.ClusterNamespace("theirs"))
	noChange := client.RawPatch(types.MergePatchType, []byte("{}"))
	token := func(account metav1.ObjectMeta) (*authenticationv1.TokenRequest, error) {
		request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: ptr.To(int64(credential.TokenLife / time.Second))}}
		return request, c.SubResource("token").Create(ctx, &corev1.ServiceAccount{ObjectMeta: account}, request)
	}

	require.NoError(t, c.List(ctx, &federation.AssignmentList{}, mine))
	require.NoError(t, c.Status().Patch(ctx, &federation.MemberReport{ObjectMeta: on("mine", "mine")}, noChange))
	err := c.Status().Patch(ctx, &federation.Assignment{ObjectMeta: on("mine", "default.absent")}, noChange)
	require.True(t, apierrors.IsNotFound(err), err)
	renewed, err := token(on("mine", credential.ServiceAccount))
	require.NoError(t, err)
	assert.NotEmpty(t, renewed.Status.Token)

	_, otherAccount := token(on("mine", "default"))
	_, otherMember := token(on("theirs", credential.ServiceAccount))
	self := &federation.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: "mine"}}
	for what, err := range map[string]error{
		"get another account's token": otherAccount,
		"get another member's token":  otherMember,
		"read another's Assignments":  c.List(ctx, &federation.AssignmentList{}, theirs),
		"read all Assignments":        c.List(ctx, &federation.AssignmentList{}),
		"renew another's Lease":       heartbeat(ctx, c, "theirs"),
		"write another's report":      c.Status().Patch(ctx, &federation.MemberReport{ObjectMeta: on("theirs", "theirs")}, noChange),
		"read another's Secrets":      c.List(ctx, &corev1.SecretList{}, theirs),
		"change its own orders":       c.Patch(ctx, &federation.Assignment{ObjectMeta: on("mine", "default.set")}, noChange),
		"create an Assignment":        c.Create(ctx, &federation.Assignment{ObjectMeta: on("mine", "default.set")}),
		"delete an Assignment":        c.Delete(ctx, &federation.Assignment{ObjectMeta: on("mine", "default.set")}),
		"create a Lease":              c.Create(ctx, &coordinationv1.Lease{ObjectMeta: on("mine", "extra")}),
		"change its own labels":       c.Patch(ctx, self, noChange),
		"change its own identity":     c.Status().Patch(ctx, self, noChange),
		"read sets":                   c.List(ctx, &workloads.InstanceSetList{}),
		"write a set":                 c.Create(ctx, &workloads.InstanceSet{ObjectMeta: on("mine", "set")}),
	} {
		assert.True(t, apierrors.IsForbidden(err), "%s: %v", what, err)
	}
}
