package enroll

import (
	"context"
	"crypto/sha256"
	"errors"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/fedset/fedset/config"
	"github.com/fedset/fedset/internal/credential"
	"github.com/fedset/fedset/internal/provider"
	"github.com/fedset/fedset/internal/version"
)

// link is what the process holds for a source under upkeep. Losing it costs only time.
// Only the source's own passes touch it, and those never overlap.
type link struct {
	// kubeconfig is the digest of the one in use.
	kubeconfig [sha256.Size]byte
	// trouble is why that connection last failed. The provider sets it.
	trouble *atomic.Pointer[error]
	// issued is when the member last got a token.
	issued time.Time
	// heartbeat is the last one before the agent's Deployment was seen rolled out.
	heartbeat *metav1.MicroTime
	// told is the reason of the last event on a source that has no member.
	told string
}

func (r *reconciler) linkOf(id sourceID) *link {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.links[id] == nil {
		r.links[id] = &link{}
	}
	return r.links[id]
}

// forget disengages a source's cluster.
func (r *reconciler) forget(id sourceID) {
	r.provider.Remove(id)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.links, id)
}

// connect returns the source's cluster once it is engaged. It never waits: the
// provider connects on its own, and wakes the source when it succeeds or fails.
func (p *pass) connect(ctx context.Context) (cluster.Cluster, error) {
	id := p.source.id
	if err := p.useKubeconfig(ctx); err != nil {
		if _, refused := errors.AsType[*outcome](err); refused {
			p.provider.Remove(id)
			p.link.trouble = nil
		}
		return nil, err
	}
	if engaged, err := p.mgr.GetCluster(ctx, id); err == nil {
		return engaged, nil
	}
	if trouble := p.link.trouble.Load(); trouble != nil {
		return nil, refuse(ReasonUnreachable, "the hub cannot use the kubeconfig, and keeps trying: %v", *trouble)
	}
	return nil, nil
}

// useKubeconfig gives the provider the source's kubeconfig, if it is new.
func (p *pass) useKubeconfig(ctx context.Context) error {
	if p.opts.Image == "" || p.opts.Hub.Server == "" {
		return refuse(ReasonNotConfigured, "run the hub with --agent-image and --hub-server")
	}
	if err := credential.ValidateCluster(p.memberName()); err != nil {
		return refuse(ReasonBadName, "%v; name the member with the annotation %s", err, NameAnnotation)
	}
	kubeconfig, err := p.readKubeconfig(ctx, p.source)
	if err != nil {
		return err
	}
	digest := sha256.Sum256(kubeconfig)
	if p.link.trouble != nil && digest == p.link.kubeconfig {
		return nil
	}
	cfg, err := vet(kubeconfig)
	if err != nil {
		return refuse(ReasonKubeconfigRefused, "the kubeconfig is refused: %v", err)
	}
	cfg.UserAgent, cfg.QPS, cfg.Burst = config.HubName+"/"+version.String(), 20, 40

	id, wake, trouble := p.source.id, p.wake, &atomic.Pointer[error]{}
	p.link.kubeconfig, p.link.trouble = digest, trouble
	p.provider.Set(id, provider.Target{Config: cfg, Cache: p.want.cacheOptions(), Notify: func(err error) {
		if err == nil {
			trouble.Store(nil)
			wake(id)
		} else if trouble.Swap(&err) == nil {
			wake(id)
		}
	}})
	return nil
}
