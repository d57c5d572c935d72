package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/fedset/fedset/cmd/operate"
	"github.com/fedset/fedset/config"
)

func newCordon(global *config.Global) *cobra.Command {
	var request config.Request
	return onCluster(&cobra.Command{
		Use:   "cordon NAME",
		Short: "Add no more replicas to a member",
		Long: `Set a member's spec.unschedulable. It gets no more replicas, and those that it runs stay.

The exit code is 0 if the member is now cordoned, even if it was before.`,
		Example: `  fedset cordon eu-1`,
	}, global, &request.Timeout, &request, func(ctx context.Context, o operate.Operator, name string) (string, error) {
		if changed, err := o.Cordon(ctx, name); err != nil || !changed {
			return "is already cordoned", err
		}
		return "cordoned", nil
	})
}
