//go:build e2e

package e2e

import (
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fedset/fedset/internal/names"
	"github.com/fedset/fedset/test/e2e/fleet"
)

// membership: a member leaves, and fedset is removed, installed with Helm and removed again, under a set that never dips.
func membership(s *story) {
	s.start()
	assert.Equal(s.t, replicas, s.lowestDuring(func() {
		s.t.Log("leave drains a member")
		s.must(s.Hub.Fedset(s.ctx, "leave", s.US.Name))
		s.runs(shares{"eu-1": replicas})
		survivors := s.uids()

		s.t.Log("uninstall leaves the Pods running")
		s.must(s.Hub.Fedset(s.ctx, "uninstall"))
		s.each(s.Members(), func(c *fleet.Cluster) (string, error) { return c.Fedset(s.ctx, "uninstall") })
		s.noControllers()
		s.reachLeaders()
		require.Equal(s.t, survivors, s.uids())

		s.t.Log("Helm installs a hub and an agent, which take those Pods over")
		s.each([]*fleet.Cluster{s.Hub, s.EU}, s.helmInstall)
		require.NoError(s.t, s.EU.Join(s.ctx, "--no-deploy"))
		// A set that differs from what runs is not adopted, so wait before changing it.
		s.must(s.EU.Kubectl(s.ctx, "wait", "instanceset", setName, "--namespace", s.namespace, "--for=jsonpath={.spec.grant}", "--timeout", patience.String()))
		s.ready()
		s.kubectl("scale", "instanceset", setName, "--replicas=5")
		s.runs(shares{"eu-1": 5})
		s.ready()
		require.Subset(s.t, s.uids(), survivors)
		s.kubectl("scale", "instanceset", setName, "--replicas=4")
		s.runs(shares{"eu-1": replicas})

		s.t.Log("The member that left joins again, before its chart this time, and takes its share")
		require.NoError(s.t, s.US.Join(s.ctx, "--no-deploy"))
		s.must(s.helmInstall(s.US))
		s.runs(home)
		survivors = s.uids()

		s.t.Log("helm uninstall leaves the Pods running")
		s.each(s.Clusters(), func(c *fleet.Cluster) (string, error) {
			return c.Helm(s.ctx, "uninstall", "fedset", "--namespace", names.SystemNamespace, "--wait")
		})
		s.noControllers()
		s.answers("starts", "v1")
		assert.Equal(s.t, survivors, s.uids())
	}))
}

func (s *story) each(clusters []*fleet.Cluster, command func(*fleet.Cluster) (string, error)) {
	s.t.Helper()
	require.NoError(s.t, fleet.Each(clusters, func(c *fleet.Cluster) error {
		_, err := command(c)
		return err
	}))
}

func (s *story) helmInstall(c *fleet.Cluster) (string, error) {
	role := "agent"
	if c == s.Hub {
		role = "hub"
	}
	repository, tag, _ := strings.Cut(s.Image, ":")
	return c.Helm(s.ctx, "install", "fedset", "./config/chart", "--namespace", names.SystemNamespace, "--create-namespace", "--take-ownership", "--wait",
		"--set", "role="+role, "--set", "image.repository="+repository, "--set", "image.tag="+tag, "--set", "image.pullPolicy=Never")
}

// noControllers waits until no hub or agent runs anywhere.
func (s *story) noControllers() {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) {
		for _, cluster := range s.Clusters() {
			var pods corev1.PodList
			require.NoError(c, s.clients[cluster].List(s.ctx, &pods, client.InNamespace(names.SystemNamespace)))
			assert.Empty(c, pods.Items, "Pods of fedset in %s", cluster.Name)
		}
	})
}
