package main

import (
	"context"
	"fmt"
	"time"
)

// fluxOperator is any binary that serves Flux's HelmRelease objects: helm-controller, or Windvane.
func fluxOperator(binary string, args ...string) operator {
	helmRelease := newKind("helm.toolkit.fluxcd.io", "v2", "HelmRelease", "helmreleases")
	return operator{
		binary: binary,
		args:   args,
		kind:   helmRelease,
		prepare: func(ctx context.Context, t *trial) ([]string, error) {
			crds := helmRelease.crd() + helmChartKind().crd() +
				sourceKind("OCIRepository", "ocirepositories").crd() + sourceKind("ExternalArtifact", "externalartifacts").crd()
			if err := t.InstallCRDs(ctx, crds); err != nil {
				return nil, err
			}
			return nil, publishHelmChart(ctx, t)
		},
		spec: func(w *workload, r revision) string {
			return fmt.Sprintf("{interval: 1h, chartRef: {kind: HelmChart, name: chart}, values: %s}", w.values(r))
		},
		ready: readyAtGeneration,
	}
}

func sourceKind(name, plural string) kind {
	return newKind("source.toolkit.fluxcd.io", "v1", name, plural)
}

func helmChartKind() kind { return sourceKind("HelmChart", "helmcharts") }

// publishHelmChart stands in for source-controller, whose cost is so left out of the figures.
func publishHelmChart(ctx context.Context, t *trial) error {
	spec := fmt.Sprintf("{chart: %q, interval: 1h, sourceRef: {kind: HelmRepository, name: charts}}", t.chart.Name)
	if err := helmChartKind().apply(ctx, t.admin, "chart", "", "spec", spec); err != nil {
		return err
	}
	status := fmt.Sprintf(`{observedGeneration: 1, `+
		`artifact: {path: chart.tgz, url: %q, revision: %q, digest: "sha256:%s", lastUpdateTime: %[4]q}, `+
		`conditions: [{type: Ready, status: "True", reason: Succeeded, message: stored, observedGeneration: 1, lastTransitionTime: %[4]q}]}`,
		t.archiveURL(), t.chart.Version, t.repository.Digest(t.chart.Name, t.chart.Version), time.Now().Format(time.RFC3339))
	return helmChartKind().apply(ctx, t.admin, "chart", "", "status", status)
}
