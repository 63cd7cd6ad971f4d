// Package fluxsim stands in for the parts of Flux that `windvane run --flux` works beside:
// its CRDs, and source-controller.
package fluxsim

import (
	"context"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/test/harness"
)

const (
	helmGroup   = "helm.toolkit.fluxcd.io"
	sourceGroup = "source.toolkit.fluxcd.io"
)

// CRDs defines Flux's kinds, with any spec and any status.
func CRDs() string {
	var text strings.Builder
	for _, kind := range [][4]string{
		{helmGroup, "v2", "HelmRelease", "helmreleases"}, {sourceGroup, "v1", "HelmChart", "helmcharts"},
		{sourceGroup, "v1", "OCIRepository", "ocirepositories"}, {sourceGroup, "v1", "ExternalArtifact", "externalartifacts"},
		{sourceGroup, "v1", "HelmRepository", "helmrepositories"},
	} {
		fmt.Fprintf(&text, `---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[4]s.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: %[3]s, plural: %[4]s}
  versions:
  - {name: %[2]s, served: true, storage: true, subresources: {status: {}},
     schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`, kind[0], kind[1], kind[2], kind[3])
	}
	return text.String()
}

// HelmRelease returns an empty HelmRelease, for Get and its relatives.
func HelmRelease() *unstructured.Unstructured { return harness.Kind(helmGroup+"/v2", "HelmRelease") }

// Source returns an empty object of one of source-controller's kinds.
func Source(kind string) *unstructured.Unstructured { return harness.Kind(sourceGroup+"/v1", kind) }

// HelmReleaseYAML returns a HelmRelease. Each of spec is YAML for its spec, without indentation.
func HelmReleaseYAML(name string, spec ...string) string {
	return fmt.Sprintf("---\napiVersion: %s/v2\nkind: HelmRelease\nmetadata: {name: %q}\nspec:\n  interval: 1h\n  %s\n",
		helmGroup, name, strings.ReplaceAll(strings.Join(spec, "\n"), "\n", "\n  "))
}

// Artifact is what a source's status says of its file.
type Artifact struct{ URL, Revision, Digest string }

// Published returns the artifact of a chart in the scenario's repository.
func Published(s *harness.Scenario, chart, version string) Artifact {
	return Artifact{s.ChartURL(chart, version), version, "sha256:" + s.Charts.Digest(chart, version)}
}

// Offer makes a source that is ready with an artifact.
func Offer(ctx context.Context, s *harness.Scenario, kind, name string, artifact Artifact) {
	spec := map[string]string{
		"HelmChart":     "{interval: 1h, chart: any, sourceRef: {kind: HelmRepository, name: charts}}",
		"OCIRepository": "{interval: 1h, url: 'oci://127.0.0.1:1/any'}", "ExternalArtifact": "{}",
	}[kind]
	s.Apply(fmt.Sprintf("{apiVersion: %s/v1, kind: %s, metadata: {name: %s}, spec: %s}", sourceGroup, kind, name, spec))
	Fulfil(ctx, s, kind, name, artifact)
}

// Fulfil gives a source an artifact for its present generation.
func Fulfil(ctx context.Context, s *harness.Scenario, kind, name string, artifact Artifact) {
	source := Source(kind)
	s.Await(name, source)
	status := fmt.Appendf(nil, `{"status": {"observedGeneration": %d,
		"artifact": {"path": "chart.tgz", "url": %q, "revision": %q, "digest": %q, "lastUpdateTime": %q}}}`,
		source.GetGeneration(), artifact.URL, artifact.Revision, artifact.Digest, time.Now().Format(time.RFC3339))
	s.Must(s.Client.Status().Patch(ctx, source, client.RawPatch(types.MergePatchType, status)))
}
