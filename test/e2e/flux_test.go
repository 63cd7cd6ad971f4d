//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/test/flux/fluxsim"
	"github.com/windvane-dev/windvane/test/harness"
)

const (
	// helmControllerVariable is the path of a static build of Flux's helm-controller, to run in place of the stand-in.
	helmControllerVariable = "WINDVANE_E2E_HELM_CONTROLLER"
	fluxLease              = "helm-controller-leader-election"
)

// fluxDeployment has the arguments, probes and confinement that Flux gives helm-controller, but serves one namespace.
const fluxDeployment = `apiVersion: apps/v1
kind: Deployment
metadata: {name: helm-controller}
spec:
  selector: {matchLabels: {app: helm-controller}}
  template:
    metadata: {labels: {app: helm-controller}}
    spec:
      serviceAccountName: deployer
      securityContext: {fsGroup: 1337}
      containers:
      - name: manager
        image: %s
        args: [--watch-all-namespaces=false, --log-level=info, --log-encoding=json, --enable-leader-election]
        env: [{name: RUNTIME_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]
        ports: [{name: healthz, containerPort: 9440}]
        readinessProbe: {httpGet: {path: /readyz, port: healthz}}
        livenessProbe: {httpGet: {path: /healthz, port: healthz}, timeoutSeconds: 10}
        resources: {requests: {cpu: 100m, memory: 64Mi}, limits: {cpu: "1", memory: 1Gi}}
        securityContext: {runAsNonRoot: true, readOnlyRootFilesystem: true, allowPrivilegeEscalation: false,
          capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}
        volumeMounts: [{name: temp, mountPath: /tmp}]
      volumes: [{name: temp, emptyDir: {}}]
`

// startFlux leaves the release shop deployed, by helm-controller or, with the stand-in, by the Helm CLI.
func (s *scenario) startFlux(values string) {
	s.t.Helper()
	program, entrypoint := os.Getenv(helmControllerVariable), []string{"helm-controller"}
	if program == "" {
		program, entrypoint = programs+"/fixture", append(entrypoint, "hold-lease")
		chart, err := filepath.Abs(root + "/examples/shop/chart")
		s.Must(err)
		s.Helm4("install", "shop", chart, "--values", s.WriteFile("values.yaml", values), "--wait").Run()
	}
	files, err := programFiles(program, "bin/helm-controller")
	s.Must(err)
	s.Must(pushOnBusybox(s.t.Context(), "helm-controller:1", files, entrypoint...))
	s.Apply(fmt.Sprintf(fluxDeployment, images+"/helm-controller:1"))
	s.applyHelmRelease(values)
	if os.Getenv(helmControllerVariable) != "" {
		s.reconcile("installed")
	}
}

func (s *scenario) applyHelmRelease(values string) {
	s.t.Helper()
	s.Apply(fluxsim.HelmReleaseYAML("shop", "chartRef: {kind: HelmChart, name: shop}", "values: "+values))
}

// reconcile does what `flux reconcile` does.
func (s *scenario) reconcile(token string) {
	s.t.Helper()
	s.Patch("shop", fluxsim.HelmRelease(), fmt.Sprintf(`{"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": %q}}}`, token))
	s.Kubectl("wait", "helmrelease/shop", "--for=jsonpath={.status.lastHandledReconcileAt}="+token, "--timeout="+patience.String()).Run()
	s.AwaitCondition("shop", fluxsim.HelmRelease(), "Ready", metav1.ConditionTrue)
}

// swapPatch returns the one in docs/flux.md, as JSON.
func (s *scenario) swapPatch() string {
	s.t.Helper()
	var kustomization struct{ Patches []struct{ Patch string } }
	s.Must(yaml.Unmarshal([]byte(s.docBlock("flux.md", "yaml")), &kustomization))
	patch, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(kustomization.Patches[0].Patch, "YOUR-WINDVANE-IMAGE", images+"/windvane:v0.1.0")))
	s.Must(err)
	return string(patch)
}

func TestWindvaneIsSwappedIntoFluxsDeploymentAndOut(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.installCRDs(fluxsim.CRDs(), "helmreleases.helm.toolkit.fluxcd.io")
	s.addDeployer(true)
	s.Publish("shop", "1.0.0", s.ReadChart(root+"/examples/shop/chart"))
	s.serveCharts()
	fluxsim.Offer(t.Context(), s.Scenario, "HelmChart", "shop", fluxsim.Published(s.Scenario, "shop", "1.0.0"))
	s.Kubectl("patch", "helmchart/shop", "--subresource=status", "--type=merge", `--patch={"status": {"conditions": [
  {"type": "Ready", "status": "True", "reason": "Succeeded", "observedGeneration": 1, "lastTransitionTime": "2000-01-01T00:00:00Z"}]}}`).Run()
	values := func(replicas int) string {
		return fmt.Sprintf(`{image: %s/busybox, tag: "1", replicas: %d, migration: {seconds: 0}}`, images, replicas)
	}
	shopPods := func() string { return s.podUIDs("app.kubernetes.io/instance", "shop") }
	s.startFlux(values(1))
	flux, before := s.awaitLeader(fluxLease, leader{}), shopPods()

	s.Kubectl("patch", "deployment/helm-controller", "--type=json", "--patch", s.swapPatch()).Run()
	windvane := s.awaitLeader(fluxLease, flux)
	s.Must(harness.Equal(windvane.pod.Spec.Containers[0].Image, images+"/windvane:v0.1.0"))
	s.reconcile("swapped")
	s.WantHistory("shop", "deployed")
	s.Must(harness.Equal(shopPods(), before))
	s.Must(harness.Equal(s.Exists("shop-migrate", &batchv1.Job{}), false))

	s.applyHelmRelease(values(2))
	s.reconcile("upgraded")
	s.WantHistory("shop", "superseded", "deployed")
	before, migration := shopPods(), s.podUIDs(batchv1.JobNameLabel, "shop-migrate")

	s.Kubectl("rollout", "undo", "deployment/helm-controller").Run()
	s.Must(harness.Equal(s.awaitLeader(fluxLease, windvane).pod.Spec.Containers[0].Image, flux.pod.Spec.Containers[0].Image))
	if os.Getenv(helmControllerVariable) != "" {
		s.reconcile("back")
	}
	s.WantHistory("shop", "superseded", "deployed")
	s.Must(harness.Equal(shopPods(), before))
	s.Must(harness.Equal(s.podUIDs(batchv1.JobNameLabel, "shop-migrate"), migration))
}
