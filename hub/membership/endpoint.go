package membership

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fedset/fedset/internal/credential"
	"github.com/fedset/fedset/internal/names"
)

// Endpoint is how a member reaches the hub and recognizes it.
type Endpoint struct {
	// Server is the hub's https URL.
	Server string
	// TLSServerName is the name in the hub's certificate, if not the host of Server.
	TLSServerName string
	// CA signs the hub's certificate. Empty means the system's authorities.
	CA []byte
}

// EndpointFor derives a member's Endpoint from a configuration that reaches the hub.
// A server that is not empty replaces its address. If the hub's certificate does not
// hold that host, the member expects the name that the configuration expects, so it
// trusts the same servers. Nothing is sent to server, which only the member may reach.
func EndpointFor(ctx context.Context, hub *rest.Config, server string) (Endpoint, error) {
	if err := credential.ValidateServer(hub.Host); err != nil {
		return Endpoint{}, fmt.Errorf("the server in the hub's kubeconfig %w", err)
	}
	if hub.Insecure {
		return Endpoint{}, errors.New("the hub's kubeconfig has insecure-skip-tls-verify, and an agent must verify its hub: give it a certificate-authority instead")
	}
	e := Endpoint{Server: hub.Host, TLSServerName: hub.ServerName, CA: hub.CAData}
	if len(e.CA) == 0 && hub.CAFile != "" {
		var err error
		if e.CA, err = os.ReadFile(hub.CAFile); err != nil {
			return Endpoint{}, fmt.Errorf("reading the hub's certificate authority: %w", err)
		}
	}
	if server == "" {
		return e, nil
	}
	if err := credential.ValidateServer(server); err != nil {
		return Endpoint{}, fmt.Errorf("--hub-server %w", err)
	}
	certificate, err := servingCertificate(ctx, hub)
	if err != nil {
		return Endpoint{}, fmt.Errorf("reaching the hub: %w", err)
	}
	e.Server, e.TLSServerName = server, ""
	if certificate.VerifyHostname(hostname(server)) != nil {
		e.TLSServerName = cmp.Or(hub.ServerName, hostname(hub.Host))
	}
	return e, nil
}

// AsJoined returns the address at which the member already reaches this hub, if it does, and else e.
func (e Endpoint) AsJoined(ctx context.Context, member client.Reader) (Endpoint, error) {
	var secret corev1.Secret
	if _, err := find(ctx, member, client.ObjectKey{Namespace: names.SystemNamespace, Name: names.HubSecret}, &secret); err != nil {
		return e, fmt.Errorf("reaching the member: %w", err)
	}
	// Hubs that public authorities vouch for have no CA to tell them apart by.
	if joined, err := credential.FromSecret(&secret); err == nil && len(e.CA) > 0 && bytes.Equal(bytes.TrimSpace(joined.CA), bytes.TrimSpace(e.CA)) {
		e.Server, e.TLSServerName = joined.Server, joined.TLSServerName
	}
	return e, nil
}

// Loopback reports whether the address is one that no Pod can use to reach the hub.
func (e Endpoint) Loopback() bool {
	host := hostname(e.Server)
	ip := net.ParseIP(host)
	return host == "localhost" || ip.IsLoopback() || ip.IsUnspecified()
}

func servingCertificate(ctx context.Context, cfg *rest.Config) (*x509.Certificate, error) {
	httpClient, err := rest.HTTPClientFor(cfg)
	if err != nil {
		return nil, err
	}
	httpClient = &http.Client{
		Transport:     httpClient.Transport,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	address, err := url.JoinPath(cfg.Host, "version")
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return nil, err
	}
	return response.TLS.PeerCertificates[0], response.Body.Close()
}

func hostname(server string) string {
	u, err := url.Parse(server)
	if err != nil {
		return ""
	}
	return u.Hostname()
}
