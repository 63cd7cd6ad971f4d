package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox"
)

func appKind() kind { return newKind("bench.windvane.dev", "v1", "App", "apps") }

// watchesOperator is any binary that takes operator-sdk's watches file: its own helm-operator,
// helm-operator-plugins, or Windvane.
func watchesOperator(binary string, args ...string) operator {
	app := appKind()
	return operator{
		binary: binary,
		args:   sandbox.ControllerArgs(args...),
		kind:   app,
		prepare: func(ctx context.Context, t *trial) ([]string, error) {
			path := filepath.Join(t.Dir, "watches.yaml")
			watches := fmt.Appendf(nil, "- {group: %s, version: %s, kind: %s, chart: %q}\n", app.resource.Group, app.resource.Version, app.name, t.chartDir)
			if err := os.WriteFile(path, watches, 0o600); err != nil {
				return nil, err
			}
			return []string{"--watches-file=" + path}, t.InstallCRDs(ctx, app.crd())
		},
		spec:  (*workload).values,
		ready: deployed,
	}
}

// libraryOperator is bench/library, which is built when first needed.
func libraryOperator() operator {
	const binary = "bin/bench-library"
	return operator{
		binary: binary,
		kind:   appKind(),
		prepare: func(ctx context.Context, t *trial) ([]string, error) {
			if _, err := sandbox.Output(exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w", "-o", binary, "./bench/library")); err != nil {
				return nil, err
			}
			return []string{t.chartDir}, t.InstallCRDs(ctx, appKind().crd())
		},
		spec:  (*workload).values,
		ready: readyAtGeneration,
	}
}

// deployed goes by the reason, since these conditions carry no generation.
func deployed(conditions []metav1.Condition, r revision) bool {
	reasons := map[revision]string{install: "InstallSuccessful", upgrade: "UpgradeSuccessful"}
	c := meta.FindStatusCondition(conditions, "Deployed")
	return c != nil && c.Status == metav1.ConditionTrue && c.Reason == reasons[r]
}
