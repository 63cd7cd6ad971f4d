package flux

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	eventv1 "github.com/fluxcd/pkg/apis/event/v1beta1"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/flux/fluxsim"
	"github.com/windvane-dev/windvane/test/harness"
)

func TestAnUpgradeHasItsRetriesAndIsThenRolledBack(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.start()
	const remediation = "upgrade: {remediation: {retries: 1}}"
	s.want("shop", remediation)
	s.awaitReady("shop")
	s.Pods.Finish(node.Named("shop-migrate"), 1)
	s.want("shop", remediation, "values: {tag: v2}")
	s.await("shop", "Remediated", metav1.ConditionTrue, "RollbackSucceeded")
	s.await("shop", "Ready", metav1.ConditionFalse, "RollbackSucceeded", "--reset")
	s.await("shop", "Released", metav1.ConditionFalse, "UpgradeFailed")
	s.WantStarts("shop-migrate", 3)
	s.WantHistory("shop", "superseded", "failed", "deployed")
	s.Must(harness.Equal(s.helmRelease("shop").Status.UpgradeFailures, 2))
	s.wantHandOver("")

	s.Pods.Release(node.Named("shop-migrate"))
	s.reconcile("shop", "1", "reset")
	s.wantImage("shop", "shop:v2")
}

func TestAFailedInstallIsNotUninstalledAndCarriesOnLate(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.start()
	s.Pods.RemoveImage("shop:v1")
	s.want("shop", "install: {timeout: 1s, disableHooks: true, remediation: {remediateLastFailure: true}}")
	s.await("shop", "Ready", metav1.ConditionFalse, "InstallFailed")
	s.await("shop", "FieldsNotHonoured", metav1.ConditionTrue, "spec.install.remediation.remediateLastFailure")
	s.wantHandOver("")
	uid := s.UID("shop", &appsv1.Deployment{})
	s.Pods.PublishImage("shop:v1")
	s.awaitReady("shop", "InstallSucceeded")
	s.WantHistory("shop", "deployed")
	s.WantStarts("shop-migrate", 0)
	s.Must(harness.Equal(s.UID("shop", &appsv1.Deployment{}), uid))
	s.wantHandOver("")
}

func TestSuspendingAndResumingRetriesAFailure(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.start()
	s.Pods.Finish(node.Named("shop-migrate"), 1)
	s.want("shop")
	s.awaitStalled("shop", "HookFailed", "not run again unasked")
	s.patch("shop", `{"metadata": {"annotations": {"windvane.dev/rerun-failed-hooks": "true"}}}`)
	s.awaitStalled("shop", "HookFailed", "It is not retried")
	s.Pods.Release(node.Named("shop-migrate"))
	s.suspend("shop")
	s.patch("shop", `{"spec": {"suspend": false}}`)
	s.awaitReady("shop")
	s.WantHistory("shop", "deployed")
}

func TestRetryOnFailureKeepsItsInterval(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.start()
	s.Pods.Finish(node.Named("shop-migrate"), 1)
	s.want("shop", "install: {strategy: {name: RetryOnFailure, retryInterval: 2s}}")
	s.awaitSetback("shop", "Retrying in 2s")
	s.Pods.Release(node.Named("shop-migrate"))
	s.awaitReady("shop")
}

func TestTestsAreFilteredAndReported(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.start()
	s.Pods.Finish(node.Named("shop-probe"), 1)
	s.want("shop", "test: {enable: true, filters: [{name: shop-probe, exclude: true}]}")
	s.awaitReady("shop", "TestSucceeded")
	s.WantStarts("shop-check", 1)
	s.WantStarts("shop-probe", 0)
	s.Must(harness.Equal(s.helmRelease("shop").Status.History[0].HasBeenTested(), true))

	s.want("shop", "test: {enable: true, ignoreFailures: true}", "values: {tag: v2}")
	s.awaitReady("shop", "UpgradeSucceeded")
	s.await("shop", "TestSuccess", metav1.ConditionFalse)
	s.want("shop", "test: {enable: true}", "values: {tag: v3}")
	s.await("shop", "Ready", metav1.ConditionFalse, "TestFailed")
}

