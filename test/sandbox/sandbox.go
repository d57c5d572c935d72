// Package sandbox runs real Kubernetes control planes on loopback, for tests, the demo and benchmarks.
//
// etcd, kube-apiserver, kube-controller-manager and kube-scheduler are the real programs. Only the kubelet is
// simulated; package kubelet says how, and which image names misbehave.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// Options configure a Sandbox.
type Options struct {
	// Dir holds data, kubeconfigs and logs. The default is a temporary folder, which Stop removes unless a process
	// failed or Keep was called.
	Dir string
	// Log receives a line for each step. The default is silence.
	Log io.Writer
	// Metrics makes the hub and the agents serve metrics to anyone on loopback, at Process.MetricsURL.
	Metrics bool
}

// Sandbox is one etcd and the clusters that share it. Its methods are safe for concurrent use.
type Sandbox struct {
	// Dir holds data, kubeconfigs and, under logs, the output of every process.
	Dir string

	etcdURL string
	metrics bool

	mu       sync.Mutex
	log      io.Writer
	keep     bool
	stopped  bool
	names    map[string]bool
	cleanups []func() error
}

// Start starts etcd. ctx bounds only the start: the sandbox runs until Stop, or until this process ends.
func Start(ctx context.Context, opts Options) (*Sandbox, error) {
	s := &Sandbox{Dir: opts.Dir, metrics: opts.Metrics, log: opts.Log, keep: opts.Dir != "", names: map[string]bool{}}
	var err error
	if s.Dir == "" {
		s.Dir, err = os.MkdirTemp("", "fedset-sandbox-")
	} else {
		s.Dir, err = filepath.Abs(s.Dir)
	}
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Join(s.Dir, "logs"), 0o700); err != nil {
		return nil, err
	}
	if err := s.startEtcd(ctx); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

// Keep makes Stop leave Dir in place, so that the logs of a failure can be read.
func (s *Sandbox) Keep() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keep = true
}

// Stop ends every process. It reports those that ended by themselves, and any data race or panic in fedset.
func (s *Sandbox) Stop() error {
	s.mu.Lock()
	cleanups, keep := s.cleanups, s.keep
	s.cleanups, s.stopped = nil, true
	s.mu.Unlock()

	var errs []error
	for _, cleanup := range slices.Backward(cleanups) {
		errs = append(errs, cleanup())
	}
	if err := errors.Join(errs...); err != nil || keep {
		s.Keep()
		return err
	}
	return os.RemoveAll(s.Dir)
}

// onStop registers a cleanup. They run last first, so clients end before their servers.
func (s *Sandbox) onStop(cleanup func() error) error {
	s.mu.Lock()
	stopped := s.stopped
	if !stopped {
		s.cleanups = append(s.cleanups, cleanup)
	}
	s.mu.Unlock()
	if stopped {
		return errors.Join(errors.New("the sandbox is stopped"), cleanup())
	}
	return nil
}

func (s *Sandbox) logf(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.log != nil {
		_, _ = fmt.Fprintf(s.log, format+"\n", args...)
	}
}

func (s *Sandbox) startEtcd(ctx context.Context) error {
	clientPort, err := s.reservePort()
	if err != nil {
		return err
	}
	peerPort, err := s.reservePort()
	if err != nil {
		return err
	}
	s.etcdURL = "http://" + loopback(clientPort)
	peerURL, data := "http://"+loopback(peerPort), filepath.Join(s.Dir, "etcd")
	// What an earlier run left in Dir names other ports and other keys.
	if err := os.RemoveAll(filepath.Join(data, "member")); err != nil {
		return err
	}
	etcd, err := s.controlPlaneProcess("etcd", "etcd",
		"--data-dir="+data,
		"--listen-client-urls="+s.etcdURL, "--advertise-client-urls="+s.etcdURL,
		"--listen-peer-urls="+peerURL, "--initial-advertise-peer-urls="+peerURL, "--initial-cluster=default="+peerURL,
		"--unsafe-no-fsync", "--quota-backend-bytes=8589934592", "--log-level=error",
	)
	if err != nil {
		return err
	}
	if err := etcd.Start(); err != nil {
		return err
	}
	return etcd.waitUntil(ctx, answers(http.DefaultClient, s.etcdURL+"/health"))
}

// answers returns a check that url answers 200.
func answers(c *http.Client, url string) func(context.Context) error {
	return func(ctx context.Context) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		resp, err := c.Do(req)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, resp.Body)
		if resp.StatusCode != http.StatusOK {
			err = fmt.Errorf("%s answers %s", url, resp.Status)
		}
		return errors.Join(err, resp.Body.Close())
	}
}
