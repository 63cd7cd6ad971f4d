package flux

import (
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/frontend/fluxsource"
)

// ChartSource returns the object whose artifact is a HelmRelease's chart. If that is made from spec.chart, it also returns its spec.
func ChartSource(hr *helmv2.HelmRelease) (fluxsource.Key, *sourcev1.HelmChartSpec) {
	if hr.HasChartRef() {
		return chartSource(hr), nil
	}
	return chartSource(hr), &newHelmChart(hr, types.NamespacedName{}).Spec
}
