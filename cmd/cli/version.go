package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/fedset/fedset/internal/version"
)

func newVersion() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version of this program",
		Example: "  fedset version",
		Args:    cobra.NoArgs,
		PreRunE: loadSettings,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "fedset %s %s %s/%s\n", version.String(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
			return err
		},
	}
}
