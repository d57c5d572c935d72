package link

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/internal/condition"
	"github.com/fedset/fedset/internal/names"
	"github.com/fedset/fedset/internal/version"
	"github.com/fedset/fedset/member/capacity"
)

const (
	reportSpacing = 2 * time.Second
	// No watch tells of an upgraded API server.
	versionRefresh = 5 * time.Minute
	// The first heartbeat waits for the first report, and a slow list of Pods must not make a member silent.
	syncPatience = 3 * time.Second

	// Limits of the MemberReport's schema.
	maxUnassigned = 10000
	maxVersion    = 128
)

// reportSource fills in its part of the report. It calls reporter.poke when that may have changed.
type reportSource func(context.Context, *session, *federation.MemberReportStatus) error

// reporter is the one writer of the MemberReport. It outlasts sessions.
type reporter struct {
	local     client.Reader
	discovery *discovery.DiscoveryClient
	events    events.EventRecorder
	sources   []reportSource
	poked     chan struct{}
	view      *capacity.View

	// mu guards what follows, as a session may begin before the last has ended.
	mu            sync.Mutex
	serverVersion string
	versionRead   time.Time
	// warned holds the copies that have had their event for running with no Assignment.
	warned map[types.UID]bool
	pacer  capacity.Pacer
	// due pokes when a report that was held back must be written.
	due *time.Timer
}

func newReporter(local manager.Manager) (*reporter, error) {
	server, err := discovery.NewDiscoveryClientForConfigAndClient(local.GetConfig(), local.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	r := &reporter{local: local.GetClient(), discovery: server, events: local.GetEventRecorder("fedset-agent"), poked: make(chan struct{}, 1)}
	if r.view, err = capacity.NewView(local.GetConfig(), local.GetHTTPClient(), r.poke); err != nil {
		return nil, err
	}
	r.sources = []reportSource{r.describeCluster, r.measureRoom, r.listUnassigned}
	return r, local.Add(r.view)
}

// poke asks for a fresh look. It does not block.
func (r *reporter) poke() {
	select {
	case r.poked <- struct{}{}:
	default:
	}
}

func (r *reporter) keepReporting(ctx context.Context, s *session, report *federation.MemberReport) error {
	for {
		if err := sleep(ctx, reportSpacing); err != nil {
			return err
		}
		select {
		case <-r.poked:
		case <-time.After(versionRefresh):
			// The hub's copy may have been emptied or restored. If it cannot be read, ours stands.
			stored := &federation.MemberReport{}
			if err := s.GetAPIReader().Get(ctx, client.ObjectKeyFromObject(report), stored); err == nil {
				*report = *stored
			}
		case <-ctx.Done():
			return ctx.Err()
		}
		// A heartbeat, not a report, judges the link.
		if err := r.report(ctx, s, report); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot write the MemberReport")
			r.poke()
		}
	}
}

// report writes the status if it differs from that in report, which it keeps current.
func (r *reporter) report(ctx context.Context, s *session, report *federation.MemberReport) error {
	status, err := r.gather(ctx, s, report.Status.Capacity)
	if err != nil || equality.Semantic.DeepEqual(status, report.Status) {
		return err
	}
	if err := s.replaceStatus(ctx, &federation.MemberReport{ObjectMeta: *report.ObjectMeta.DeepCopy()}, status); err != nil {
		return err
	}
	report.Status = status
	return nil
}

// gather starts from the stored capacity, which stands until a new one is worth a write.
func (r *reporter) gather(ctx context.Context, s *session, stored *federation.Capacity) (federation.MemberReportStatus, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	status := federation.MemberReportStatus{Capacity: stored}
	for _, source := range r.sources {
		if err := source(ctx, s, &status); err != nil {
			return status, err
		}
	}
	return status, nil
}

