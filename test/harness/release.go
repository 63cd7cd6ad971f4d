package harness

import (
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/api/v1alpha1"
)

// Release returns an empty Release, for Get, Patch, Delete and their relatives.
func Release() *v1alpha1.Release { return &v1alpha1.Release{} }

// ReleaseYAML returns a Release of the scenario's chart with the same name. Each of spec is more YAML
// for its spec, without indentation, such as "values: {tag: v2}".
func (s *Scenario) ReleaseYAML(name, version string, spec ...string) string {
	return s.ReleaseOfYAML(name, name, version, spec...)
}

// ReleaseOfYAML is ReleaseYAML for a Release that is not named after its chart.
func (s *Scenario) ReleaseOfYAML(name, chart, version string, spec ...string) string {
	return fmt.Sprintf(`---
apiVersion: windvane.dev/v1alpha1
kind: Release
metadata: {name: %q}
spec:
  chart: {repo: %q, name: %q, version: %q}
  %s
`, name, s.Charts.URL, chart, version, strings.ReplaceAll(strings.Join(spec, "\n"), "\n", "\n  "))
}

// AwaitReady waits until a Release is Ready at its present generation.
func (s *Scenario) AwaitReady(name string) {
	s.t.Helper()
	s.AwaitCondition(name, Release(), "Ready", metav1.ConditionTrue)
}

// AwaitStalled waits until a Release is Stalled at its present generation, with every text in the reason or message.
func (s *Scenario) AwaitStalled(name string, texts ...string) metav1.Condition {
	s.t.Helper()
	return s.AwaitCondition(name, Release(), "Stalled", metav1.ConditionTrue, texts...)
}
