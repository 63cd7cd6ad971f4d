package flux

import (
	"fmt"
	"testing"

	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/flux/fluxsim"
	"github.com/windvane-dev/windvane/test/harness"
)

// awaitSetback waits for a failure to show, and wants it to be one that a health check sits out.
func (s scenario) awaitSetback(name string, texts ...string) {
	s.t.Helper()
	s.await(name, "Reconciling", metav1.ConditionTrue, append(texts, "ProgressingWithRetry")...)
	s.await(name, "Ready", metav1.ConditionFalse, texts...)
	s.Must(harness.Equal(apimeta.FindStatusCondition(s.helmRelease(name).Status.Conditions, "Stalled"), nil))
}

func TestWhatMayYetArriveDoesNotFailAHealthCheck(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.Publish("early", "1.0.0", chartrepo.Files{"templates/a.yaml": "{apiVersion: absent.example.com/v1, kind: Widget, metadata: {name: a}}"})
	lost := fluxsim.Published(s.Scenario, "shop", "1.0.0")
	lost.URL, lost.Digest = s.ChartURL("shop", "9.9.9"), fmt.Sprintf("sha256:%064d", 0)
	fluxsim.Offer(t.Context(), s.Scenario, "HelmChart", "early", fluxsim.Published(s.Scenario, "early", "1.0.0"))
	fluxsim.Offer(t.Context(), s.Scenario, "HelmChart", "lost", lost)
	s.start()
	s.want("values", "valuesFrom: [{kind: Secret, name: late}]")
	s.want("cluster", "kubeConfig: {secretRef: {name: absent}}")
	s.Apply(fluxsim.HelmReleaseYAML("kind", "chartRef: {kind: HelmChart, name: early}"))
	s.Apply(fluxsim.HelmReleaseYAML("artifact", "chartRef: {kind: HelmChart, name: lost}"))
	s.awaitSetback("values", "late does not exist")
	s.awaitSetback("cluster", "absent")
	s.awaitSetback("kind", "Widget")
	s.awaitSetback("artifact", "9.9.9")
	s.Apply("{apiVersion: v1, kind: Secret, metadata: {name: late}, stringData: {values.yaml: 'a: 1'}}")
	s.awaitReady("values")
}

func TestWhatDoesNotArriveInTimeStallsAndStaysStalled(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	c := s.start()
	s.want("shop", "timeout: 2s", "valuesFrom: [{kind: Secret, name: late}]")
	s.awaitStalled("shop", "ValuesUnavailable")
	c.Kill()
	s.start()
	s.request("shop", "1")
	s.Must(harness.Equal(apimeta.IsStatusConditionTrue(s.helmRelease("shop").Status.Conditions, "Stalled"), true))
}

func TestAFailureStallsOnlyOnceItsRetriesAreSpent(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.start()
	s.Pods.Finish(node.Named("shop-migrate"), 1)
	s.want("shop", "install: {remediation: {retries: 1}}")
	s.awaitSetback("shop", "Retrying in")
	s.awaitStalled("shop", "It is not retried")
	s.WantStarts("shop-migrate", 2)
}