func (r *reporter) describeCluster(ctx context.Context, _ *session, status *federation.MemberReportStatus) error {
	var system corev1.Namespace
	if err := r.local.Get(ctx, types.NamespacedName{Name: metav1.NamespaceSystem}, &system); err != nil {
		return fmt.Errorf("reading the member's identity: %w", err)
	}
	if time.Since(r.versionRead) >= versionRefresh {
		ctx, cancel := context.WithTimeout(ctx, writeTimeout)
		defer cancel()
		info, err := r.discovery.ServerVersionWithContext(ctx)
		if err != nil {
			return fmt.Errorf("reading the member's version: %w", err)
		}
		r.serverVersion, r.versionRead = info.GitVersion, time.Now()
	}
	status.Identity = string(system.UID)
	status.KubernetesVersion = condition.Clip(r.serverVersion, maxVersion)
	status.AgentVersion = condition.Clip(version.String(), maxVersion)
	return nil
}

func (r *reporter) measureRoom(ctx context.Context, _ *session, status *federation.MemberReportStatus) error {
	patience, cancel := context.WithTimeout(ctx, syncPatience)
	defer cancel()
	snapshot, synced := r.view.Snapshot(patience)
	if !synced {
		log.FromContext(ctx).Info("Free room is not reported until Nodes and Pods have been listed")
		return nil
	}
	counted, err := r.countCopies(ctx, snapshot)
	if err != nil {
		return fmt.Errorf("counting the Instances that have nodes: %w", err)
	}
	var wait time.Duration
	status.Capacity, wait = r.pacer.Pace(status.Capacity, capacity.Build(snapshot, counted), snapshot, time.Now())
	if r.due != nil {
		r.due.Stop()
	}
	if wait > 0 {
		r.due = time.AfterFunc(wait, r.poke)
	}
	return nil
}

func (r *reporter) countCopies(ctx context.Context, snapshot *capacity.Snapshot) (map[string]int32, error) {
	var sets workloads.InstanceSetList
	if err := r.local.List(ctx, &sets, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	counted := map[string]int32{}
	for i := range sets.Items {
		set := &sets.Items[i]
		if !isCopy(set) || set.DeletionTimestamp != nil {
			continue
		}
		var instances workloads.InstanceList
		err := r.local.List(ctx, &instances, client.InNamespace(set.Namespace), client.MatchingFields{setIndex: set.Name}, client.UnsafeDisableDeepCopy)
		if err != nil {
			return nil, err
		}
		if count := snapshot.Count(set, instances.Items); count > 0 {
			counted[names.Assignment(client.ObjectKeyFromObject(set))] = count
		}
	}
	return counted, nil
}

// listUnassigned can trust a missing Assignment, as a session's cache is synced.
func (r *reporter) listUnassigned(ctx context.Context, s *session, status *federation.MemberReportStatus) error {
	var sets workloads.InstanceSetList
	if err := r.local.List(ctx, &sets, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	warned := map[types.UID]bool{}
	for i := range sets.Items {
		set := &sets.Items[i]
		a, err := s.assignment(ctx, client.ObjectKeyFromObject(set), client.UnsafeDisableDeepCopy)
		if err != nil {
			return err
		}
		entry, ok := Unassigned(set, a)
		if !ok {
			continue
		}
		status.Unassigned = append(status.Unassigned, entry)
		if warned[set.UID] = isCopy(set); warned[set.UID] && !r.warned[set.UID] {
			r.events.Eventf(set.DeepCopy(), nil, corev1.EventTypeWarning, "Unassigned", "Follow",
				"The hub has no Assignment for this copy, which keeps running under its last order")
		}
	}
	r.warned = warned
	slices.SortFunc(status.Unassigned, func(a, b federation.UnassignedSet) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	status.Unassigned = status.Unassigned[:min(len(status.Unassigned), maxUnassigned)]
	return nil
}

// Unassigned returns a set's entry in the MemberReport, if it has one. Its
// Assignment may be nil. It is pure.
func Unassigned(set *workloads.InstanceSet, a *federation.Assignment) (federation.UnassignedSet, bool) {
	listed := adoptable(set)
	if isCopy(set) {
		listed = a == nil || a.DeletionTimestamp != nil
	}
	if !listed || set.DeletionTimestamp != nil {
		return federation.UnassignedSet{}, false
	}
	return federation.UnassignedSet{Namespace: set.Namespace, Name: set.Name, Holding: holding(set)}, true
}
