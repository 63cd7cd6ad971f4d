package flux

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/test/flux/fluxsim"
	"github.com/windvane-dev/windvane/test/harness"
)

func TestRecordsStayInTheObjectsNamespace(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.start()
	name, target := "a-name-that-is-too-long-for-helm", s.Namespace+"-target"
	s.want(name, "targetNamespace: "+target, "install: {createNamespace: true, disableHooks: true}", "uninstall: {keepHistory: true}")
	s.awaitReady(name)
	long := target + "-" + name
	release := fmt.Sprintf("%.40s-%.6x", long, sha256.Sum256([]byte(long)))
	s.WantHistory(release, "deployed")
	key := client.ObjectKey{Namespace: target, Name: release}
	s.Must(s.Client.Get(t.Context(), key, &appsv1.Deployment{}))
	s.Must(harness.Equal(s.helmRelease(name).Status.Inventory.Entries[2].ID, target+"_"+release+"_apps_Deployment"))
	s.remove(name)
	s.WantHistory(release, "uninstalled")
	if s.Client.Get(t.Context(), key, &appsv1.Deployment{}) == nil {
		t.Error("the Deployment outlived the uninstall")
	}
}

func TestARenameUninstallsOnlyWhenConfirmed(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.start()
	s.want("shop")
	s.awaitReady("shop")
	s.want("shop", "releaseName: store", "uninstall: {keepHistory: true}")
	_, command, _ := strings.Cut(s.awaitStalled("shop", "ReleaseRenamed").Message, ": kubectl ")
	s.WantHistory("shop", "deployed")
	s.WantHistory("store")
	s.Kubectl(strings.Fields(command)...).Run()
	s.awaitReady("shop", "store.v1")
	s.WantHistory("shop", "uninstalled")
	s.AwaitGone("shop", &appsv1.Deployment{})
	s.Must(harness.Equal(s.helmRelease("shop").Annotations["windvane.dev/uninstall-previous"], ""))

	s.want("shop", "releaseName: market")
	s.awaitStalled("shop", "ReleaseRenamed")
	s.WantHistory("store", "deployed")
	s.remove("shop")
	s.WantHistory("store")
}

func TestAnotherChartIsAnUpgradeInPlace(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.start()
	s.want("shop")
	s.awaitReady("shop")
	uid := s.UID("shop", &appsv1.Deployment{})
	s.Publish("store", "1.0.0", shop())
	s.offer("HelmChart", fluxsim.Published(s.Scenario, "store", "1.0.0"))
	s.awaitReady("shop", "store@1.0.0")
	s.Must(harness.Equal(s.UID("shop", &appsv1.Deployment{}), uid))
}

func TestAnObjectThatNeverHadTheReleaseUninstallsNothing(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.Helm4("install", "theirs", s.ChartURL("shop", "1.0.0"), "--no-hooks").Run()
	s.start()
	s.want("shop")
	s.awaitReady("shop")
	s.want("second", "releaseName: shop")
	s.want("third", "releaseName: shop", "storageNamespace: default")
	s.Apply(fluxsim.HelmReleaseYAML("theirs", "chartRef: {kind: HelmChart, name: missing}"))
	s.awaitStalled("second", "ClaimedByAnother")
	s.await("theirs", "Ready", metav1.ConditionFalse, "does not exist")
	s.awaitStalled("third", "ClaimedByAnother")
	s.remove("second")
	s.remove("third")
	s.Get("shop", &appsv1.Deployment{})
	s.remove("theirs")
	s.WantHistory("shop", "deployed")
	s.WantHistory("theirs", "deployed")
}

func TestValuesAreMergedAsFluxMergesThemAndStaySecret(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	c := s.start()
	s.Apply(`---
{apiVersion: v1, kind: ConfigMap, metadata: {name: base}, data: {values.yaml: "{a: file, b: file}", port: "5432"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {quoted: "'marker-one'", raw: "marker-two,c={d}"}}`)
	const sources = `valuesFrom:
- {kind: ConfigMap, name: base}
- {kind: ConfigMap, name: absent, optional: true}
- {kind: ConfigMap, name: base, valuesKey: port, targetPath: db.port}
- {kind: Secret, name: db, valuesKey: quoted, targetPath: db.user}
- {kind: Secret, name: db, valuesKey: raw, targetPath: db.password, literal: true}`
	s.want("shop", sources, "values: {b: inline}")
	s.awaitReady("shop")
	s.Must(harness.Equal(s.shown("values"), `{"a":"file","b":"inline","db":{"password":"marker-two,c={d}","port":5432,"user":"marker-one"}}`))
	s.wantHandOver("")
	s.Patch("base", &corev1.ConfigMap{}, `{"data": {"port": "1"}}`)
	s.awaitReady("shop", "shop.v2")

	s.want("shop", sources, "values: {refuse: true}")
	if shown := s.awaitStalled("shop", "RenderFailed", "password").Message + c.Log(); strings.Contains(shown, "marker") {
		t.Errorf("a secret shows in: %s", shown)
	}
}

func TestPreservedValuesOutliveTheSpec(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.start()
	const preserve = "upgrade: {preserveValues: true, disableHooks: true}"
	s.want("shop", preserve, "values: {a: 1}")
	s.awaitReady("shop")
	s.want("shop", preserve, "values: {b: 2}")
	s.awaitReady("shop")
	s.reconcile("shop", "1")
	s.Must(harness.Equal(s.shown("values"), `{"a":1,"b":2}`))
	s.WantHistory("shop", "superseded", "deployed")
}

func TestDependenciesAreWaitedFor(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.start()
	s.want("web", "dependsOn: [{name: db}]")
	s.want("picky", "values: {tag: v2}", `dependsOn: [{name: db, readyExpr: "dep.spec.values.tag == self.spec.values.tag"}]`)
	s.await("web", "Ready", metav1.ConditionFalse, "DependencyNotReady")
	s.want("db", "values: {tag: v1}")
	s.awaitReady("web")
	s.await("picky", "Ready", metav1.ConditionFalse, "DependencyNotReady", "is not Ready")
	s.want("db", "values: {tag: v2}")
	s.awaitReady("picky")
}

func TestDriftIsLeftReportedOrCorrected(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.start()
	s.want("shop")
	s.awaitReady("shop")
	s.Patch("shop", &corev1.ConfigMap{}, `{"data": {"values": "edited", "version": "edited"}}`)
	s.want("shop", "driftDetection: {mode: warn}")
	s.await("shop", "Drifted", metav1.ConditionTrue, "ConfigMap")
	s.Must(harness.Equal(s.shown("values"), "edited"))

	const correct = "driftDetection: {mode: enabled, ignore: [{paths: [/data/values], target: {kind: ConfigMap}}]}"
	s.want("shop", correct)
	s.await("shop", "Drifted", metav1.ConditionFalse)
	s.Must(harness.Equal(s.shown("version")+" "+s.shown("values"), "1.0.0 edited"))
	s.want("shop", correct, "values: {a: 1}")
	s.awaitReady("shop")
	s.Must(harness.Equal(s.shown("values"), `{"a":1}`)) // in Flux an ignore rule does not hold an upgrade back
}

func TestAClusterThatCannotBeReachedIsNotTakenForThisOne(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.start()
	s.want("shop", "kubeConfig: {configMapRef: {name: cloud}}")
	s.awaitStalled("shop", "configMapRef is not supported")
	s.WantHistory("shop")
	s.remove("shop")
}
