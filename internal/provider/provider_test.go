package provider_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/multicluster-runtime/pkg/multicluster"

	"github.com/fedset/fedset/internal/provider"
	"github.com/fedset/fedset/internal/scheme"
)

const patience, tick = time.Minute, 10 * time.Millisecond

// server is an API server with no Namespaces, which can deny or hang as no real one will on request.
type server struct {
	deny, hang atomic.Bool
	lists      atomic.Int32
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	body := map[string]string{
		"/api":               `{"kind":"APIVersions","versions":["v1"]}`,
		"/apis":              `{"kind":"APIGroupList","apiVersion":"v1"}`,
		"/api/v1":            `{"kind":"APIResourceList","groupVersion":"v1","resources":[{"name":"namespaces","kind":"Namespace"}]}`,
		"/api/v1/namespaces": `{"kind":"NamespaceList","apiVersion":"v1","metadata":{"resourceVersion":"1"}}`,
	}[r.URL.Path]
	if strings.HasSuffix(r.URL.Path, "/namespaces") {
		s.lists.Add(1)
		switch query := r.URL.Query(); {
		case s.deny.Load(), query.Has("sendInitialEvents"):
			w.WriteHeader(http.StatusForbidden)
			return
		case s.hang.Load(), query.Has("watch"):
			<-r.Context().Done()
			return
		}
	}
	if _, err := w.Write([]byte(body)); err != nil {
		panic(http.ErrAbortHandler)
	}
}

func (s *server) target(t *testing.T) provider.Target {
	listener := httptest.NewServer(s)
	t.Cleanup(listener.Close)
	return provider.Target{Config: &rest.Config{Host: listener.URL}}
}

type engagement struct {
	name multicluster.ClusterName
	done <-chan struct{}
}

type recorder chan engagement

func (r recorder) Engage(ctx context.Context, name multicluster.ClusterName, _ cluster.Cluster) error {
	r <- engagement{name, ctx.Done()}
	return nil
}

func receive[T any](t *testing.T, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(patience):
		require.FailNow(t, "nothing happened")
	}
	return value
}

func start(t *testing.T) (*provider.Provider, recorder) {
	p, engaged := provider.New(scheme.New(), &corev1.Namespace{}), make(recorder, 100)
	var running errgroup.Group
	running.Go(func() error { return p.Start(t.Context(), engaged) })
	t.Cleanup(func() { assert.NoError(t, running.Wait()) })
	return p, engaged
}

func TestClustersThatHangOrDenyDelayNoOther(t *testing.T) {
	p, engaged := start(t)
	var hanging, denying, healthy server
	hanging.hang.Store(true)
	denying.deny.Store(true)
	p.Set("hanging", hanging.target(t))
	p.Set("denying", denying.target(t))
	require.Eventually(t, func() bool { return hanging.lists.Load() > 1 && denying.lists.Load() > 1 }, patience, tick)

	p.Set("healthy", healthy.target(t))
	assert.EqualValues(t, "healthy", receive(t, engaged).name)
	_, err := p.Get(t.Context(), "hanging")
	require.ErrorIs(t, err, multicluster.ErrClusterNotFound)

	denying.deny.Store(false)
	assert.EqualValues(t, "denying", receive(t, engaged).name)
}

func TestReplacingAndRemovingDisengage(t *testing.T) {
	p, engaged := start(t)
	p.Set("a", new(server).target(t))
	first := receive(t, engaged)

	replacement := new(server).target(t)
	p.Set("a", replacement)
	receive(t, first.done)
	second := receive(t, engaged)
	cl, err := p.Get(t.Context(), "a")
	require.NoError(t, err)
	assert.Equal(t, replacement.Config.Host, cl.GetConfig().Host)

	p.Remove("a")
	receive(t, second.done)
	_, err = p.Get(t.Context(), "a")
	require.ErrorIs(t, err, multicluster.ErrClusterNotFound)
}

type failingSession struct{ cluster.Cluster }

func (failingSession) Run(context.Context) error { return errors.New("no heartbeat") }

func TestSessionThatEndsIsConnectedAfresh(t *testing.T) {
	p, engaged := start(t)
	target := new(server).target(t)
	target.Open = func(cl cluster.Cluster) provider.Session { return failingSession{cl} }
	p.Set("a", target)
	receive(t, receive(t, engaged).done)
	assert.EqualValues(t, "a", receive(t, engaged).name)
}
