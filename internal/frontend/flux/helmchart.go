package flux

import (
	"cmp"
	"context"
	"fmt"
	"maps"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/frontend/fluxsource"
	"github.com/windvane-dev/windvane/internal/kube"
)

// helmChart is a HelmChart without the status, which is source-controller's.
type helmChart struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              sourcev1.HelmChartSpec `json:"spec"`
}

func helmChartRef(name types.NamespacedName) kube.Ref {
	return kube.NewRef(sourcev1.GroupVersion.WithKind(sourcev1.HelmChartKind), name.Namespace, name.Name)
}

func newHelmChart(hr *helmv2.HelmRelease, name types.NamespacedName) *helmChart {
	template := &hr.Spec.Chart.Spec
	chart := &helmChart{
		TypeMeta:   metav1.TypeMeta{APIVersion: sourcev1.GroupVersion.String(), Kind: sourcev1.HelmChartKind},
		ObjectMeta: metav1.ObjectMeta{Namespace: name.Namespace, Name: name.Name, Labels: map[string]string{}},
		Spec: sourcev1.HelmChartSpec{
			Chart: template.Chart, Version: cmp.Or(template.Version, "*"), Interval: hr.Spec.Chart.GetInterval(hr.Spec.Interval),
			SourceRef:         sourcev1.LocalHelmChartSourceReference{Kind: template.SourceRef.Kind, Name: template.SourceRef.Name},
			ReconcileStrategy: cmp.Or(template.ReconcileStrategy, sourcev1.ReconcileStrategyChartVersion),
			ValuesFiles:       template.ValuesFiles, IgnoreMissingValuesFiles: template.IgnoreMissingValuesFiles,
		},
	}
	if verify := template.Verify; verify != nil {
		chart.Spec.Verify = &sourcev1.HelmChartVerification{Provider: verify.Provider, SecretRef: verify.SecretRef}
	}
	if given := hr.Spec.Chart.ObjectMeta; given != nil {
		maps.Copy(chart.Labels, given.Labels)
		chart.Annotations = given.Annotations
	}
	maps.Copy(chart.Labels, originLabels(hr))
	return chart
}

func (c *helmChart) isMetBy(live *sourcev1.HelmChart) bool {
	spec := live.Spec
	spec.Suspend = false // a person's to set
	return equality.Semantic.DeepEqual(c.Spec, spec) && hasAll(live.Labels, c.Labels) && hasAll(live.Annotations, c.Annotations)
}

func hasAll(got, wanted map[string]string) bool {
	return labels.SelectorFromValidatedSet(wanted).Matches(labels.Set(got))
}

// keepHelmChart makes the HelmChart that spec.chart describes, and deletes one that the spec has left.
// It returns no obstacle once the cache shows the HelmChart as it should be.
func (f *frontEnd) keepHelmChart(ctx context.Context, pass *controller.Pass, key fluxsource.Key) *intent.Obstacle {
	hr, known := asHelmRelease(pass.Object), controller.Remember[memory](pass)
	failed := func(err error) *intent.Obstacle {
		return &intent.Obstacle{Reason: helmv2.ArtifactFailedReason, Message: err.Error() + ".", Stalled: kube.IsRefusal(err), Retry: retryPause}
	}
	if former := recordedHelmChart(hr); former.Name != "" && former != key.NamespacedName {
		if err := f.deleteHelmChart(ctx, hr, former); err != nil {
			return failed(err)
		}
	}
	known.helmChart = ""
	if hr.HasChartRef() {
		return nil
	}
	var cached sourcev1.HelmChart
	if err := f.sources.read(ctx, pass, key, &cached); client.IgnoreNotFound(err) != nil {
		return failed(err)
	}
	// Its name joins namespace and name with a dash, so two objects can come to the same.
	if other := cached.Labels[nameLabel]; other != "" && !hasAll(cached.Labels, originLabels(hr)) {
		message := fmt.Sprintf("%s belongs to HelmRelease %s/%s.", key, cached.Labels[namespaceLabel], other)
		return &intent.Obstacle{Reason: intent.ReasonClaimed, Message: message, Stalled: true}
	}
	known.helmChart = key.NamespacedName.String()
	chart := newHelmChart(hr, key.NamespacedName)
	// Only applying takes off a label or annotation that the template has lost.
	edited := hr.Generation != hr.Status.ObservedGeneration && hr.Generation != known.templateGeneration
	if chart.isMetBy(&cached) && (!edited || len(cached.Labels)+len(cached.Annotations) == len(chart.Labels)+len(chart.Annotations)) {
		return nil
	}
	live, err := f.own.Write(ctx, helmChartRef(key.NamespacedName), kube.Write{Patch: types.ApplyPatchType, Manager: controllerName, Body: chart})
	if err != nil {
		return failed(err)
	}
	known.templateGeneration = hr.Generation
	if live.ResourceVersion != cached.ResourceVersion {
		return key.Outdated()
	}
	return nil
}

func recordedHelmChart(hr *helmv2.HelmRelease) (name types.NamespacedName) {
	name.Namespace, name.Name = hr.Status.GetHelmChart()
	return name
}

// deleteHelmCharts deletes what was kept for an object that is going. Its status may not name that yet.
func (f *frontEnd) deleteHelmCharts(ctx context.Context, hr *helmv2.HelmRelease) error {
	if hr.HasChartTemplate() {
		if err := f.deleteHelmChart(ctx, hr, chartSource(hr).NamespacedName); err != nil {
			return err
		}
	}
	return f.deleteHelmChart(ctx, hr, recordedHelmChart(hr))
}

// deleteHelmChart leaves one that was not made for hr, or that is out of the controller's reach.
func (f *frontEnd) deleteHelmChart(ctx context.Context, hr *helmv2.HelmRelease, name types.NamespacedName) error {
	if name.Name == "" {
		return nil
	}
	var chart metav1.PartialObjectMetadata
	live, err := f.own.Get(ctx, helmChartRef(name), &chart)
	if live != nil && !live.Deleting && hasAll(chart.Labels, originLabels(hr)) {
		return f.own.Delete(ctx, helmChartRef(name), live)
	} else if kube.IsRefusal(err) {
		return nil
	}
	return err
}
