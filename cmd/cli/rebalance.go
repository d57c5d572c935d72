package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fedset/fedset/cmd/operate"
	"github.com/fedset/fedset/config"
)

func newRebalance(global *config.Global) *cobra.Command {
	var settings config.Move
	return onSet(&cobra.Command{
		Use:   "rebalance SET",
		Short: "Move a set's replicas to its policy's ideal split",
		Long: `Move a set's replicas to the split that its policy would choose now. Each old replica goes
only when its replacement is available.

The exit code is 0 once the set is Ready again, or with --wait=false once the request is
stored. It is 1 if the set is Stalled or --timeout runs out; the request then stands.`,
		Example: `  # Bring overflow home, and wait for it
  fedset rebalance chat -n llm`,
	}, global, &settings.Timeout, config.All{&settings}, func(ctx context.Context, _ *cobra.Command, o operate.Operator, key client.ObjectKey) (string, error) {
		if err := o.Rebalance(ctx, key, time.Now()); err != nil || !settings.Wait {
			return "is asked to rebalance", err
		}
		return o.AwaitReady(ctx, key)
	})
}
