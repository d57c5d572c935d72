package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/fedset/fedset/cmd/cli"
)

func cliReference() string {
	var page strings.Builder
	page.WriteString("# Command line\n")
	describeCommand(&page, cli.New("fedset", genericiooptions.NewTestIOStreamsDiscard()))
	return page.String()
}

func describeCommand(page *strings.Builder, cmd *cobra.Command) {
	text := cmp.Or(cmd.Long, cmd.Short)
	if cmd.Runnable() {
		text = cmd.UseLine() + "\n\n" + text
	}
	if cmd.Example != "" {
		text += "\n\nExamples:\n" + cmd.Example
	}
	if cmd.HasAvailableLocalFlags() {
		text += "\n\nFlags:\n" + cmd.LocalFlags().FlagUsagesWrapped(120)
	}
	fmt.Fprintf(page, "\n## %s\n\n```text\n%s\n```\n", cmd.CommandPath(), strings.TrimRight(text, "\n"))
	for _, child := range cmd.Commands() {
		if child.IsAvailableCommand() {
			describeCommand(page, child)
		}
	}
}
