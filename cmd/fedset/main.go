// Command fedset runs InstanceSets across a fleet of Kubernetes clusters.
package main

import (
	"os"

	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/fedset/fedset/cmd/cli"
)

func main() {
	streams := genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}
	os.Exit(cli.Run(signals.SetupSignalHandler(), os.Args, streams))
}
