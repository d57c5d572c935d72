package cli

import (
	"context"
	"io"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/printers"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fedset/fedset/cmd/inspect"
	"github.com/fedset/fedset/cmd/operate"
	"github.com/fedset/fedset/config"
)

func newDescribe(global *config.Global) *cobra.Command {
	var settings config.Request
	return onSet(&cobra.Command{
		Use:   "describe SET",
		Short: "Show where a set runs, what is wrong with it, and what to do",
		Long: `Show a set as a tree of stages and clusters, with counts, revisions, the reasons for the split,
and the worst few Instances of each cluster with their Pods' errors. If something is blocked,
the output ends with what to do. A standalone set is described in the cluster that runs it.

What you may not read is left out, with a warning. Colour is used only on a terminal,
and not if NO_COLOR is set.

The exit code is 0 if the set was read, whatever its health, and 1 if it was not.`,
		Example: `  fedset describe chat -n llm`,
	}, global, &settings.Timeout, &settings, func(ctx context.Context, cmd *cobra.Command, o operate.Operator, key client.ObjectKey) (string, error) {
		description, err := inspect.Describe(ctx, o, key)
		if err != nil {
			return "", err
		}
		warnIfLeaderless(ctx, o)
		_, err = io.WriteString(cmd.OutOrStdout(), description.Render(printers.AllowsColorOutput(cmd.OutOrStdout())))
		return "", err
	})
}
