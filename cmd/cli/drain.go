package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fedset/fedset/cmd/operate"
	"github.com/fedset/fedset/config"
)

func newDrain(global *config.Global) *cobra.Command {
	var settings config.Move
	return onCluster(&cobra.Command{
		Use:   "drain NAME",
		Short: "Move all replicas out of a member",
		Long: `Set a member's spec.drain, and wait until it runs no replica of a federated set. Each replica
goes only when its replacement is available. A set with nowhere to go keeps its replicas,
and is named with the reason. The member stays drained until uncordon.

For a silent member, the command waits for the replacements, and says what may still run there.

The exit code is 0 once the member is drained, or with --wait=false once the request is stored.
It is 1 if the drain is called off, or if --timeout runs out; the drain then goes on.`,
		Example: `  # Empty a member for maintenance, and open it again
  fedset drain eu-1 --timeout 1h
  fedset uncordon eu-1`,
	}, global, &settings.Timeout, &settings, func(ctx context.Context, o operate.Operator, name string) (string, error) {
		if _, err := o.Drain(ctx, name); err != nil || !settings.Wait {
			return "is being drained", err
		}
		drained, err := o.AwaitDrained(ctx, name)
		if err != nil || !drained.Silent {
			return "drained", err
		}
		for _, line := range drained.Unconfirmed {
			o.Progress("warning: " + line)
		}
		return "is silent; the fleet no longer depends on it", nil
	})
}
