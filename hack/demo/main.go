// Command demo kills the controller in the middle of an upgrade's migration, and shows a successor
// finish the same revision. It fails unless the migration ran exactly once.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/node"
)

const (
	migration = "shop-migrate"
	// restOfMigration is how long the migration goes on after the successor has been started.
	restOfMigration = 4 * time.Second
	timeLimit       = 5 * time.Minute
)

func main() {
	binary := flag.String("windvane", "bin/windvane", "`path` of the windvane binary")
	flag.Parse()
	sandbox.Main(func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, timeLimit)
		defer cancel()
		heading("Start a Kubernetes control plane on loopback, with a simulated node")
		return sandbox.With(ctx, sandbox.Options{}, func(s *sandbox.Sandbox) error {
			d := &demo{Sandbox: s, binary: *binary, pods: s.Node.In("default"), charts: chartrepo.Start()}
			defer d.charts.Close()
			return errors.Join(d.run(ctx), d.killController())
		})
	})
}

func (d *demo) run(ctx context.Context) error {
	for _, step := range []struct {
		title string
		run   func(context.Context) error
	}{
		{"Start Windvane", d.startWindvane},
		{"Install the shop", d.install},
		{"Upgrade it: a hook migrates the database first", d.upgrade},
		{"Kill the controller while the migration runs", d.crash},
		{"Start a successor", d.resume},
		{"Check the outcome", d.check},
	} {
		heading(step.title)
		if err := step.run(ctx); err != nil {
			return d.withControllerLog(err)
		}
	}
	return nil
}

func (d *demo) startWindvane(ctx context.Context) error {
	if err := d.InstallWindvaneCRDs(ctx, d.binary); err != nil {
		return err
	}
	return d.startController(ctx)
}

func (d *demo) install(ctx context.Context) error {
	if err := d.charts.PublishDir("shop", "1.0.0", "examples/shop/chart"); err != nil {
		return err
	}
	example, err := os.ReadFile("examples/shop/release.yaml")
	if err != nil {
		return err
	}
	say("$ kubectl apply -f examples/shop/release.yaml")
	release := strings.Replace(string(example), "https://charts.example.com", d.charts.URL, 1)
	output, err := d.Kubectl(ctx, release, "apply", "--filename=-")
	if err != nil {
		return err
	}
	say(output)
	return d.showWhenReady(ctx)
}

func (d *demo) upgrade(ctx context.Context) error {
	// Held, the migration is sure to outlast the controller, however slow the machine.
	d.pods.Hold(node.Named(migration))
	if err := d.show(ctx, "kubectl", "patch", "release", "shop", "--type=merge", "-p", `{"spec":{"values":{"tag":"1.37"}}}`); err != nil {
		return err
	}
	err := d.await(ctx, func(context.Context) error {
		if d.pods.Starts(migration) == 0 {
			return errors.New("the migration has not started")
		}
		return nil
	})
	if err != nil {
		return err
	}
	return d.show(ctx, "kubectl", "get", "jobs")
}

func (d *demo) crash(ctx context.Context) error {
	say(fmt.Sprintf("$ kill -KILL %d", d.controller.PID()))
	if err := d.killController(); err != nil {
		return err
	}
	if err := d.show(ctx, "helm4", "history", "shop"); err != nil {
		return err
	}
	return d.wantHistory(ctx, "1 deployed, 2 pending-upgrade")
}

func (d *demo) resume(ctx context.Context) error {
	if err := d.startController(ctx); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(restOfMigration):
	}
	if err := d.show(ctx, "kubectl", "get", "releases"); err != nil {
		return err
	}
	say("The migration ends.")
	d.pods.Release(node.Named(migration))
	return d.showWhenReady(ctx)
}

func (d *demo) check(ctx context.Context) error {
	if err := d.show(ctx, "helm4", "history", "shop"); err != nil {
		return err
	}
	if err := d.wantHistory(ctx, "1 superseded, 2 deployed"); err != nil {
		return err
	}
	if starts := d.pods.Starts(migration); starts != 1 {
		return fmt.Errorf("the migration was started %d times", starts)
	}
	say("The successor finished revision 2, and the migration ran once.")
	return nil
}
