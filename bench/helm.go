package main

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"

	"github.com/windvane-dev/windvane/internal/sandbox"
)

// helmCLI is a Helm command line, by its name among the tools, run once for each release.
type helmCLI string

func (h helmCLI) run(ctx context.Context, t *trial) (result, error) {
	binary, err := sandbox.Tool(string(h))
	if err != nil {
		return nil, err
	}
	var used atomic.Int64
	deploy := func(ctx context.Context, r revision) error {
		verb := map[revision]string{install: "install", upgrade: "upgrade"}[r]
		return t.forEachRelease(ctx, func(ctx context.Context, name string) error {
			cmd := exec.CommandContext(ctx, binary, verb, name, t.chartDir, "--wait", "--values=-")
			cmd.Env, cmd.Stdin = t.env, strings.NewReader(t.values[r])
			if _, err := sandbox.Output(cmd); err != nil {
				return err
			}
			used.Add(int64(cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()))
			return nil
		})
	}
	cpu := func() (float64, error) { return time.Duration(used.Load()).Seconds(), nil }

	commands := processes(func(stat procfs.ProcStat) bool { return stat.PPID == os.Getpid() && stat.Comm == string(h) })
	return commands.withPeakMemory(func() (result, error) { return t.measure(ctx, deploy, cpu) })
}
