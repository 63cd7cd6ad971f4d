// Command realnode runs a cluster of one node with real containers. It needs root on Linux.
//
//	realnode [COMMAND...]
//
// It runs the command in the node's namespaces, with the variables that test/e2e reads, and then removes the node.
// With no command it stays up until it is interrupted.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/internal/sandbox/realnode"
)

const instructions = `The node is up, in a network of its own. In another terminal, as root:

  export KUBECONFIG=/proc/%[1]s/root%[2]s
  nsenter --target %[1]s --net .tools/kubectl get nodes
  nsenter --target %[1]s --net make e2e WINDVANE_E2E_KUBECONFIG=$KUBECONFIG WINDVANE_E2E_REGISTRY=%[3]s

Its logs are beside the kubeconfig. Ctrl-C removes it.
`

func main() {
	sandbox.Main(func(ctx context.Context) error {
		err := realnode.Run(ctx, func(cluster realnode.Cluster) error { return use(ctx, cluster, os.Args[1:]) })
		if len(os.Args) == 1 && errors.Is(err, context.Canceled) {
			return nil // an interruption is how it ends
		}
		return err
	})
}

func use(ctx context.Context, cluster realnode.Cluster, command []string) error {
	if len(command) == 0 {
		fmt.Printf(instructions, cluster.PID, cluster.Kubeconfig, cluster.Registry)
		<-ctx.Done()
		return nil
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), "WINDVANE_E2E_KUBECONFIG="+cluster.Kubeconfig, "WINDVANE_E2E_REGISTRY="+cluster.Registry)
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", command[0], err)
	}
	return nil
}