func TestEventsReachNotificationController(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	var posts atomic.Int32
	var last atomic.Pointer[eventv1.Event]
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var event eventv1.Event
		if err := json.NewDecoder(r.Body).Decode(&event); err != nil || posts.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		last.Store(&event)
	}))
	t.Cleanup(receiver.Close)
	last.Store(&eventv1.Event{})
	awaitEvent := func(reason string) *eventv1.Event {
		s.Eventually("an event", func() error { return harness.Equal(last.Load().Reason, reason) })
		return last.Load()
	}
	s.start("--events-addr=" + receiver.URL)
	s.want("shop")
	event := awaitEvent("InstallSucceeded")
	object := event.InvolvedObject
	s.Must(harness.Equal([4]string{event.Severity, event.ReportingController, object.Kind + "/" + object.Name, event.Metadata["helm.toolkit.fluxcd.io/revision"]},
		[4]string{"info", "helm-controller", "HelmRelease/shop", "1.0.0"}))
	s.want("shop", "values: {refuse: true}")
	s.Must(harness.Equal(awaitEvent("UpgradeFailed").Severity, "error"))
}

func TestEventsNameTheActionAndVersionThatTheyAreAbout(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	var events sync.Map
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var event eventv1.Event
		if json.NewDecoder(r.Body).Decode(&event) == nil {
			events.Store(event.Reason, event.Metadata["helm.toolkit.fluxcd.io/revision"]+" "+event.Metadata["helm.toolkit.fluxcd.io/app-version"])
		}
	}))
	t.Cleanup(receiver.Close)
	awaitEvent := func(reason, versions string) {
		s.Eventually("the event "+reason, func() error {
			got, _ := events.Load(reason)
			return harness.Equal[any](got, versions)
		})
	}
	const job = `{apiVersion: batch/v1, kind: Job, metadata: {name: undo, annotations: {helm.sh/hook: pre-rollback}},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}}}`
	s.Publish("shop", "1.1.0", shop().With(chartrepo.Files{"templates/undo.yaml": job}))
	s.Publish("shop", "2.0.0", shop().With(chartrepo.Files{
		"Chart.yaml": "appVersion: '8'", "templates/bad.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: bad}, data: {'not a key': a}}",
	}))
	s.offer("HelmChart", fluxsim.Published(s.Scenario, "shop", "1.1.0"))
	s.start("--events-addr=" + receiver.URL)
	s.want("shop", "upgrade: {disableHooks: true, remediation: {remediateLastFailure: true}}")
	awaitEvent("InstallSucceeded", "1.1.0 7")
	s.offer("HelmChart", fluxsim.Published(s.Scenario, "shop", "2.0.0"))
	awaitEvent("UpgradeFailed", "2.0.0 8")
	awaitEvent("RollbackSucceeded", "1.1.0 7")
}

func TestAnUninstallThatWasGivenUpDoesNotBeginAgain(t *testing.T) {
	t.Parallel()
	s := newBareScenario(t)
	s.Publish("shop", "1.0.0", shop().With(chartrepo.Files{"templates/farewell.yaml": `apiVersion: v1
kind: Pod
metadata: {name: farewell, annotations: {helm.sh/hook: pre-delete, sandbox.windvane.dev/exit-code: "1"}}
spec: {restartPolicy: Never, containers: [{name: hook, image: farewell}]}`}))
	s.offer("HelmChart", fluxsim.Published(s.Scenario, "shop", "1.0.0"))
	c := s.start()
	s.want("shop", "install: {disableHooks: true}")
	s.awaitReady("shop")
	s.patch("shop", `{"metadata": {"annotations": {"windvane.dev/uninstall-failure-ignore": "true"}}}`)
	refused := c.Proxy.On(proxy.Nth(1, proxy.Is("patch", "helmreleases", "shop")), proxy.Fail(http.StatusInternalServerError))
	s.remove("shop")
	s.Must(harness.Equal(refused.Hits(), 1))
	writes := c.Proxy.Requests(proxy.Writes)
	for _, write := range writes[slices.IndexFunc(writes, func(r proxy.Request) bool { return r.Status == http.StatusInternalServerError }):] {
		if write.Resource != "helmreleases" {
			t.Errorf("after giving up: %s", write)
		}
	}
	s.WantHistory("shop", "failed")
}
