package cli

import (
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/fedset/fedset/config"
	"github.com/fedset/fedset/hub"
)

func newHub(global *config.Global) *cobra.Command {
	var settings config.Hub
	return withSettings(&cobra.Command{
		Use:   "hub",
		Short: "Run the hub's controllers",
		Long: `Run the controllers that divide InstanceSets among members and sum their status.
This is what the Deployment of "init" runs. It stops on SIGTERM or Ctrl-C.`,
		Example: `  # Run the hub as a process
  fedset init --no-deploy --kubeconfig hub.yaml
  fedset hub --kubeconfig hub.yaml`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return runHub(cmd, global, settings) },
	}, &settings)
}

func runHub(cmd *cobra.Command, global *config.Global, settings config.Hub) error {
	p, err := newProcess(config.HubName, global, settings.Process, cmd.ErrOrStderr())
	if err != nil {
		return err
	}
	if err := p.requireKinds(config.HubManifests, "run fedset init first"); err != nil {
		return err
	}
	p.options.Cache = hub.CacheOptions()
	mgr, err := manager.New(p.rest, p.options)
	if err != nil {
		return err
	}
	if err := hub.Setup(mgr, hub.Options{Workers: settings.Workers, MemberTimeout: settings.MemberTimeout, EnrollNamespaces: settings.EnrollNamespaces}); err != nil {
		return err
	}
	return p.run(cmd.Context(), mgr, mgr.Start)
}
