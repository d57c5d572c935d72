package plan

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
	workloads "github.com/fedset/fedset/api/workloads/v1alpha1"
	"github.com/fedset/fedset/cmd/manifest"
	"github.com/fedset/fedset/internal/names"
	"github.com/fedset/fedset/placement/fleet"
)

// pageSize bounds one answer of the hub, which may hold 100,000 Assignments.
const pageSize = 500

// state is the objects that a hub decides from.
type state struct {
	offline  bool
	now      time.Time
	clusters map[string]*federation.MemberCluster
	reports  map[string]*federation.MemberReport
	policies map[types.NamespacedName]*federation.PlacementPolicy
	sets     map[types.NamespacedName]*workloads.InstanceSet
	// revisions are the hub's history. An offline plan has none.
	revisions map[types.NamespacedName]*fleet.Revision
	// assignments is keyed by set, then by cluster.
	assignments map[types.NamespacedName]map[string]*federation.Assignment
}

func newState() *state {
	return &state{
		clusters: map[string]*federation.MemberCluster{}, reports: map[string]*federation.MemberReport{},
		policies: map[types.NamespacedName]*federation.PlacementPolicy{}, sets: map[types.NamespacedName]*workloads.InstanceSet{},
		assignments: map[types.NamespacedName]map[string]*federation.Assignment{}, revisions: map[types.NamespacedName]*fleet.Revision{},
	}
}

func (s *state) put(object runtime.Object) {
	switch o := object.(type) {
	case *federation.MemberCluster:
		s.clusters[o.Name] = o
	case *federation.MemberReport:
		if o.Namespace == names.ClusterNamespace(o.Name) {
			s.reports[o.Name] = o
		}
	case *federation.PlacementPolicy:
		s.policies[client.ObjectKeyFromObject(o)] = o
	case *workloads.InstanceSet:
		s.sets[client.ObjectKeyFromObject(o)] = o
	case *appsv1.ControllerRevision:
		if stored := (&fleet.Revision{}); o.Labels[workloads.SetLabel] != "" && json.Unmarshal(o.Data.Raw, stored) == nil {
			s.revisions[client.ObjectKeyFromObject(o)] = stored
		}
	case *federation.Assignment:
		cluster, inMember := names.Cluster(o.Namespace)
		if set, ok := names.Set(o.Name); ok && inMember {
			if s.assignments[set] == nil {
				s.assignments[set] = map[string]*federation.Assignment{}
			}
			s.assignments[set][cluster] = o
		}
	}
}

// fetch reads the fleet, and the sets, policies and revisions in the namespaces of the files.
func fetch(ctx context.Context, hub client.Reader, files []manifest.Object) (*state, error) {
	type query struct {
		kind, namespace string
		list            client.ObjectList
	}
	// The hub stores a set's status before it gives orders. Read the other way round, an order could seem to come from nowhere.
	queries := []query{
		{kind: "MemberClusters", list: &federation.MemberClusterList{}},
		{kind: "MemberReports", list: &federation.MemberReportList{}},
		{kind: "Assignments", list: &federation.AssignmentList{}},
	}
	asked := map[string]bool{}
	for _, o := range files {
		switch namespace := o.GetNamespace(); o.Object.(type) {
		case *workloads.InstanceSet, *federation.PlacementPolicy:
			if !asked[namespace] {
				asked[namespace] = true
				queries = append(queries,
					query{"PlacementPolicies", namespace, &federation.PlacementPolicyList{}},
					query{"InstanceSets", namespace, &workloads.InstanceSetList{}},
					query{"ControllerRevisions", namespace, &appsv1.ControllerRevisionList{}})
			}
		}
	}
	s := newState()
	for _, q := range queries {
		if err := s.list(ctx, hub, q.list, q.namespace); meta.IsNoMatchError(err) {
			return nil, fmt.Errorf("this cluster is no hub, as it serves no %s; name the hub with --kubeconfig or --context", q.kind)
		} else if err != nil {
			return nil, fmt.Errorf("listing the hub's %s: %w", q.kind, err)
		}
	}
	s.now = time.Now()
	return s, nil
}

func (s *state) list(ctx context.Context, hub client.Reader, empty client.ObjectList, namespace string) error {
	for next := ""; ; {
		page, _ := empty.DeepCopyObject().(client.ObjectList)
		if err := hub.List(ctx, page, client.InNamespace(namespace), client.Limit(pageSize), client.Continue(next)); err != nil {
			return err
		}
		err := meta.EachListItem(page, func(o runtime.Object) error {
			s.put(o)
			return nil
		})
		if next = page.GetContinue(); err != nil || next == "" {
			return err
		}
	}
}

// latest is the last moment that the objects tell of. An offline plan is made
// as of then, or every timer in yesterday's dump would have run out.
func (s *state) latest() (latest time.Time) {
	see := func(conditions []metav1.Condition) {
		for _, c := range conditions {
			if c.LastTransitionTime.After(latest) {
				latest = c.LastTransitionTime.Time
			}
		}
	}
	for _, cluster := range s.clusters {
		see(cluster.Status.Conditions)
	}
	for _, set := range s.sets {
		see(set.Status.Conditions)
	}
	return latest
}
