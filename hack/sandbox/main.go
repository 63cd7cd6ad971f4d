// Command sandbox runs a control plane with Windvane's CRDs until it is interrupted.
package main

import (
	"context"
	"flag"
	"fmt"

	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
)

const instructions = `The sandbox is up. In another terminal:

  export KUBECONFIG=%[1]s
  bin/windvane run --metrics-bind-address=0 --health-probe-bind-address=0 &
  sed 's|https://charts.example.com|%[2]s|' examples/shop/release.yaml | .tools/kubectl apply -f -
  .tools/kubectl get releases,pods
  .tools/helm4 history shop

Ctrl-C stops it and removes its data.
`

func main() {
	binary := flag.String("windvane", "bin/windvane", "`path` of the windvane binary")
	webhooks := flag.Bool("webhooks", false, "turn admission webhooks on")
	flag.Parse()
	sandbox.Main(func(ctx context.Context) error {
		return sandbox.With(ctx, sandbox.Options{Webhooks: *webhooks}, func(s *sandbox.Sandbox) error {
			return serve(ctx, s, *binary)
		})
	})
}

func serve(ctx context.Context, s *sandbox.Sandbox, binary string) error {
	if err := s.InstallWindvaneCRDs(ctx, binary); err != nil {
		return err
	}
	charts := chartrepo.Start()
	defer charts.Close()
	if err := charts.PublishDir("shop", "1.0.0", "examples/shop/chart"); err != nil {
		return err
	}
	fmt.Printf(instructions, s.Kubeconfig, charts.URL)
	<-ctx.Done()
	return nil
}
