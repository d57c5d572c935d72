package dependencies_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fedset/fedset/internal/names"
	"github.com/fedset/fedset/test/sandbox"
	"github.com/fedset/fedset/test/story"
)

func TestHubMayWriteNoSecretButCarriers(t *testing.T) {
	t.Parallel()
	s := story.New(t, fleet)
	config, err := fleet.Hub.ConfigFor(t.Context(), sandbox.SystemNamespace, "fedset-hub")
	require.NoError(t, err)
	hub, err := client.New(config, client.Options{DryRun: new(true)})
	require.NoError(t, err)
	users := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: "users"}}
	s.Create(users)

	s.Eventually(func(c *assert.CollectT) {
		other := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: names.ClusterNamespace(fleet.Members()[0].Name), Name: "other"}}
		assert.ErrorContains(c, hub.Create(t.Context(), other), "may write only")
		assert.ErrorContains(c, hub.Delete(t.Context(), users), "may write only")
	})
}
