package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// measureFleet times the commands that look at many settled Releases.
func (o operator) measureFleet(ctx context.Context, t *trial) error {
	const directorySize = 100
	command := commandLine{binary: o.binary}
	if err := t.time(fleetStatusWall, func() error {
		_, err := command.call(ctx, t, "", "status", "-A", "--exit-code")
		return err
	}); err != nil {
		return err
	}
	directory, err := os.MkdirTemp("", "windvane-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(directory)
	for f, r := range map[figure]revision{fleetSameWall: upgrade, fleetDiffWall: upgrade + 1} {
		for i := range min(t.releases, directorySize) {
			object := o.kind.object(releaseName(i), "", "spec", o.spec(t.workload, r))
			if err := os.WriteFile(filepath.Join(directory, releaseName(i)+".yaml"), object, 0o600); err != nil {
				return err
			}
		}
		if err := t.time(f, func() error {
			_, err := command.call(ctx, t, "", "diff", directory, "-n", namespace)
			if exit, failed := errors.AsType[*exec.ExitError](err); r != upgrade && failed && exit.ExitCode() == 1 {
				return nil
			} else if r != upgrade && err == nil {
				return errors.New("diff found no change")
			}
			return err
		}); err != nil {
			return fmt.Errorf("%s: %w", f, err)
		}
	}
	return nil
}
