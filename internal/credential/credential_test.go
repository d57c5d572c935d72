package credential

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
)

func valid(t *testing.T) Hub {
	t.Helper()
	ca, _, err := cert.GenerateSelfSignedCertKey("hub.example", nil, nil)
	require.NoError(t, err)
	return Hub{Cluster: "eu-1", Server: "https://10.0.0.1:6443", TLSServerName: "hub.example", CA: ca, Token: "s3cret", PodSecurity: "restricted"}
}

func TestRoundTrip(t *testing.T) {
	want := valid(t)
	data := want.Data()
	data[KeyToken] = append(data[KeyToken], '\n')
	got, err := FromSecret(&corev1.Secret{Data: data})
	require.NoError(t, err)
	assert.Equal(t, want, got)

	delete(data, KeyPodSecurity)
	got, err = FromSecret(&corev1.Secret{Data: data})
	require.NoError(t, err)
	assert.Equal(t, "baseline", got.PodSecurity)
}

func TestBadKeysAreNamed(t *testing.T) {
	hub := valid(t)
	for _, tc := range []struct{ key, value string }{
		{KeyCluster, ""},
		{KeyCluster, "eu.1"},
		{KeyCluster, strings.Repeat("a", 49)},
		{KeyServer, "http://hub.example"},
		{KeyServer, "hub.example:6443"},
		{KeyServer, "https://"},
		{KeyServer, "https://admin:s3cret@hub.example"},
		{KeyCA, "not PEM"},
		{KeyToken, "\n"},
		{KeyPodSecurity, "strict"},
	} {
		t.Run(tc.key+"="+tc.value, func(t *testing.T) {
			data := hub.Data()
			data[tc.key] = []byte(tc.value)
			_, err := FromSecret(&corev1.Secret{Data: data})
			require.ErrorContains(t, err, `key "`+tc.key+`"`)
			assert.NotContains(t, err.Error(), "s3cret")
		})
	}
}
