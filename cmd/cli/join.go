package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/fedset/fedset/config"
	"github.com/fedset/fedset/hub/membership"
)

func newJoin(global *config.Global) *cobra.Command {
	var settings config.Join
	return withSettings(&cobra.Command{
		Use:   "join NAME",
		Short: "Add a cluster to the fleet and install its agent",
		Long: `Register the cluster of --kubeconfig and --context with the hub as NAME, and install
its agent. The command waits until the agent's heartbeat reaches the hub.

The member gets a credential for its own Assignments alone; the hub gets none for
the member. Joining again replaces that credential, keeps the member's labels and
its address for the hub, and touches no workload.`,
		Example: `  # Join the current cluster
  fedset join eu-1 --hub-kubeconfig hub.yaml --label tier=cloud --image registry.example.com/fedset:v0.1.0

  # Use two contexts of one kubeconfig, where the member knows the hub by another address
  fedset join eu-1 --context eu-1 --hub-context hub --hub-server https://hub.internal:6443 --image IMAGE`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return fmt.Errorf("give the member one name, as in: %s eu-1 --hub-kubeconfig FILE", cmd.CommandPath())
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return runJoin(cmd, global, settings, args[0]) },
	}, &settings)
}

func runJoin(cmd *cobra.Command, global *config.Global, settings config.Join, name string) error {
	memberConfig, err := restConfig(global.Kubeconfig, global.Context)
	if err != nil {
		return fmt.Errorf("the member: %w", err)
	}
	hubConfig, err := restConfig(cmp.Or(settings.HubKubeconfig, global.Kubeconfig), settings.HubContext)
	if err != nil {
		return fmt.Errorf("the hub: %w", err)
	}
	member, err := connect(cmd, memberConfig, settings.Timeout)
	if err != nil {
		return fmt.Errorf("the member: %w", err)
	}
	hub, err := connect(cmd, hubConfig, settings.Timeout)
	if err != nil {
		return fmt.Errorf("the hub: %w", err)
	}

	ctx, cancel := withTimeout(cmd, settings.Timeout)
	defer cancel()
	endpoint, err := membership.EndpointFor(ctx, hubConfig, settings.HubServer)
	if err == nil && settings.HubServer == "" {
		endpoint, err = endpoint.AsJoined(ctx, member)
	}
	if err != nil {
		return err
	}
	if endpoint.Loopback() && settings.HubServer == "" && !settings.NoDeploy {
		return fmt.Errorf("the member's Pods cannot reach the hub at %s: pass --hub-server with an address that they can reach", endpoint.Server)
	}
	err = membership.Join(ctx, hub, member, membership.JoinOptions{
		Options: installOptions(cmd, settings.Install),
		Name:    name, Labels: settings.Labels(), Hub: endpoint, PodSecurity: settings.PodSecurity,
	})
	if err != nil {
		return err
	}
	if settings.NoDeploy {
		cmd.PrintErrf("%[1]s has joined. Once its agent runs, from a chart or as `%[2]s agent`, `%[2]s check` shows whether it reaches the hub.\n", name, cmd.Root().DisplayName())
	} else {
		cmd.PrintErrf("%s has joined, and its agent reaches the hub.\n", name)
	}
	return nil
}
