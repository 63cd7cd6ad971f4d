package flux

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	appsv1 "k8s.io/api/apps/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/test/flux/fluxsim"
	"github.com/windvane-dev/windvane/test/harness"
)

// crdsVariable lists files of Flux's own CRDs, as patterns, to use in place of the stand-ins.
const crdsVariable = "WINDVANE_FLUX_CRDS"

var (
	suite       harness.Suite
	installCRDs sync.Once
)

func TestMain(m *testing.M) { os.Exit(suite.Run(m)) }

// shop has a hook, a test, a random password and a ConfigMap that shows its values.
func shop() chartrepo.Files {
	const job = `---
apiVersion: batch/v1
kind: Job
metadata: {name: "{{ .Release.Name }}-%s", annotations: {helm.sh/hook: "%s"}}
spec:
  backoffLimit: 0
  template:
    spec: {restartPolicy: Never, containers: [{name: job, image: job}]}
`
	return chartrepo.Files{
		"Chart.yaml":           "appVersion: '7'\nannotations: {note: a <b> & c}",
		"values.yaml":          "tag: v1\nlegacy: true",
		"templates/NOTES.txt":  "The shop is open.",
		"templates/hooks.yaml": fmt.Sprintf(job, "migrate", "pre-install,pre-upgrade") + fmt.Sprintf(job, "check", "test") + fmt.Sprintf(job, "probe", "test"),
		"templates/app.yaml": `{{ if .Values.refuse }}{{ fail (toJson .Values) }}{{ end }}
apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
data: {password: {{ randAlphaNum 16 | b64enc }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data: {values: {{ omit .Values "tag" "legacy" | toJson | quote }}, version: {{ .Chart.Version | quote }}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata: {labels: {app: {{ .Release.Name }}}}
    spec:
      containers:
      - name: web
        image: shop:{{ .Values.tag }}
        {{- if .Values.legacy }}
        env: [{name: LEGACY, value: "on"}]
        {{- end }}
`,
	}
}

// scenario has the chart shop published, and offered by the HelmChart shop.
type scenario struct {
	*harness.Scenario
	t *testing.T
}

const fromHelmChart = "chartRef: {kind: HelmChart, name: shop}"

func newScenario(t *testing.T) scenario {
	t.Helper()
	s := newBareScenario(t)
	s.offer("HelmChart", fluxsim.Published(s.Scenario, "shop", "1.0.0"))
	return s
}

func newBareScenario(t *testing.T) scenario {
	t.Helper()
	s := scenario{suite.Scenario(t), t}
	installCRDs.Do(func() { s.Must(s.Sandbox.InstallCRDs(context.WithoutCancel(t.Context()), s.crds())) })
	s.Publish("shop", "1.0.0", shop())
	return s
}

func (s scenario) crds() string {
	var documents []string
	for _, pattern := range filepath.SplitList(os.Getenv(crdsVariable)) {
		files, err := filepath.Glob(pattern)
		s.Must(err)
		for _, file := range files {
			text, err := os.ReadFile(file)
			s.Must(err)
			documents = append(documents, string(text))
		}
	}
	if len(documents) == 0 {
		return fluxsim.CRDs()
	}
	return strings.Join(documents, "\n---\n")
}

func (s scenario) offer(kind string, artifact fluxsim.Artifact) {
	fluxsim.Offer(s.t.Context(), s.Scenario, kind, "shop", artifact)
}

func (s scenario) start(args ...string) *harness.Controller {
	return s.StartController(append(args, "--flux")...)
}

// want applies a HelmRelease of the HelmChart shop.
func (s scenario) want(name string, spec ...string) {
	s.t.Helper()
	s.Apply(fluxsim.HelmReleaseYAML(name, append(spec, fromHelmChart)...))
}

func (s scenario) helmRelease(name string) *helmv2.HelmRelease {
	s.t.Helper()
	object, typed := fluxsim.HelmRelease(), &helmv2.HelmRelease{}
	s.Get(name, object)
	s.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed))
	return typed
}

func (s scenario) await(name, condition string, status metav1.ConditionStatus, texts ...string) metav1.Condition {
	s.t.Helper()
	return s.AwaitCondition(name, fluxsim.HelmRelease(), condition, status, texts...)
}

func (s scenario) awaitReady(name string, texts ...string) {
	s.t.Helper()
	s.await(name, "Ready", metav1.ConditionTrue, texts...)
}

func (s scenario) awaitStalled(name string, texts ...string) metav1.Condition {
	s.t.Helper()
	return s.await(name, "Stalled", metav1.ConditionTrue, texts...)
}

func (s scenario) patch(name, patch string) {
	s.t.Helper()
	s.Patch(name, fluxsim.HelmRelease(), patch)
}

// request does what `flux reconcile` does, with options such as force and reset, up to the request being handled.
func (s scenario) request(name, token string, options ...string) {
	s.t.Helper()
	var annotations []string
	for _, option := range append(options, "requested") {
		annotations = append(annotations, fmt.Sprintf(`"reconcile.fluxcd.io/%sAt": %q`, option, token))
	}
	s.patch(name, `{"metadata": {"annotations": {`+strings.Join(annotations, ",")+`}}}`)
	s.Eventually("the request to be handled", func() error { return harness.Equal(s.helmRelease(name).Status.LastHandledReconcileAt, token) })
}

// reconcile also waits for the work on a request to end.
func (s scenario) reconcile(name, token string, options ...string) {
	s.t.Helper()
	s.request(name, token, options...)
	s.Eventually(name+" to settle", func() error {
		conditions := s.helmRelease(name).Status.Conditions
		if apimeta.IsStatusConditionTrue(conditions, "Reconciling") || !apimeta.IsStatusConditionTrue(conditions, "Ready") {
			return fmt.Errorf("its conditions are %v", conditions)
		}
		return nil
	})
}

func (s scenario) suspend(name string) {
	s.t.Helper()
	s.patch(name, `{"spec": {"suspend": true}}`)
	s.awaitObserved(name)
}

func (s scenario) awaitObserved(name string) {
	s.t.Helper()
	s.Eventually("the change to be observed", func() error {
		hr := s.helmRelease(name)
		return harness.Equal(hr.Status.ObservedGeneration, hr.Generation)
	})
}

func (s scenario) remove(name string) {
	s.t.Helper()
	s.Delete(name, fluxsim.HelmRelease())
	s.AwaitGone(name, fluxsim.HelmRelease())
}

func (s scenario) deployment(name string) *appsv1.Deployment {
	s.t.Helper()
	var deployment appsv1.Deployment
	s.Get(name, &deployment)
	return &deployment
}

func (s scenario) wantImage(name, image string) {
	s.t.Helper()
	s.Must(harness.Equal(s.deployment(name).Spec.Template.Spec.Containers[0].Image, image))
}
