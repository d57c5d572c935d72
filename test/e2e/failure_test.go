//go:build e2e

package e2e

import (
	"context"
	"strings"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fedset/fedset/internal/names"
	"github.com/fedset/fedset/test/e2e/fleet"
)

// failover: a member that is cut off keeps serving and is replaced, and the replacement goes once it is back.
func failover(s *story) {
	s.start()
	stranded := s.uids(s.US)

	assert.Equal(s.t, replicas, s.lowestDuring(func() {
		reconnect, err := s.US.Cut(s.ctx)
		require.NoError(s.t, err)
		heal := sync.OnceFunc(func() { assert.NoError(s.t, reconnect(context.Background())) })
		defer heal()
		s.runs(shares{"eu-1": 4, "us-1": 1})
		s.ready()

		s.t.Log("Failed over; healing the link")
		heal()
		s.runs(home)
		s.ready()
	}))
	assert.Equal(s.t, stranded, s.uids(s.US))
	s.answers("starts", "v1")
}

// leaderKilled: the next leader finishes a rollout, within the budget, and updates no Pod twice.
func leaderKilled(s *story) {
	s.start()
	born := s.uids()
	holder, container := s.hubLeader(s.t)
	updated := func(t require.TestingT) (n int) {
		for _, p := range s.pods(t) {
			if p.Spec.Containers[0].Image == fleet.ServerV2 {
				n++
			}
		}
		return n
	}

	assert.Equal(s.t, replicas-1, s.lowestDuring(func() {
		s.setImage(fleet.ServerV2)
		s.eventually(func(c *assert.CollectT) { assert.Positive(c, updated(c)) })
		require.NoError(s.t, s.Hub.Kill(s.ctx, container))
		require.Less(s.t, updated(s.t), len(born), "the rollout ended before the leader did")
		s.ready()
		s.answers("starts", "v1 v2")
	}))
	assert.Equal(s.t, born, s.uids())
	s.eventually(func(c *assert.CollectT) {
		next, _ := s.hubLeader(c)
		assert.NotEqual(c, holder, next)
	})
}

// hubLeader returns the holder of the hub's Lease, and the ID of its container.
func (s *story) hubLeader(t require.TestingT) (holder, container string) {
	var lease coordinationv1.Lease
	require.NoError(t, s.clients[s.Hub].Get(s.ctx, client.ObjectKey{Namespace: names.SystemNamespace, Name: "fedset-hub"}, &lease))
	holder = ptr.Deref(lease.Spec.HolderIdentity, "")
	name, _, _ := strings.Cut(holder, "_")
	var leader corev1.Pod
	require.NoError(t, s.clients[s.Hub].Get(s.ctx, client.ObjectKey{Namespace: names.SystemNamespace, Name: name}, &leader))
	return holder, leader.Status.ContainerStatuses[0].ContainerID
}
