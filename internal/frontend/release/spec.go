package release

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/health"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/render"
)

// Describe fills desired in with all that a Release says by itself: everything
// but its chart and values. An error names what is wrong with the spec.
func Describe(release *v1alpha1.Release, desired *intent.Desired) error {
	spec := &release.Spec
	desired.Release = kube.Release{Namespace: cmp.Or(spec.TargetNamespace, release.Namespace), Name: record.ReleaseName(cmp.Or(spec.ReleaseName, release.Name))}
	timeout := durationOr(spec.Timeout, intent.DefaultTimeout)
	desired.Operation = intent.Operation{
		Timeout: timeout, HookTimeout: timeout, Wait: ptr.Deref(spec.Wait, true), Recreate: spec.Recreate,
		OnFailure: map[string]intent.FailureMode{"Rollback": intent.RollBack, "Halt": intent.Halt}[spec.OnFailure],
		CRDs:      map[string]intent.CRDPolicy{"Create": intent.CreateCRDs, "Skip": intent.SkipCRDs}[spec.CRDs],
	}
	desired.Overrides = map[record.Action]intent.Operation{
		record.Uninstall: {Timeout: timeout, HookTimeout: timeout, Wait: true, SkipHooks: spec.Deletion.SkipHooks},
	}
	desired.Policy = intent.Policy{
		Suspend: spec.Suspend, Adopt: intent.Adoption{Release: spec.Adopt, Objects: spec.Adopt},
		StalePendingAfter: durationOr(spec.StalePendingAfter, intent.DefaultStalePendingAfter),
		MaxHistory:        int(ptr.Deref(spec.MaxHistory, intent.DefaultMaxHistory)),
		CreateNamespace:   spec.CreateNamespace, PruneData: spec.PruneData, RollBackMigrated: spec.RollbackAfterMigration,
		Tests:    map[string]intent.TestMode{"Require": intent.RequireTests, "Report": intent.ReportTests}[spec.Tests],
		Drift:    map[string]intent.DriftMode{"Report": intent.ReportDrift, "Ignore": intent.IgnoreDrift}[spec.Drift.Mode],
		KeepData: spec.Deletion.Policy == "KeepData", RerunFailedHooks: spec.RerunFailedHooks, SkipPreflight: !ptr.Deref(spec.Preflight, true),
	}
	if deletion := desired.Deletion; deletion != nil {
		deletion.Orphan, deletion.GiveUpAfter = spec.Deletion.Policy == "Orphan", durationOr(spec.Deletion.GiveUpAfter, 0)
	}
	desired.Render = renderOptions(spec)
	desired.ReadyFor = durationOr(spec.ReadyFor, 0)
	return cmp.Or(describeGate(spec, &desired.Gate), describeRules(spec, desired))
}

func describeGate(spec *v1alpha1.ReleaseSpec, gate *intent.Gate) (err error) {
	if gate.Approval, err = intent.ParseApproval(cmp.Or(spec.Approval, "Never")); err != nil {
		return fmt.Errorf("spec.approval: %w", err)
	}
	windows := make([]controller.WindowSpec, len(spec.Windows))
	for i, window := range spec.Windows {
		windows[i] = controller.WindowSpec(window)
	}
	if gate.Windows, err = controller.ParseWindows(windows); err != nil {
		return fmt.Errorf("spec.windows%w", err)
	}
	return nil
}

func describeRules(spec *v1alpha1.ReleaseSpec, desired *intent.Desired) error {
	var ignore []apply.IgnoreRule
	for _, given := range spec.Drift.Ignore {
		ignore = append(ignore, apply.IgnoreRule{Paths: given.Paths, Target: (*render.Selector)(given.Target)})
	}
	if err := apply.CheckIgnoreRules(ignore); err != nil {
		return fmt.Errorf("spec.drift.ignore: %w", err)
	}
	for i, rule := range ignore {
		if err := rule.Validate(); err != nil {
			return fmt.Errorf("spec.drift.ignore[%d]: %w", i, err)
		}
		desired.Ignore = append(desired.Ignore, rule)
	}
	var expressions []string
	for _, given := range spec.HealthRules {
		expressions = append(expressions, given.Current, given.InProgress, given.Failed)
	}
	if err := health.CheckExpressions(expressions); err != nil {
		return fmt.Errorf("spec.healthRules: %w", err)
	}
	for i, given := range spec.HealthRules {
		kind := schema.FromAPIVersionAndKind(given.APIVersion, given.Kind).GroupKind()
		rule := health.Rule{Kind: kind, Current: given.Current, InProgress: given.InProgress, Failed: given.Failed}
		if err := rule.Validate(); err != nil {
			return fmt.Errorf("spec.healthRules[%d]: %w", i, err)
		}
		desired.HealthRules = append(desired.HealthRules, rule)
	}
	return nil
}

func renderOptions(spec *v1alpha1.ReleaseSpec) render.Options {
	var pass render.Kustomize
	for _, patch := range spec.Patches {
		pass.Patches = append(pass.Patches, render.Patch{Patch: patch.Patch, Target: (*render.Selector)(patch.Target)})
	}
	for _, image := range spec.Images {
		pass.Images = append(pass.Images, render.Image(image))
	}
	if len(pass.Patches)+len(pass.Images) == 0 {
		return render.Options{}
	}
	return render.Options{Kustomize: []render.Kustomize{pass}}
}

// InlineValues returns spec.values, with numbers as `helm -f` reads them. They may be shared: do not change them.
func InlineValues(spec *v1alpha1.ReleaseSpec) (values map[string]any, err error) {
	if spec.Values == nil {
		return nil, nil
	}
	var text string
	if raw := spec.Values.Raw; bytes.HasPrefix(raw, []byte(`"`)) && json.Unmarshal(raw, &text) == nil {
		values, err = controller.ParseValuesYAML([]byte(text))
	} else {
		values, err = controller.ParseValuesJSON(raw)
	}
	if errors.Is(err, controller.ErrValuesNotAnObject) {
		return nil, errors.New("spec.values must be an object, or a string of YAML")
	} else if err != nil {
		return nil, fmt.Errorf("spec.values: %w", err)
	}
	return values, nil
}

func durationOr(given *metav1.Duration, fallback time.Duration) time.Duration {
	if given == nil {
		return fallback
	}
	return given.Duration
}
