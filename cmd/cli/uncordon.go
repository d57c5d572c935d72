package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fedset/fedset/cmd/operate"
	"github.com/fedset/fedset/config"
)

func newUncordon(global *config.Global) *cobra.Command {
	var request config.Request
	return onCluster(&cobra.Command{
		Use:   "uncordon NAME",
		Short: "Let a member take replicas again",
		Long: `End a member's cordon and its drain. Sets move replicas back to it, except those whose
policy has "rebalance: Manual", which wait for the rebalance command.

The exit code is 0 if the member is now open, even if it was before.`,
		Example: `  fedset uncordon eu-1`,
	}, global, &request.Timeout, &request, func(ctx context.Context, o operate.Operator, name string) (string, error) {
		if changed, err := o.Uncordon(ctx, name); err != nil || !changed {
			return "is not cordoned", err
		}
		return "uncordoned", nil
	})
}
