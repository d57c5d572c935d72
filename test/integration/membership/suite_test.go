// Package membership_test shows members being invited, checked, distrusted and removed.
//
// Most tests disturb a whole cluster, so none is parallel, and each leaves a and b joined.
package membership_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	"github.com/fedset/fedset/internal/credential"
	"github.com/fedset/fedset/internal/names"
	"github.com/fedset/fedset/internal/scheme"
	"github.com/fedset/fedset/test/sandbox"
	"github.com/fedset/fedset/test/story"
)

var (
	fleet     *sandbox.Fleet
	secretKey = client.ObjectKey{Namespace: names.SystemNamespace, Name: names.HubSecret}
)

func TestMain(m *testing.M) {
	story.Main(m, &fleet, sandbox.FleetOptions{Members: []sandbox.MemberOptions{{Name: "a"}, {Name: "b"}}})
}

// running starts a story with a set "chat" of one replica in each member.
func running(t *testing.T) *story.Story {
	t.Helper()
	s := story.New(t, fleet)
	s.Policy("chat", "{}")
	s.Create(s.Set("chat", 2))
	s.Runs("chat", story.Split{"a": 1, "b": 1})
	s.Ready("chat")
	return s
}

func fedset(t *testing.T, c *sandbox.Cluster, exitCode int, line string) sandbox.Result {
	t.Helper()
	result, err := c.Fedset(t.Context(), strings.Fields(line)...)
	require.NoError(t, err)
	shown := result.Stdout
	if strings.HasPrefix(line, "invite") {
		shown = ""
	}
	t.Logf("%s: fedset %s\n%s%s", c.Name, line, shown, result.Stderr)
	require.Equal(t, exitCode, result.ExitCode)
	return result
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, story.Patience, story.Tick)
}

func secretOf(t *testing.T, c *sandbox.Cluster) *corev1.Secret {
	t.Helper()
	var secret corev1.Secret
	require.NoError(t, c.Client.Get(t.Context(), secretKey, &secret))
	return &secret
}

func credentialOf(t *testing.T, c *sandbox.Cluster) credential.Hub {
	t.Helper()
	cred, err := credential.FromSecret(secretOf(t, c))
	require.NoError(t, err)
	return cred
}

// holder returns a client of the hub that has only this token.
func holder(t *testing.T, token string) client.Client {
	t.Helper()
	cfg := rest.AnonymousClientConfig(fleet.Hub.Config)
	cfg.BearerToken = token
	c, err := client.New(cfg, client.Options{Scheme: scheme.New(), Mapper: fleet.Hub.Client.RESTMapper()})
	require.NoError(t, err)
	return c
}

// dies waits, since the API server remembers a token for some seconds.
func dies(t *testing.T, token string) {
	t.Helper()
	c := holder(t, token)
	eventually(t, func(collect *assert.CollectT) {
		err := c.List(t.Context(), &federation.AssignmentList{})
		assert.True(collect, apierrors.IsUnauthorized(err), err)
	})
}

// becomes waits for the reason of a member's Ready condition, and returns its message.
func becomes(t *testing.T, name, reason string) (message string) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) {
		var cluster federation.MemberCluster
		require.NoError(c, fleet.Hub.Client.Get(t.Context(), client.ObjectKey{Name: name}, &cluster))
		ready := meta.FindStatusCondition(cluster.Status.Conditions, federation.ConditionReady)
		require.NotNil(c, ready)
		require.Equal(c, reason, ready.Reason)
		message = ready.Message
	})
	return message
}

func absent(t assert.TestingT, c *sandbox.Cluster, object client.Object) {
	err := c.Client.Get(context.Background(), client.ObjectKeyFromObject(object), object)
	assert.True(t, apierrors.IsNotFound(err), "%T %s: %v", object, object.GetName(), err)
}

func on(member, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: names.ClusterNamespace(member), Name: name}
}

// killedAtEachWrite runs a command that is killed before its first write, then
// before its second, and so on, until a run finishes what the others began.
func killedAtEachWrite(t *testing.T, c *sandbox.Cluster, command func(context.Context, client.Client) error) {
	t.Helper()
	for writes := int64(0); ; writes++ {
		ctx, kill := context.WithCancel(t.Context())
		var sent atomic.Int64
		cfg := rest.CopyConfig(c.Config)
		cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
			return roundTripper(func(r *http.Request) (*http.Response, error) {
				if r.Method != http.MethodGet && sent.Add(1) > writes {
					kill()
					return nil, context.Canceled
				}
				return next.RoundTrip(r)
			})
		})
		fused, err := client.New(cfg, client.Options{Scheme: scheme.New(), Mapper: c.Client.RESTMapper()})
		require.NoError(t, err)
		err = command(ctx, fused)
		kill()
		if sent.Load() <= writes {
			require.NoError(t, err)
			require.Greater(t, writes, int64(2), "the command was never cut short")
			return
		}
		require.Error(t, err, "killed after %d writes", writes)
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
