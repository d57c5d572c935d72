package enroll

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/fedset/fedset/hub/membership"
	"github.com/fedset/fedset/internal/names"
)

// heartbeatPoll is the time between looks at the Lease of an agent that was just upgraded.
const heartbeatPoll = 2 * time.Second

// agent is a pass whose cluster is engaged.
type agent struct {
	*pass
	// client reads from the cluster's cache, and live from its API server.
	client client.Client
	live   client.Reader
}

// keep joins, repairs or upgrades the agent. It writes nothing if none is due.
func (a *agent) keep(ctx context.Context) (*outcome, error) {
	identity, err := membership.Identify(ctx, a.live)
	if err != nil {
		return nil, fmt.Errorf("identifying the cluster: %w", err)
	}
	if m := a.member; m != nil && m.Status.Identity != "" && m.Status.Identity != identity {
		return nil, conflict("the kubeconfig now leads to another cluster than the member %q: restore it, or remove the member with fedset leave", m.Name)
	}
	cred, err := a.inspectCredential(ctx)
	if err != nil {
		return nil, err
	}
	if err := a.register(ctx, identity, cred); err != nil {
		return nil, err
	}
	if err := a.advance(ctx); err != nil {
		return nil, err
	}
	if err := a.install(ctx, cred); err != nil {
		return nil, err
	}
	return a.assess(ctx, cred)
}

// register gives the member its place on the hub, or mends that.
func (a *agent) register(ctx context.Context, identity string, cred *memberCredential) error {
	switch {
	case a.member == nil || a.member.Status.Identity == "":
		for _, p := range a.want.parts {
			if err := a.checkPart(ctx, p); err != nil {
				return err
			}
		}
		return a.claim(ctx, identity)
	case cred.verdict == dead || cred.verdict == unregistered:
		return membership.Register(ctx, a.hub, a.member.Name, identity)
	}
	return nil
}

// advance moves the member to this hub's release, if its turn has come. The record
// is written first, so that a new leader knows of every agent that may be away.
func (a *agent) advance(ctx context.Context) error {
	if a.record.Release == a.want.id {
		return nil
	}
	wave := 0
	if fresh := a.record.Release == "" && !heard(a.member); !fresh {
		var admitted bool
		if wave, admitted = a.waves.admit(a.source.id, heard(a.member)); !admitted {
			a.waiting = true
			return nil
		}
	}
	a.record.Release, a.record.Image, a.record.Objects = a.want.id, a.opts.Image, nil
	a.record.Wave, a.record.Upgrading, a.link.heartbeat = wave, wave > 0, nil
	return a.save(ctx, nil)
}

func (a *agent) install(ctx context.Context, cred *memberCredential) error {
	if a.record.Release == "" {
		// It was joined by hand, and stays as it is until its turn.
		return nil
	}
	for _, p := range a.want.parts {
		if err := a.ensure(ctx, p); err != nil {
			return err
		}
	}
	if err := a.ensureCredential(ctx, cred); err != nil {
		return err
	}
	if err := a.ensure(ctx, a.want.deployment); err != nil {
		return err
	}
	return a.save(ctx, nil)
}

// ensure applies a part that is missing or was edited.
func (a *agent) ensure(ctx context.Context, p part) error {
	recorded, known := a.record.Objects[p.String()]
	if !known && a.waiting {
		return nil
	}
	// The cache may lag behind the last apply, so it can only say that all is well.
	for _, reader := range []client.Reader{a.client, a.live} {
		have := metadataOf(p.kind)
		err := reader.Get(ctx, client.ObjectKeyFromObject(p.object), have)
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("reading %s in the member: %w", p, err)
		}
		if err == nil && fingerprint(have) == recorded {
			return nil
		}
	}
	if err := a.checkPart(ctx, p); err != nil {
		return err
	}
	intent, err := p.intent(ctx, a.live, a.record.Image, a.client.Scheme())
	if err != nil {
		return err
	}
	if err := a.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(intent), membership.FieldOwner, client.ForceOwnership); err != nil {
		return fmt.Errorf("applying %s in the member: %w", p, err)
	}
	if known {
		log.FromContext(ctx).Info("Applied a missing or edited object again", "object", p.String())
	}
	if a.record.Objects == nil {
		a.record.Objects = map[string]string{}
	}
	a.record.Objects[p.String()] = fingerprint(intent)
	return nil
}

// checkPart keeps the hub from overwriting another project's CRD.
func (a *agent) checkPart(ctx context.Context, p part) error {
	if p.kind.Kind != kindCRD {
		return nil
	}
	if err := membership.CheckCRD(ctx, a.live, p.object.GetName()); err != nil {
		return fmt.Errorf("in the member (fedset join takes the flags named here): %w", err)
	}
	return nil
}

func (a *agent) assess(ctx context.Context, cred *memberCredential) (*outcome, error) {
	o := note(true, ReasonAgentCurrent, "the hub keeps the agent of %s at %s", a.member.Name, a.record.Image)
	if !heard(a.member) || cred.verdict == unproven {
		// Nothing reports that a token has expired or was revoked.
		o.again = recheck
	}
	switch {
	case a.waiting:
		again := o.again
		o = note(true, ReasonUpgradeWaiting, "the agent is upgraded to %s once the members whose reason is %s have returned", a.opts.Image, ReasonUpgrading)
		o.again = again
	case a.record.Upgrading:
		obstacle, again, err := a.awaitReturn(ctx)
		if err != nil {
			return nil, err
		}
		if obstacle == "" {
			a.record.Upgrading = false
			return o, a.save(ctx, nil)
		}
		o = note(true, ReasonUpgrading, "no further wave of upgrades starts until this agent returns with %s: %s", a.record.Image, obstacle)
		o.again = again
	}
	return o, nil
}

// awaitReturn says what keeps an upgraded agent from counting as back. Only a
// heartbeat sent after the last old Pod went can be the new agent's.
func (a *agent) awaitReturn(ctx context.Context) (obstacle string, again time.Duration, err error) {
	var deployment appsv1.Deployment
	if err := a.live.Get(ctx, client.ObjectKeyFromObject(a.want.deployment.object), &deployment); err != nil {
		return "", 0, fmt.Errorf("reading the agent's Deployment: %w", err)
	}
	var pods corev1.PodList
	if err := a.live.List(ctx, &pods, client.InNamespace(deployment.Namespace), client.MatchingLabels(deployment.Spec.Selector.MatchLabels)); err != nil {
		return "", 0, fmt.Errorf("listing the agent's Pods: %w", err)
	}
	if obstacle := membership.RolloutObstacle(&deployment, pods.Items); obstacle != "" {
		a.link.heartbeat = nil
		return obstacle, recheck, nil
	}
	var lease coordinationv1.Lease
	if err := a.hub.Get(ctx, client.ObjectKey{Namespace: names.ClusterNamespace(a.member.Name), Name: a.member.Name}, &lease); err != nil {
		return "", 0, fmt.Errorf("reading the member's Lease: %w", err)
	}
	latest := ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{})
	if a.link.heartbeat == nil {
		a.link.heartbeat = &latest
	}
	if latest.Equal(a.link.heartbeat) {
		return "no heartbeat since its Deployment rolled out", heartbeatPoll, nil
	}
	return "", 0, nil
}
