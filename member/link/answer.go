package link

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	federation "github.com/fedset/fedset/api/federation/v1alpha1"
)

// Mere progress is held back this long, in the hope that one write will tell it all.
const (
	firstAnswerDelay = 5 * time.Second
	progressDelay    = time.Second
)

// answers remembers status writes for one session, since the hub's cache lags behind them.
type answers struct {
	mu    sync.Mutex
	bySet map[types.NamespacedName]answerState
}

type answerState struct {
	uid types.UID
	// version is the resourceVersion that our write of status produced.
	version   string
	status    federation.AssignmentStatus
	heldSince time.Time
}

// load returns the state with the status that the hub has now.
func (m *answers) load(key types.NamespacedName, a *federation.Assignment) answerState {
	m.mu.Lock()
	defer m.mu.Unlock()
	state := m.bySet[key]
	if state.uid != a.UID {
		state = answerState{uid: a.UID}
	}
	if order, err := resourceversion.CompareResourceVersion(a.ResourceVersion, state.version); err != nil || order >= 0 {
		state.status = a.Status
	}
	return state
}

func (m *answers) store(key types.NamespacedName, state answerState) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.bySet == nil {
		m.bySet = map[types.NamespacedName]answerState{}
	}
	m.bySet[key] = state
}

func (m *answers) forget(key types.NamespacedName) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.bySet, key)
}

// answer writes an Assignment's status if it changed, or says how long that is held back.
func (s *session) answer(ctx context.Context, key types.NamespacedName, a *federation.Assignment, status *federation.AssignmentStatus) (time.Duration, error) {
	state := s.answers.load(key, a)
	defer func() { s.answers.store(key, state) }()
	if status == nil || equality.Semantic.DeepEqual(&state.status, status) {
		state.heldSince = time.Time{}
		return 0, nil
	}
	if state.heldSince.IsZero() {
		state.heldSince = time.Now()
	}
	if wait := answerDelay(&a.Spec, &state.status, status) - time.Since(state.heldSince); wait > 0 {
		return wait, nil
	}
	if err := s.replaceStatus(ctx, a, status); err != nil {
		return 0, client.IgnoreNotFound(err)
	}
	state = answerState{uid: a.UID, version: a.ResourceVersion, status: *status}
	return 0, nil
}

// answerDelay is zero for what the hub must act on: a loss, trouble, or an order carried out.
func answerDelay(order *federation.AssignmentSpec, old, next *federation.AssignmentStatus) time.Duration {
	oldAvailable, oldNamed := tally(old)
	available, named := tally(next)
	switch {
	case available < oldAvailable, named != oldNamed, next.StuckReplicas != old.StuckReplicas,
		next.StalledReason != old.StalledReason, (next.Trouble == "") != (old.Trouble == ""),
		next.Removed != old.Removed, next.Detached != old.Detached, (next.Ahead == nil) != (old.Ahead == nil),
		fulfilled(order, next):
		return 0
	case old.Sequence == 0:
		return firstAnswerDelay
	}
	return progressDelay
}

func tally(status *federation.AssignmentStatus) (available, named int32) {
	for _, r := range status.Revisions {
		available += r.Available
		named += r.Named
	}
	return available, named
}

func fulfilled(order *federation.AssignmentSpec, status *federation.AssignmentStatus) bool {
	available := map[string]int32{}
	for _, r := range status.Revisions {
		available[r.Name] = r.Available
	}
	for _, r := range order.Grant.Revisions {
		if available[r.Name] != r.Replicas {
			return false
		}
	}
	return order.Remove == "" && status.Sequence == order.Grant.Sequence && status.TerminatingReplicas == 0
}

// replaceStatus names no resourceVersion, so it cannot conflict with the hub's
// writes. The UID keeps an answer from landing on a later object of that name.
func (s *session) replaceStatus(ctx context.Context, object client.Object, status any) error {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		Value any    `json:"value"`
	}
	patch, err := json.Marshal([]operation{{"test", "/metadata/uid", object.GetUID()}, {"add", "/status", status}})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	if err := s.GetClient().Status().Patch(ctx, object, client.RawPatch(types.JSONPatchType, patch)); err != nil {
		return fmt.Errorf("writing the status of %s on the hub: %w", object.GetName(), err)
	}
	return nil
}
