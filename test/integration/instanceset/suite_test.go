// Package instanceset_test runs InstanceSets in one real cluster, under the RBAC that fedset ships.
package instanceset_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/go-logr/logr/funcr"
	"k8s.io/client-go/rest"
	ctrlconfig "sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/fedset/fedset/internal/names"
	"github.com/fedset/fedset/member"
	"github.com/fedset/fedset/test/sandbox"
)

const agentAccount = "fedset-agent"

var (
	cluster     *sandbox.Cluster
	agentConfig *rest.Config
	stopAgent   func() error
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	s, err := sandbox.Start(ctx, sandbox.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Stop()) }()
	cluster, err = s.AddCluster(ctx, "one", sandbox.ClusterOptions{
		InstallCRDs: true, Audit: true, Controllers: []string{"disruption", "resourcequota"},
	})
	if err != nil {
		return err
	}
	if agentConfig, err = installAgent(ctx); err != nil {
		return err
	}
	if err := startAgent(); err != nil {
		return err
	}
	if m.Run() != 0 {
		s.Keep()
		err = fmt.Errorf("logs are in %s", s.Dir)
	}
	return errors.Join(err, stopAgent())
}

func installAgent(ctx context.Context) (*rest.Config, error) {
	root, err := sandbox.RepoRoot()
	if err != nil {
		return nil, err
	}
	if _, err := cluster.Kubectl("apply",
		"-f", filepath.Join(root, "config", "namespace", "namespace.yaml"),
		"-f", filepath.Join(root, "config", "agent", "rbac.yaml")); err != nil {
		return nil, err
	}
	config, err := cluster.ConfigFor(ctx, names.SystemNamespace, agentAccount)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return laggingInstances{next} })
	log.SetLogger(funcr.New(func(prefix, args string) { fmt.Fprintln(os.Stderr, prefix, args) }, funcr.Options{}))
	return config, nil
}

// startAgent starts an agent that remembers nothing, and sets stopAgent.
func startAgent() error {
	agent, err := member.NewAgent(agentConfig, manager.Options{
		Metrics: metrics.Options{BindAddress: "0"}, Controller: ctrlconfig.Controller{SkipNameValidation: new(true)},
	}, member.Options{Workers: 4})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- agent.Start(ctx) }()
	stopAgent = sync.OnceValue(func() error {
		cancel()
		return <-stopped
	})
	return nil
}
