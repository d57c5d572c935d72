package link

import (
	"context"
	"net/http"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/fedset/fedset/internal/credential"
	"github.com/fedset/fedset/internal/dependency"
	"github.com/fedset/fedset/internal/names"
	"github.com/fedset/fedset/internal/provider"
)

var secretKey = types.NamespacedName{Namespace: names.SystemNamespace, Name: names.HubSecret}

// connector hands the credential in the Secret to the provider. It has one worker.
type connector struct {
	local     manager.Manager
	provider  *provider.Provider
	reporter  *reporter
	heartbeat time.Duration

	// current is the credential in use, less its token.
	current credential.Hub
	token   *token
}

// Reconcile follows the Secret's credential, and exchanges its invitation for a new one.
func (c *connector) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	secret, err := find[corev1.Secret](ctx, c.local.GetClient(), secretKey)
	if err != nil {
		return reconcile.Result{}, err
	}
	if secret == nil {
		c.disconnect()
		return reconcile.Result{}, nil
	}
	err = c.follow(secret)
	if credential.Invited(secret) {
		return c.redeem(ctx, secret)
	}
	if err != nil {
		c.reporter.events.Eventf(secret, nil, corev1.EventTypeWarning, "InvalidCredential", "Connect", "%v", err)
		return reconcile.Result{}, reconcile.TerminalError(err)
	}
	return reconcile.Result{}, nil
}

// follow connects afresh when the credential changed other than by a renewal.
func (c *connector) follow(secret *corev1.Secret) error {
	hub, err := credential.FromSecret(secret)
	if err != nil {
		c.disconnect()
		return err
	}
	value := hub.Token
	hub.Token = ""
	if c.token == nil || !reflect.DeepEqual(hub, c.current) || !c.token.accept(value) {
		c.connect(hub, &token{value: value})
	}
	return nil
}

func (c *connector) connect(hub credential.Hub, t *token) {
	c.current, c.token = hub, t
	cfg, local := hub.RESTConfig(), c.local.GetConfig()
	cfg.QPS, cfg.Burst, cfg.UserAgent = local.QPS, local.Burst, local.UserAgent
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper { return bearer{t, next} })
	self := types.NamespacedName{Namespace: names.ClusterNamespace(hub.Cluster), Name: hub.Cluster}
	c.provider.Set(hubCluster, provider.Target{
		Config: cfg,
		Cache: cache.Options{
			DefaultNamespaces: map[string]cache.Config{self.Namespace: {}},
			ByObject:          map[client.Object]cache.ByObject{&corev1.Secret{}: {Field: fields.OneTermEqualSelector("type", string(dependency.CarrierType))}},
		},
		Open: func(cl cluster.Cluster) provider.Session {
			return &session{
				Cluster: cl, local: c.local, self: self, podSecurity: hub.PodSecurity,
				heartbeat: c.heartbeat, token: t, reporter: c.reporter,
			}
		},
	})
}

func (c *connector) disconnect() {
	c.token = nil
	c.provider.Remove(hubCluster)
}
