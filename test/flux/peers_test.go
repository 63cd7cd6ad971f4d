package flux

import (
	"fmt"
	"maps"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/ociregistry"
	"github.com/windvane-dev/windvane/test/flux/fluxsim"
	"github.com/windvane-dev/windvane/test/harness"
)

// binariesVariable names a directory with Flux's helm-controller and source-controller.
const binariesVariable = "WINDVANE_FLUX_BINARIES"

func (s scenario) startPeer(name string, args ...string) *harness.Process {
	args = append(args, "--metrics-addr=0", "--health-addr=0", "--watch-all-namespaces=false", "--requeue-dependency=1s")
	command := s.Program(filepath.Join(os.Getenv(binariesVariable), name), args...)
	command.Cmd.Env = append(command.Cmd.Env, "RUNTIME_NAMESPACE="+s.Namespace)
	return command.Start()
}

// startSourceController offers the chart shop from the HelmRepository charts and the OCIRepository shop. It returns the registry's URL.
func (s scenario) startSourceController() string {
	registry := httptest.NewServer(ociregistry.New(s.t.Context()))
	s.t.Cleanup(registry.Close)
	repository := strings.Replace(registry.URL, "http", "oci", 1)
	s.Helm4("pull", s.ChartURL("shop", "1.0.0")).Run()
	s.Helm4("push", "shop-1.0.0.tgz", repository, "--plain-http").Run()
	s.Apply(fmt.Sprintf(`---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts}, spec: {interval: 1h, url: %q}}
---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: shop}, spec: {interval: 1h, url: "%s/shop", insecure: true,
  ref: {tag: 1.0.0}, layerSelector: {mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip, operation: copy}}}`, s.Charts.URL, repository))
	listener, err := new(net.ListenConfig).Listen(s.t.Context(), "tcp", "127.0.0.1:0")
	s.Must(err)
	s.Must(listener.Close())
	address := listener.Addr().String()
	s.startPeer("source-controller", "--storage-path="+s.t.TempDir(), "--storage-addr="+address, "--storage-adv-addr="+address)
	return repository
}

// fleet is HelmReleases by name, with their specs but for the values.
func fleet(namespace string) map[string]string {
	const template = "chart: {spec: {chart: shop, version: 1.x, sourceRef: {kind: HelmRepository, name: charts}}}\n"
	return map[string]string{
		"plain": template,
		"oci":   "chartRef: {kind: OCIRepository, name: shop}\ntest: {enable: true}\ndriftDetection: {mode: enabled}",
		"rich": template + "releaseName: rich\ntargetNamespace: " + namespace + `-target
install: {createNamespace: true}
dependsOn: [{name: plain}]
valuesFrom: [{kind: Secret, name: db, valuesKey: port, targetPath: db.port}]
commonMetadata: {labels: {team: a}}
postRenderers: [{kustomize: {images: [{name: job, newTag: "2"}]}}]`,
	}
}

// trace is what a swap must not change: revisions, and starts of Pods and hooks.
func (s scenario) trace() map[string]int {
	trace := s.Pods.StartsByName()
	maps.Copy(trace, s.Sandbox.Node.In(s.Namespace+"-target").StartsByName())
	for name := range fleet("") {
		history := s.History(name)
		trace["revision of "+name] = history[len(history)-1].Version
	}
	return trace
}

func (s scenario) deployFleet(values string) {
	s.t.Helper()
	for name, spec := range fleet(s.Namespace) {
		s.Apply(fluxsim.HelmReleaseYAML(name, spec, "values: "+values))
	}
	for name := range fleet("") {
		s.awaitObserved(name)
		s.awaitReady(name)
	}
	s.await("oci", "TestSuccess", metav1.ConditionTrue)
}

// swap runs change, which replaces the controller, and has the new one look at every release.
func (s scenario) swap(token string, change func()) {
	s.t.Helper()
	before, object := s.trace(), s.deployment("oci").ResourceVersion
	change()
	for _, round := range []string{"a", "b"} {
		for _, name := range []string{"plain", "oci", "rich"} {
			s.reconcile(name, token+round)
		}
	}
	if diff := cmp.Diff(before, s.trace()); diff != "" {
		s.t.Fatalf("the swap %s changed (-before +after):\n%s", token, diff)
	}
	s.Must(harness.Equal(s.deployment("oci").ResourceVersion, object))
}

func TestSwappingWithTheRealControllers(t *testing.T) {
	t.Parallel()
	if os.Getenv(binariesVariable) == "" || os.Getenv(crdsVariable) == "" {
		t.Skipf("needs %s and %s", binariesVariable, crdsVariable)
	}
	s := newBareScenario(t)
	s.Apply("{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {port: '5432'}}")
	s.startSourceController()
	running := s.startPeer("helm-controller")
	toWindvane := func() { running.Terminate(); running = s.start().Process }
	toFlux := func() { running.Terminate(); running = s.startPeer("helm-controller") }

	s.deployFleet("{tag: v1}")
	s.swap("in", toWindvane)
	s.swap("straight back", toFlux)
	s.swap("in again", toWindvane)

	s.deployFleet("{tag: v2, count: 20270102123456, ratio: 1.10, text: <a & b>}")
	s.suspend("plain")
	s.patch("plain", `{"spec": {"suspend": null}}`)
	s.reconcile("plain", "forced", "force")
	s.WantHistory("plain", "superseded", "superseded", "deployed")
	s.swap("back", toFlux)

	s.deployFleet("{tag: v3, legacy: false}")
	s.Must(harness.Equal(len(s.deployment("plain").Spec.Template.Spec.Containers[0].Env), 0))
	s.swap("in for good", toWindvane)
	s.deployFleet("{tag: v4}")
	s.wantImage("oci", "shop:v4")
	s.remove("plain")
	s.AwaitGone(s.Namespace+"-plain", fluxsim.Source("HelmChart"))

	toFlux()
	s.remove("oci")
	for _, name := range []string{"plain", "oci"} {
		s.WantHistory(name)
		s.AwaitGone(name, &appsv1.Deployment{})
	}
}
