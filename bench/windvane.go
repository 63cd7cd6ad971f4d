package main

import (
	"context"
	"fmt"

	"github.com/windvane-dev/windvane/internal/sandbox"
)

// windvaneOperator serves Release objects.
func windvaneOperator(binary string) operator {
	return operator{
		binary: binary,
		args:   sandbox.ControllerArgs(),
		kind:   newKind("windvane.dev", "v1alpha1", "Release", "releases"),
		prepare: func(ctx context.Context, t *trial) ([]string, error) {
			return nil, t.InstallWindvaneCRDs(ctx, binary)
		},
		spec: func(w *workload, r revision) string {
			return fmt.Sprintf("{chart: {repo: %q, name: %q, version: %q}, values: %s}", w.repository.URL, w.chart.Name, w.chart.Version, w.values(r))
		},
		ready: readyAtGeneration,
	}
}
