package flux

import (
	"fmt"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/health"
	"github.com/windvane-dev/windvane/internal/render"
)

// maxEntries bounds the lists that HelmRelease's CRD does not.
const maxEntries = 128

// describeWithinLimits is describe, but compiles no rule of a HelmRelease that is past a limit.
func (o Options) describeWithinLimits(hr *helmv2.HelmRelease, desired *intent.Desired) error {
	tooLarge := checkLimits(&hr.Spec)
	if tooLarge == nil {
		return o.describe(hr, desired)
	}
	ruleless := *hr
	ruleless.Spec.DriftDetection, ruleless.Spec.HealthCheckExprs = nil, nil
	_ = o.describe(&ruleless, desired) // one fault is reported
	return tooLarge
}

func checkLimits(spec *helmv2.HelmReleaseSpec) error {
	for _, list := range []struct {
		name   string
		length int
	}{{"valuesFrom", len(spec.ValuesFrom)}, {"dependsOn", len(spec.DependsOn)}, {"healthCheckExprs", len(spec.HealthCheckExprs)}} {
		if list.length > maxEntries {
			return fmt.Errorf("spec.%s has more than the limit of %d entries", list.name, maxEntries)
		}
	}
	var expressions []string
	for _, rule := range spec.HealthCheckExprs {
		expressions = append(expressions, rule.Current, rule.InProgress, rule.Failed)
	}
	for _, dependency := range spec.DependsOn {
		expressions = append(expressions, dependency.ReadyExpr)
	}
	if err := health.CheckExpressions(expressions); err != nil {
		return fmt.Errorf("spec.healthCheckExprs and spec.dependsOn: %w", err)
	}
	detection := spec.DriftDetection
	if detection == nil || !detection.MustDetectChanges() {
		return nil
	}
	rules := make([]apply.IgnoreRule, len(detection.Ignore))
	for i, given := range detection.Ignore {
		rules[i] = apply.IgnoreRule{Paths: given.Paths, Target: (*render.Selector)(given.Target)}
	}
	if err := apply.CheckIgnoreRules(rules); err != nil {
		return fmt.Errorf("spec.driftDetection.ignore: %w", err)
	}
	return nil
}
