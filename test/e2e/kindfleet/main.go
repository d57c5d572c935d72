// Command kindfleet is make kind-up and make kind-down.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/fedset/fedset/test/e2e/fleet"
)

const welcome = `
The fleet is up. Try:

  export KUBECONFIG=%q
  kubectl apply -f test/e2e/testdata/chat.yaml
  bin/fedset rollout status chat
  kubectl --kubeconfig %q get pods
  kubectl --kubeconfig %q get pods

To roll it, change %s to %s and apply again.
Run make kind-up again to upgrade to your work tree, and make kind-down to remove the fleet.
`

func main() {
	if err := run(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(args []string) error {
	if len(args) != 1 || args[0] != "up" && args[0] != "down" {
		return errors.New("usage: kindfleet up|down")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	f, err := fleet.New(ctx, fleet.Playground)
	if err != nil {
		return err
	}
	if args[0] == "down" {
		return f.Down(ctx)
	}
	if err := f.Up(ctx); err != nil {
		return fmt.Errorf("%w\nWhat was created is kept: make kind-down removes it", err)
	}
	_, err = fmt.Printf(welcome, f.Hub.Kubeconfig, f.EU.Kubeconfig, f.US.Kubeconfig, fleet.ServerV1, fleet.ServerV2)
	return err
}
