package link

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	"github.com/fedset/fedset/internal/names"
)

const (
	heartbeatTimeout = 4 * time.Second
	// One slow answer is no reason to list everything again.
	heartbeatTries = 2
	writeTimeout   = 15 * time.Second
)

// session is one connection to the hub. What it remembers of the hub ends with it.
type session struct {
	cluster.Cluster
	local cluster.Cluster
	// self names the member's Lease and MemberReport.
	self        types.NamespacedName
	podSecurity string
	heartbeat   time.Duration
	token       *token
	reporter    *reporter
	answers     answers
}

// Run returns when the hub stops answering. The report comes before the first
// heartbeat, so that the hub knows what a member runs by the time it hears it.
func (s *session) Run(ctx context.Context) error {
	report := &federation.MemberReport{}
	if err := s.read(ctx, s.self, report); err != nil {
		return fmt.Errorf("reading the MemberReport, which fedset join creates: %w", err)
	}
	if err := s.reporter.report(ctx, s, report); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.keepBeating(ctx) })
	group.Go(func() error { return s.reporter.keepReporting(ctx, s, report) })
	group.Go(func() error { return s.keepTokenFresh(ctx) })
	return group.Wait()
}

func (s *session) keepBeating(ctx context.Context) error {
	var lease *coordinationv1.Lease
	for failures := 0; ; {
		// The jitter keeps a fleet that reconnected together from beating together.
		pause := wait.Jitter(s.heartbeat*9/10, 0.1)
		var err error
		if lease, err = s.beat(ctx, lease); err == nil {
			failures = 0
		} else if failures++; failures == heartbeatTries || apierrors.IsNotFound(err) {
			return fmt.Errorf("renewing the Lease %s: %w", s.self, err)
		} else {
			pause = min(pause, time.Second)
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// beat renews the Lease, reading it first if last is nil. It returns nil on failure.
func (s *session) beat(ctx context.Context, last *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	ctx, cancel := context.WithTimeout(ctx, heartbeatTimeout)
	defer cancel()
	if last == nil {
		last = &coordinationv1.Lease{}
		if err := s.read(ctx, s.self, last); err != nil {
			return nil, err
		}
	}
	last.Spec.HolderIdentity, last.Spec.RenewTime = new(s.self.Name), new(metav1.NowMicro())
	if err := s.GetClient().Update(ctx, last); err != nil {
		return nil, err
	}
	return last, nil
}

// read asks the hub itself, not its cache.
func (s *session) read(ctx context.Context, key types.NamespacedName, into client.Object) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return s.GetAPIReader().Get(ctx, key, into)
}

// assignment returns a set's Assignment from the cache, or nil if it is missing or terminating.
func (s *session) assignment(ctx context.Context, set types.NamespacedName, options ...client.GetOption) (*federation.Assignment, error) {
	a := &federation.Assignment{}
	err := s.GetCache().Get(ctx, types.NamespacedName{Namespace: s.self.Namespace, Name: names.Assignment(set)}, a, options...)
	if err != nil || a.DeletionTimestamp != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return a, nil
}

// confirm checks that an order still stands. A link may be dead for some seconds
// before a heartbeat shows it, and a copy must not come back on the word of a cache.
func (s *session) confirm(ctx context.Context, cached *federation.Assignment) error {
	live := &federation.Assignment{}
	err := s.read(ctx, client.ObjectKeyFromObject(cached), live)
	switch {
	case client.IgnoreNotFound(err) != nil:
		return fmt.Errorf("confirming the order with the hub: %w", err)
	case live.UID != cached.UID, live.Generation != cached.Generation, live.DeletionTimestamp != nil:
		return errStale
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
