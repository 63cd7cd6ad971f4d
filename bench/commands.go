package main

import (
	"context"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/windvane-dev/windvane/internal/sandbox"
)

// commandLine is a contender that is run once for each release.
type commandLine struct {
	// binary is a path or, for Helm, the name of one of the sandbox's tools.
	binary string
	isHelm bool
}

func (c commandLine) run(ctx context.Context, t *trial) (err error) {
	verbs := map[revision]string{install: "deploy", upgrade: "deploy"}
	if c.isHelm {
		verbs = map[revision]string{install: "install", upgrade: "upgrade"}
	}
	if c.isHelm && filepath.Base(c.binary) == c.binary {
		if c.binary, err = sandbox.Tool(c.binary); err != nil {
			return err
		}
	}
	var used atomic.Int64
	deploy := func(ctx context.Context, r revision) error {
		return t.forEachRelease(ctx, func(ctx context.Context, name string) error {
			cpu, err := c.call(ctx, t, t.values(r), verbs[r], name, t.chartDir, "--wait", "--values=-")
			used.Add(int64(cpu))
			return err
		})
	}
	cpu := func() (float64, error) { return time.Duration(used.Load()).Seconds(), nil }
	if err := t.measure(ctx, deploy, cpu); err != nil || !t.operations {
		return err
	}
	return c.measureOperations(ctx, t)
}

func (c commandLine) measureOperations(ctx context.Context, t *trial) error {
	commands := map[figure][]string{statusWall: {"status", t.probe()}}
	if !c.isHelm {
		commands[diffWall] = []string{"diff", t.probe(), t.chartDir, "--values=-"}
		commands[doctorWall] = []string{"doctor"}
	}
	for f, args := range commands {
		if err := t.time(f, func() error {
			_, err := c.call(ctx, t, t.values(upgrade), args...)
			return err
		}); err != nil {
			return err
		}
	}
	return t.time(uninstallWall, func() error {
		return t.forEachRelease(ctx, func(ctx context.Context, name string) error {
			_, err := c.call(ctx, t, "", "uninstall", name, "--wait")
			return err
		})
	})
}

// call returns the processor time that the command took.
func (c commandLine) call(ctx context.Context, t *trial, input string, args ...string) (time.Duration, error) {
	cmd := exec.CommandContext(ctx, c.binary, args...)
	cmd.Env, cmd.Stdin = t.env, strings.NewReader(input)
	if _, err := sandbox.Output(cmd); err != nil {
		return 0, err
	}
	return cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime(), nil
}
