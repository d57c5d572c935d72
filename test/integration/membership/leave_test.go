package membership_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	"github.com/fedset/fedset/cmd/operate"
	"github.com/fedset/fedset/hub/membership"
	"github.com/fedset/fedset/test/story"
)

// rejoin brings b back after it has left, without what it kept of the story.
func rejoin(t *testing.T, s *story.Story) {
	t.Helper()
	b := fleet.Member("b")
	absent(t, fleet.Hub, &federation.MemberCluster{ObjectMeta: metav1.ObjectMeta{Name: "b"}})
	absent(t, fleet.Hub, &corev1.ServiceAccount{ObjectMeta: on("b", "agent")})
	require.NoError(t, client.IgnoreNotFound(b.Client.Delete(t.Context(), s.Ref("chat"))))
	eventually(t, func(c *assert.CollectT) {
		absent(c, fleet.Hub, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "fedset-cluster-b"}})
	})
	require.NoError(t, b.Join(t.Context()))
}

func TestLeaveMovesReplicasFirstAndSurvivesKills(t *testing.T) {
	s := running(t)
	recording, token := s.Record("chat"), credentialOf(t, fleet.Member("b").Cluster).Token
	killedAtEachWrite(t, fleet.Hub, func(ctx context.Context, c client.Client) error {
		o := operate.Operator{Client: fleet.Hub.Client, Progress: func(string) {}}
		_, err := membership.Leave(ctx, c, membership.LeaveOptions{Name: "b", Drain: func(ctx context.Context) error {
			_, err := o.Drain(ctx, "b")
			if err == nil {
				_, err = o.AwaitDrained(ctx, "b")
			}
			return err
		}})
		return err
	})
	assert.Empty(t, s.Pods(t, "chat")["b"])
	absent(t, fleet.Member("b").Cluster, s.Ref("chat"))
	s.Runs("chat", story.Split{"a": 2})
	assert.Equal(t, 2, recording.Extremes().FewestAvailable)
	require.Error(t, holder(t, token).List(t.Context(), &federation.AssignmentList{}, client.InNamespace("fedset-cluster-b")))
	dies(t, token)
	assert.Contains(t, fedset(t, fleet.Member("b").Cluster, 1, "check --no-deploy").Stdout, "does not accept the credential")
	fedset(t, fleet.Hub, 0, "leave b")
	rejoin(t, s)
}

func TestOrphanedCopiesKeepTheirPods(t *testing.T) {
	s := running(t)
	pod := s.Pods(t, "chat")["b"][0].UID
	killedAtEachWrite(t, fleet.Hub, func(ctx context.Context, c client.Client) error {
		_, err := membership.Leave(ctx, c, membership.LeaveOptions{Name: "b", Orphan: true})
		return err
	})
	assert.Nil(t, s.Get(t, fleet.Member("b").Cluster, "chat").Spec.Grant)
	s.Runs("chat", story.Split{"a": 2, "b": 1})
	assert.Contains(t, s.UIDs("chat"), pod)
	s.Ready("chat")
	rejoin(t, s)
}

func TestDeadMemberLeavesOnlyByForce(t *testing.T) {
	s := running(t)
	pod := s.Pods(t, "chat")["b"][0].UID
	s.Cut("b")
	assert.Regexp(t, `FAIL  member b: no heartbeat.*\n +fix: `, fedset(t, fleet.Hub, 1, "check --no-deploy").Stdout)
	assert.Regexp(t, "b is silent.*--force", fedset(t, fleet.Hub, 1, "leave b --orphan").Stderr)
	assert.Regexp(t, "b is silent.*--force", fedset(t, fleet.Hub, 1, "leave b").Stderr)
	result := fedset(t, fleet.Hub, 0, "leave b --force")
	assert.Contains(t, result.Stderr, s.Namespace+"/chat may remain in b (replicas: up to 1)")
	assert.Contains(t, result.Stderr, "fedset uninstall")
	s.Runs("chat", story.Split{"a": 2, "b": 1})
	assert.Contains(t, s.UIDs("chat"), pod)
	fleet.Member("b").Link.Heal()
	rejoin(t, s)
}
