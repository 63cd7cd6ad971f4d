package flux

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/windvane-dev/windvane/test/flux/fluxsim"
	"github.com/windvane-dev/windvane/test/harness"
)

func (s scenario) shown(key string) string {
	s.t.Helper()
	var config corev1.ConfigMap
	s.Get("shop", &config)
	return config.Data[key]
}

func TestAnOCIChartHasItsDigestInItsVersion(t *testing.T) {
	t.Parallel()
	s := newBareScenario(t)
	artifact, digest := fluxsim.Published(s.Scenario, "shop", "1.0.0"), "sha256:"+strings.Repeat("ab", 32)
	artifact.Revision = "1.0.0@" + digest
	s.offer("OCIRepository", artifact)
	c := s.start()
	s.Apply(fluxsim.HelmReleaseYAML("shop", "chartRef: {kind: OCIRepository, name: shop}"))
	s.awaitReady("shop", "InstallSucceeded", "shop@1.0.0+abababababab")
	s.Must(harness.Equal(s.shown("version"), "1.0.0+abababababab"))
	s.wantHandOver(digest)

	artifact.Revision = "2.0.0@" + digest
	s.offer("OCIRepository", artifact)
	s.awaitStalled("shop", "the tag 2.0.0 is not the chart's version")

	c.Kill()
	artifact.Revision = "1.0.0@" + digest
	s.offer("OCIRepository", artifact)
	s.start("--feature-gates=DisableChartDigestTracking=true")
	s.awaitReady("shop", "UpgradeSucceeded")
	s.Must(harness.Equal(s.shown("version"), "1.0.0"))
}

func TestAnArtifactWithAnotherDigestIsNotInstalled(t *testing.T) {
	t.Parallel()
	s := newBareScenario(t)
	artifact := fluxsim.Published(s.Scenario, "shop", "1.0.0")
	artifact.Digest = "sha256:" + strings.Repeat("0", 64)
	s.offer("ExternalArtifact", artifact)
	s.start("--feature-gates=ExternalArtifact=true")
	s.Apply(fluxsim.HelmReleaseYAML("shop", "chartRef: {kind: ExternalArtifact, name: shop}"))
	s.await("shop", "Ready", metav1.ConditionFalse, "ArtifactFailed", "digest")
	s.WantHistory("shop")
	s.offer("ExternalArtifact", fluxsim.Published(s.Scenario, "shop", "1.0.0"))
	s.awaitReady("shop")
}

func TestAChartTemplateIsKeptAsAHelmChart(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.Publish("shop", "2.0.0", shop())
	s.start()
	name, chart := s.Namespace+"-shop", fluxsim.Source("HelmChart")
	for _, version := range []string{"1.0.0", "2.0.0"} {
		s.Apply(fluxsim.HelmReleaseYAML("shop", "values: {tag: v"+version+"}",
			"chart: {metadata: {labels: {v"+version+": ''}}, spec: {chart: shop, version: "+version+", sourceRef: {kind: HelmRepository, name: charts}}}"))
		s.await("shop", "Ready", metav1.ConditionFalse, "SourceNotReady", name)
		s.Get(name, chart)
		asked, _, err := unstructured.NestedString(chart.Object, "spec", "version")
		s.Must(err)
		s.Must(harness.Equal(asked, version))
		s.Must(harness.Equal(len(chart.GetLabels()), 3))
		fluxsim.Fulfil(t.Context(), s.Scenario, "HelmChart", name, fluxsim.Published(s.Scenario, "shop", version))
		s.awaitReady("shop", "shop@"+version)
	}
	s.WantHistory("shop", "superseded", "deployed") // the new values never met the old chart
	s.Must(harness.Equal(s.helmRelease("shop").Status.HelmChart, s.Namespace+"/"+name))

	s.want("shop")
	s.AwaitGone(name, chart)
	s.Apply(fluxsim.HelmReleaseYAML("shop", "chart: {spec: {chart: shop, sourceRef: {kind: HelmRepository, name: charts}}}"))
	s.Await(name, chart)
	s.remove("shop")
	s.AwaitGone(name, chart)
	s.Get("shop", chart) // a chartRef's source is not the object's to delete
}

func TestTenantsAreHeldToTheirNamespaceAndAccount(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.start("--no-cross-namespace-refs", "--default-service-account=default")
	s.Apply(fluxsim.HelmReleaseYAML("far", "serviceAccountName: deployer", "chartRef: {kind: HelmChart, name: shop, namespace: default}"))
	s.Apply(`---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: deployer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: deployer}]`)
	s.want("shop")
	s.awaitStalled("far", "references to other namespaces are blocked")
	s.awaitStalled("shop", "AccessDenied", s.Namespace+":default")
	s.WantHistory("shop")
	s.want("shop", "serviceAccountName: deployer")
	s.awaitReady("shop")
}

func TestARangeGoesBackOnlyWhenTheSpecIsEdited(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.Publish("shop", "1.9.0", shop())
	controller := s.start()
	resolve := func(versions, found string) {
		s.Apply(fluxsim.HelmReleaseYAML("shop", "chart: {spec: {chart: shop, version: '"+versions+"', sourceRef: {kind: HelmRepository, name: charts}}}"))
		s.Eventually("the HelmChart to ask for "+versions, func() error {
			chart := fluxsim.Source("HelmChart")
			err := s.TryGet(s.Namespace+"-shop", chart)
			asked, _, _ := unstructured.NestedString(chart.Object, "spec", "version")
			return errors.Join(err, harness.Equal(asked, versions))
		})
		fluxsim.Fulfil(t.Context(), s.Scenario, "HelmChart", s.Namespace+"-shop", fluxsim.Published(s.Scenario, "shop", found))
	}
	resolve("1.x", "1.9.0")
	s.awaitReady("shop", "shop@1.9.0")
	resolve("1.x", "1.0.0")
	s.Eventually("the older version to be passed over", func() error {
		return harness.Equal(strings.Contains(controller.Log(), "on offer is now 1.0.0"), true)
	})
	s.awaitReady("shop", "shop@1.9.0")
	s.WantHistory("shop", "deployed")
	resolve("1.0.x", "1.0.0")
	s.awaitReady("shop", "shop@1.0.0")
}
