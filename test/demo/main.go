// Command demo runs one InstanceSet through its life on a sandbox fleet. With -sandbox, it only keeps the fleet up.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/fedset/fedset/test/sandbox"
)

const sample = "config/samples/quickstart.yaml"

// members are those that the sample's policy names.
var members = []struct{ name, region string }{{"eu-1", "eu"}, {"us-1", "us"}, {"ap-1", "ap"}}

func main() {
	keepUp := flag.Bool("sandbox", false, "keep the fleet up until Ctrl-C, and apply nothing")
	flag.Parse()
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	// The tour shows a failover, and nobody wants to wait 40 s for its start.
	use, opts := tour, sandbox.FleetOptions{HubArgs: []string{"--member-timeout=10s"}, AgentArgs: []string{"--heartbeat-interval=1s"}}
	if *keepUp {
		use, opts = serve, sandbox.FleetOptions{}
	}
	err := withFleet(ctx, opts, use)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func withFleet(ctx context.Context, opts sandbox.FleetOptions, use func(context.Context, *sandbox.Fleet) error) error {
	heading("Starting a hub and three members on loopback")
	fmt.Println("The control planes and fedset are real. The nodes are simulated: no container runs.")
	opts.Log = os.Stdout
	node := sandbox.Node{CPU: "64", Memory: "512Gi", GPUs: 8, Pods: 110}
	for _, m := range members {
		opts.Members = append(opts.Members, sandbox.MemberOptions{
			Name:    m.name,
			Labels:  map[string]string{"topology.kubernetes.io/region": m.region},
			Cluster: sandbox.ClusterOptions{Nodes: []sandbox.Node{node, node, node, node}, StartDelay: time.Second},
		})
	}
	fleet, err := sandbox.StartFleet(ctx, opts)
	if err != nil {
		return interrupted(ctx, err)
	}

	err = interrupted(ctx, use(ctx, fleet))
	if err != nil && ctx.Err() == nil {
		fleet.Keep()
		err = fmt.Errorf("%w\nlogs are in %s", err, fleet.Dir)
	}
	if err := errors.Join(err, fleet.Stop()); err != nil {
		return err
	}
	heading("Done. Nothing is left running")
	return nil
}

// interrupted replaces an error that Ctrl-C caused, whose details are of no interest.
func interrupted(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return err
}

func serve(ctx context.Context, fleet *sandbox.Fleet) error {
	kubectl, err := sandbox.Program("kubectl")
	if err != nil {
		return err
	}
	heading("The fleet is up. Its kubeconfigs are")
	fmt.Printf("  %-5s %s\n", fleet.Hub.Name, fleet.Hub.Kubeconfig)
	for _, m := range fleet.Members() {
		fmt.Printf("  %-5s %s\n", m.Name, m.Kubeconfig)
	}
	fmt.Printf(`
Try this in another terminal:

  export KUBECONFIG=%s
  kubectl apply -f %s
  bin/fedset describe chat
  bin/fedset dashboard

If you have no kubectl, use %s.
Logs are in %s/logs. Ctrl-C stops the fleet and removes its files.
`, fleet.Hub.Kubeconfig, sample, kubectl, fleet.Dir)

	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
			if err := controllersErr(fleet); err != nil {
				return err
			}
		}
	}
}

// controllersErr reports a hub or an agent that has died.
func controllersErr(fleet *sandbox.Fleet) error {
	errs := []error{fleet.HubProcess.Err()}
	for _, m := range fleet.Members() {
		errs = append(errs, m.Agent.Err())
	}
	return errors.Join(errs...)
}

func heading(text string) {
	fmt.Printf("\n==> %s\n", text)
}
