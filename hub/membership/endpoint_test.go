package membership

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

func TestEndpointFor(t *testing.T) {
	// Its certificate holds 127.0.0.1 and example.com.
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	caFile := filepath.Join(t.TempDir(), "ca.crt")
	require.NoError(t, os.WriteFile(caFile, ca, 0o600))
	hub := &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{CAFile: caFile}}

	for address, want := range map[string]Endpoint{
		"":                         {Server: server.URL, CA: ca},
		"https://example.com:6443": {Server: "https://example.com:6443", CA: ca},
		"https://hub.invalid":      {Server: "https://hub.invalid", CA: ca, TLSServerName: "127.0.0.1"},
	} {
		got, err := EndpointFor(t.Context(), hub, address)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		assert.Equal(t, address == "", got.Loopback())
	}

	_, err := EndpointFor(t.Context(), hub, "hub.invalid:6443")
	require.ErrorContains(t, err, "--hub-server must be an https URL")
	_, err = EndpointFor(t.Context(), &rest.Config{Host: "http://" + server.Listener.Addr().String()}, "")
	require.ErrorContains(t, err, "kubeconfig must be an https URL")
	_, err = EndpointFor(t.Context(), &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}, "")
	require.ErrorContains(t, err, "insecure-skip-tls-verify")
}
