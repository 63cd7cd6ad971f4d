package movein_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/test/flux/fluxsim"
	"github.com/windvane-dev/windvane/test/harness"
)

var fluxCRDs sync.Once

// newFluxScenario has the chart shop in the HelmRepository charts.
func newFluxScenario(t *testing.T) scenario {
	t.Helper()
	s := newScenario(t)
	fluxCRDs.Do(func() { s.Must(s.Sandbox.InstallCRDs(context.WithoutCancel(t.Context()), fluxsim.CRDs())) })
	s.Publish("shop", "1.0.0", shop())
	s.Apply(fmt.Sprintf("{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts}, spec: {url: %q}}", s.Charts.URL))
	return s
}

// serveAsFlux deploys a HelmRelease of spec.chart, whose HelmChart is in the namespace of sources.
func (s scenario) serveAsFlux(sources scenario, name string, spec ...string) {
	s.t.Helper()
	s.Apply(fluxsim.HelmReleaseYAML(name, spec...))
	fluxsim.Fulfil(s.t.Context(), sources.Scenario, "HelmChart", s.Namespace+"-"+name, fluxsim.Published(sources.Scenario, "shop", "1.0.0"))
	s.AwaitCondition(name, fluxsim.HelmRelease(), "Ready", "True")
}

// retire runs the commands for HelmReleases that import has suggested.
func (s scenario) retire(summary string) {
	s.t.Helper()
	for line := range strings.Lines(summary) {
		if args := strings.Fields(strings.ReplaceAll(line, "'", "")); len(args) > 2 && args[0] == "kubectl" && (args[1] == "patch" || args[1] == "delete") {
			s.Kubectl(args[1:]...).Run()
		}
	}
}

const fromRepository = "chart: {spec: {chart: shop, version: 1.x, sourceRef: {kind: HelmRepository, name: charts}}}"

func TestARecordWithHelmControllersLabelsIsTakenOver(t *testing.T) {
	t.Parallel()
	s := newFluxScenario(t)
	labels := "labels: {helm.toolkit.fluxcd.io/name: shop, helm.toolkit.fluxcd.io/namespace: " + s.Namespace + "}, name:"
	labelled := shop()
	labelled["templates/app.yaml"] = strings.ReplaceAll(labelled["templates/app.yaml"], "\nmetadata: {name:", "\nmetadata: {"+labels)
	// A block with no line end after it loses its last one in helm-controller's post-renderer.
	const unended = "apiVersion: v1\nkind: ConfigMap\nmetadata: {%s text}\ndata:\n  text: %s\n    words"
	s.Publish("shop", "1.0.0", labelled.With(chartrepo.Files{"templates/text.yaml": fmt.Sprintf(unended, labels, "|-")}))
	s.Helm4("install", "shop", s.ChartURL("shop", "1.0.0"), "--wait", "--set", "tag=v2,port=5432,token=from-a-secret").Run()
	s.Publish("shop", "1.0.0", shop().With(chartrepo.Files{"templates/text.yaml": fmt.Sprintf(unended, "name:", "|")}))
	// Flux reads the text at a target path as a number, and a Release as a string.
	s.Apply("{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {port: '5432', values.yaml: 'token: from-a-secret'}}")
	s.Apply(fluxsim.HelmReleaseYAML("shop", fromRepository, "values: {tag: v2}", "upgrade: {disableHooks: true}",
		"valuesFrom: [{kind: Secret, name: db}, {kind: Secret, name: db, valuesKey: port, targetPath: port}]"))

	out := s.windvane(0, "import")
	s.wantIn(out.stdout, "version: 1.x", "repo: "+s.Charts.URL, "no longer follow valuesFrom", "spec.upgrade.disableHooks")
	s.wantNotIn(out.stdout+out.stderr, "5432\n", "from-a-secret")
	s.StartController()
	s.takeOver(s.read(s.Namespace+".secrets.yaml")+out.stdout, "shop")
}

func TestHelmReleasesAreRetiredByTheSuggestedSteps(t *testing.T) {
	t.Parallel()
	s, apps := newFluxScenario(t), newScenario(t)
	options := harness.ControllerOptions{AlsoWatch: []string{apps.Namespace}}
	s.StartControllerWith(options)
	options.Args = []string{"--flux"}
	s.StartControllerWith(options)
	s.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: defaults}, data: {values.yaml: 'tag: v3'}}")
	s.serveAsFlux(s, "plain", fromRepository, "valuesFrom: [{kind: ConfigMap, name: defaults}]", "values: {password: hunter2-pass}",
		"postRenderers: [{kustomize: {images: [{name: job, newTag: '2'}]}}]")
	s.serveAsFlux(s, "far", fromRepository, "targetNamespace: "+apps.Namespace, "releaseName: far", "dependsOn: [{name: plain}]")

	first := s.windvane(1, "import", "far")
	s.wantIn(first.stdout, "suspend: true", "Its records are in namespace "+s.Namespace)
	s.Kubectl("create", "-f", "far.records.yaml").Run()
	out := s.windvane(0, "import", "--show-secrets", "--rbac")
	s.wantIn(out.stdout, "name: defaults", "targetNamespace: "+apps.Namespace, "dependsOn:")
	s.Must(harness.Equal(strings.Count(out.stdout, "kind: Release"), 2))

	version := func() string {
		var deployment appsv1.Deployment
		apps.Get("far", &deployment)
		return fmt.Sprint(deployment.UID, deployment.Generation, apps.Pods.StartsByName())
	}
	before := version()
	s.retire(out.stderr)
	s.takeOver(out.stdout, "plain")
	s.AwaitReady("far")
	apps.WantHistory("far", "deployed")
	s.Must(harness.Equal(s.Exists(harness.RecordName("far", 1), &corev1.Secret{}), false))
	s.Must(harness.Equal(version(), before))
}

func TestAChartThatOnlyFluxCanBuildKeepsItsSource(t *testing.T) {
	t.Parallel()
	sources, s := newFluxScenario(t), newScenario(t)
	sources.Publish("shop", "1.0.0", shop().With(chartrepo.Files{"prod.yaml": "tag: v1"}))
	s.StartControllerWith(harness.ControllerOptions{Args: []string{"--flux"}, AlsoWatch: []string{sources.Namespace}})
	for _, name := range []string{"one", "two"} {
		s.serveAsFlux(sources, name,
			"chart: {spec: {chart: shop, valuesFiles: [prod.yaml], sourceRef: {kind: HelmRepository, name: charts, namespace: "+sources.Namespace+"}}}")
	}

	out := s.windvane(0, "import", "--rbac")
	s.Must(harness.Equal(strings.Count(out.stdout, "\nkind: HelmRepository"), 1))
	s.wantIn(out.stdout, "chartRef:", "- prod.yaml", "name: "+sources.Namespace+"-charts")
	s.retire(out.stderr)
	s.kubectlApply(out.stdout)
	for _, name := range []string{"one", "two"} {
		fluxsim.Fulfil(t.Context(), s.Scenario, "HelmChart", name+"-chart", fluxsim.Published(sources.Scenario, "shop", "1.0.0"))
	}
	s.StartControllerWith(harness.ControllerOptions{Untrusted: true})
	s.takeOver(out.stdout, "one", "two")
}
