package flux

import (
	"errors"
	"fmt"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/health"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/render"
)

// describe fills desired in with all that a HelmRelease says by itself: everything
// but its chart and values. An error names what is wrong with the spec.
func (o Options) describe(hr *helmv2.HelmRelease, desired *intent.Desired) error {
	_, inherited := recordedPlace(hr)
	at := presentPlace(hr)
	desired.Release, desired.StorageNamespace = at.release, at.storage
	desired.Operation = o.upgradeOperation(hr)
	desired.Overrides = map[record.Action]intent.Operation{
		record.Install: o.installOperation(hr), record.Rollback: rollbackOperation(hr), record.Uninstall: uninstallOperation(hr),
	}
	desired.Policy = intent.Policy{
		Suspend: hr.Spec.Suspend, Adopt: intent.Adoption{Release: true, Inherited: inherited, Objects: takesOwnership(hr)},
		StalePendingAfter: intent.DefaultStalePendingAfter, MaxHistory: hr.GetMaxHistory(), CreateNamespace: hr.GetInstall().CreateNamespace,
		Marks: apply.Marks{Labels: originLabels(hr)},
		// In Flux a rollback is only ever asked for, any edit resets the failure counts, and Ready says that the last action succeeded.
		RollBackMigrated: true, RetryOnEdit: true, IgnoreHealth: true, RecordClientSideApply: true,
	}
	if deletion := desired.Deletion; deletion != nil {
		describeDeletion(hr, deletion)
	}
	desired.Render, desired.FollowsHelm4, desired.Range = o.renderOptions(hr), true, rangeOf(hr)
	desired.Retry = hr.Annotations[helmv2.ResetRequestAnnotation]
	if force := hr.Annotations[meta.ForceRequestAnnotation]; force == hr.Annotations[meta.ReconcileRequestAnnotation] {
		desired.Force = force
	}
	describeTests(hr, desired)
	if hr.HasChartRef() == hr.HasChartTemplate() {
		return errors.New("exactly one of spec.chart and spec.chartRef must be set")
	}
	return errors.Join(describeDrift(hr, desired), describeHealth(hr, desired))
}

func originLabels(hr *helmv2.HelmRelease) map[string]string {
	return map[string]string{nameLabel: hr.Name, namespaceLabel: hr.Namespace}
}

// nextIsInstall reports whether the status shows no revision that has been deployed.
func nextIsInstall(hr *helmv2.HelmRelease) bool {
	return !slices.ContainsFunc(hr.Status.History, wasDeployed)
}

func takesOwnership(hr *helmv2.HelmRelease) bool {
	if nextIsInstall(hr) {
		return !hr.GetInstall().DisableTakeOwnership
	}
	return !hr.GetUpgrade().DisableTakeOwnership
}

func describeDeletion(hr *helmv2.HelmRelease, deletion *intent.Deletion) {
	uninstall := hr.GetUninstall()
	deletion.KeepHistory = uninstall.KeepHistory
	deletion.Dependents = map[string]metav1.DeletionPropagation{
		"foreground": metav1.DeletePropagationForeground, "orphan": metav1.DeletePropagationOrphan,
	}[uninstall.GetDeletionPropagation()]
}

func describeTests(hr *helmv2.HelmRelease, desired *intent.Desired) {
	test, remediation := hr.GetTest(), hr.GetUpgrade().GetRemediation()
	if !test.Enable {
		return
	}
	if nextIsInstall(hr) {
		remediation = hr.GetInstall().GetRemediation()
	}
	desired.Tests = intent.RequireTests
	if remediation.MustIgnoreTestFailures(test.IgnoreFailures) {
		desired.Tests = intent.ReportTests
	}
	desired.TestTimeout = test.GetTimeout(hr.GetTimeout()).Duration
	filters := test.GetFilters()
	picksSome := slices.ContainsFunc(filters, func(filter helmv2.Filter) bool { return !filter.Exclude })
	desired.SkipTest = func(name string) bool {
		return slices.Contains(filters, helmv2.Filter{Name: name, Exclude: true}) || (picksSome && !slices.Contains(filters, helmv2.Filter{Name: name}))
	}
}

func describeDrift(hr *helmv2.HelmRelease, desired *intent.Desired) error {
	detection := hr.GetDriftDetection()
	switch detection.GetMode() {
	case helmv2.DriftDetectionEnabled:
		desired.Drift = intent.CorrectDrift
	case helmv2.DriftDetectionWarn:
		desired.Drift = intent.ReportDrift
	default:
		desired.Drift = intent.IgnoreDrift
		return nil
	}
	exempt := helmv2.DriftDetectionMetadataKey + "=" + helmv2.DriftDetectionDisabledValue
	for _, target := range []*render.Selector{{LabelSelector: exempt}, {AnnotationSelector: exempt}} {
		desired.Ignore = append(desired.Ignore, apply.IgnoreRule{Paths: []string{""}, Target: target, DriftOnly: true})
	}
	for i, given := range detection.Ignore {
		rule := apply.IgnoreRule{Paths: given.Paths, Target: (*render.Selector)(given.Target), DriftOnly: true}
		if err := rule.Validate(); err != nil {
			return fmt.Errorf("spec.driftDetection.ignore[%d]: %w", i, err)
		}
		desired.Ignore = append(desired.Ignore, rule)
	}
	return nil
}

func describeHealth(hr *helmv2.HelmRelease, desired *intent.Desired) error {
	for i, given := range hr.Spec.HealthCheckExprs {
		kind := schema.FromAPIVersionAndKind(given.APIVersion, given.Kind).GroupKind()
		rule := health.Rule{Kind: kind, Current: given.Current, InProgress: given.InProgress, Failed: given.Failed}
		if err := rule.Validate(); err != nil {
			return fmt.Errorf("spec.healthCheckExprs[%d]: %w", i, err)
		}
		desired.HealthRules = append(desired.HealthRules, rule)
	}
	return nil
}

// renderOptions are part of a release's inputs, so they cannot differ between an install and an upgrade.
func (o Options) renderOptions(hr *helmv2.HelmRelease) render.Options {
	options := render.Options{SkipSchema: hr.GetInstall().DisableSchemaValidation || hr.GetUpgrade().DisableSchemaValidation}
	for _, renderer := range hr.Spec.PostRenderers {
		if renderer.Kustomize == nil {
			continue
		}
		var pass render.Kustomize
		for _, patch := range renderer.Kustomize.Patches {
			pass.Patches = append(pass.Patches, render.Patch{Patch: patch.Patch, Target: (*render.Selector)(patch.Target)})
		}
		for _, image := range renderer.Kustomize.Images {
			pass.Images = append(pass.Images, render.Image(image))
		}
		options.Kustomize = append(options.Kustomize, pass)
	}
	if common := hr.Spec.CommonMetadata; common != nil {
		options.CommonLabels, options.CommonAnnotations = common.Labels, common.Annotations
	}
	if len(options.Kustomize) > 0 || hr.Spec.CommonMetadata != nil {
		options.PostRenderStrategy = string(hr.Spec.PostRenderStrategy)
		if options.PostRenderStrategy == "" && o.Gates.UseHelm3Defaults {
			options.PostRenderStrategy = render.StrategyNoHooks
		}
	}
	return options
}
