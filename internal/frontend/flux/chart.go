package flux

import (
	"cmp"
	"context"
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/frontend/fluxsource"
	"github.com/windvane-dev/windvane/internal/source"
)

// chartSource returns the object whose artifact is the release's chart.
func chartSource(hr *helmv2.HelmRelease) fluxsource.Key {
	if ref := hr.Spec.ChartRef; ref != nil {
		return fluxsource.NewKey(ref.Kind, cmp.Or(ref.Namespace, hr.Namespace), ref.Name)
	}
	return fluxsource.NewKey(sourcev1.HelmChartKind, hr.Spec.Chart.GetNamespace(hr.Namespace), hr.GetHelmChartName())
}

// rangeOf identifies the versions that spec.chart admits, if it leaves the choice to a Helm repository.
func rangeOf(hr *helmv2.HelmRelease) string {
	if !hr.HasChartTemplate() {
		return ""
	}
	chart := &hr.Spec.Chart.Spec
	if chart.SourceRef.Kind != sourcev1.HelmRepositoryKind || !source.IsRange(chart.Version) {
		return ""
	}
	return fmt.Sprintf("%q", []string{chart.SourceRef.Namespace, chart.SourceRef.Name, chart.Chart, chart.Version})
}

// useChart sets the release's chart, or says why there is none.
func (f *frontEnd) useChart(ctx context.Context, pass *controller.Pass) {
	hr := asHelmRelease(pass.Object)
	from := fluxsource.Source{Key: chartSource(hr), PlainVersion: f.Gates.DisableChartDigestTracking}
	obstacle := f.checkAccess(hr.Namespace, from.Key)
	if obstacle == nil && pass.Preview != nil {
		var template *sourcev1.HelmChartSpec
		if hr.HasChartTemplate() {
			template = &newHelmChart(hr, from.NamespacedName).Spec
		}
		from.UseProposed(ctx, pass, template)
		return
	}
	if obstacle == nil {
		obstacle = f.keepHelmChart(ctx, pass, from.Key)
	}
	if obstacle != nil {
		pass.Obstruct(obstacle)
		return
	}
	controller.Remember[memory](pass).ociDigest = from.Use(pass, func(into client.Object) error { return f.sources.read(ctx, pass, from.Key, into) })
}

func (o Options) checkAccess(namespace string, key fluxsource.Key) *intent.Obstacle {
	denied := func(why string) *intent.Obstacle {
		return &intent.Obstacle{Reason: intent.ReasonAccessDenied, Message: fmt.Sprintf("%s cannot be used: %s.", key, why), Stalled: true}
	}
	switch {
	case o.NoCrossNamespaceRefs && key.Namespace != namespace:
		return denied("references to other namespaces are blocked")
	case key.Kind == sourcev1.ExternalArtifactKind && !o.Gates.ExternalArtifact:
		return denied("the feature gate ExternalArtifact is off")
	}
	return nil
}
