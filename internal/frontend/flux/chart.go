package flux

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"
	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/source"
)

const reasonSourceNotReady = "SourceNotReady"

// chartSource returns the object whose artifact is the release's chart.
func chartSource(hr *helmv2.HelmRelease) sourceKey {
	if ref := hr.Spec.ChartRef; ref != nil {
		return sourceKey{ref.Kind, types.NamespacedName{Namespace: cmp.Or(ref.Namespace, hr.Namespace), Name: ref.Name}}
	}
	return sourceKey{sourcev1.HelmChartKind, types.NamespacedName{Namespace: hr.Spec.Chart.GetNamespace(hr.Namespace), Name: hr.GetHelmChartName()}}
}

// rangeOf identifies the versions that spec.chart admits, if it leaves the choice to a Helm repository.
func rangeOf(hr *helmv2.HelmRelease) string {
	if !hr.HasChartTemplate() {
		return ""
	}
	chart := &hr.Spec.Chart.Spec
	if chart.SourceRef.Kind != sourcev1.HelmRepositoryKind || !source.IsRange(chart.Version) {
		return ""
	}
	return fmt.Sprintf("%q", []string{chart.SourceRef.Namespace, chart.SourceRef.Name, chart.Chart, chart.Version})
}

// useChart sets the release's chart, or says why there is none.
func (f *frontEnd) useChart(ctx context.Context, pass *controller.Pass) {
	key, desired := chartSource(asHelmRelease(pass.Object)), &pass.Desired
	obstacle := f.checkAccess(pass.Object.GetNamespace(), key)
	if obstacle == nil {
		obstacle = f.keepHelmChart(ctx, pass, key)
	}
	var artifact *meta.Artifact
	if obstacle == nil {
		artifact, obstacle = f.readArtifact(ctx, pass, key)
	}
	if obstacle != nil {
		pass.Obstruct(obstacle)
		return
	}
	desired.Source = fmt.Sprint(key.kind, " ", artifact.Revision, " ", artifact.Digest)
	pass.UseArtifact(artifact.URL, artifact.Digest)
	hasDigest := key.kind == sourcev1.OCIRepositoryKind || (key.kind == sourcev1.ExternalArtifactKind && strings.Contains(artifact.Revision, ":"))
	if desired.Chart == nil || !hasDigest {
		return
	}
	version, ociDigest, err := versionWithDigest(desired.Chart.Helm.Metadata.Version, artifact.Revision)
	controller.Remember[memory](pass).ociDigest = ociDigest
	if err != nil {
		desired.Chart, desired.Source = nil, ""
		pass.Obstruct(&intent.Obstacle{Reason: helmv2.ArtifactFailedReason, Message: fmt.Sprintf("%s: %v.", key, err), Stalled: true})
	} else if !f.Gates.DisableChartDigestTracking {
		desired.Chart = desired.Chart.WithVersion(version)
	}
}

func (o Options) checkAccess(namespace string, key sourceKey) *intent.Obstacle {
	denied := func(why string) *intent.Obstacle {
		return &intent.Obstacle{Reason: intent.ReasonAccessDenied, Message: fmt.Sprintf("%s cannot be used: %s.", key, why), Stalled: true}
	}
	switch {
	case o.NoCrossNamespaceRefs && key.Namespace != namespace:
		return denied("references to other namespaces are blocked")
	case key.kind == sourcev1.ExternalArtifactKind && !o.Gates.ExternalArtifact:
		return denied("the feature gate ExternalArtifact is off")
	}
	return nil
}

func (f *frontEnd) readArtifact(ctx context.Context, pass *controller.Pass, key sourceKey) (artifact *meta.Artifact, _ *intent.Obstacle) {
	var err error
	var problem string
	switch key.kind {
	case sourcev1.OCIRepositoryKind:
		var object sourcev1.OCIRepository
		err = f.sources.read(ctx, pass, key, &object)
		artifact, problem = object.Status.Artifact, sourceProblem(object.Generation == object.Status.ObservedGeneration, object.Status.Conditions, object.Status.Artifact)
	case sourcev1.ExternalArtifactKind:
		var object sourcev1.ExternalArtifact
		err = f.sources.read(ctx, pass, key, &object)
		artifact, problem = object.Status.Artifact, sourceProblem(true, nil, object.Status.Artifact)
	default:
		var object sourcev1.HelmChart
		err = f.sources.read(ctx, pass, key, &object)
		artifact, problem = object.Status.Artifact, sourceProblem(object.Generation == object.Status.ObservedGeneration, object.Status.Conditions, object.Status.Artifact)
	}
	switch {
	case apierrors.IsNotFound(err):
		return nil, sourceNotReady(key, "it does not exist")
	case err != nil:
		return nil, &intent.Obstacle{Reason: helmv2.ArtifactFailedReason, Message: fmt.Sprintf("%s cannot be read: %v.", key, err), Stalled: true}
	case problem != "":
		return nil, sourceNotReady(key, problem)
	}
	return artifact, nil
}

func sourceNotReady(key sourceKey, problem string) *intent.Obstacle {
	return &intent.Obstacle{Reason: reasonSourceNotReady, Message: fmt.Sprintf("%s is not ready: %s.", key, problem)}
}

// sourceProblem says why a source's artifact cannot be used. A source that only fails to fetch a newer one still serves.
func sourceProblem(observed bool, conditions []metav1.Condition, artifact *meta.Artifact) string {
	if observed && artifact != nil && !apimeta.IsStatusConditionTrue(conditions, meta.StalledCondition) {
		return ""
	}
	if ready := apimeta.FindStatusCondition(conditions, meta.ReadyCondition); ready != nil && ready.Status == metav1.ConditionFalse && ready.Message != "" {
		return ready.Message
	}
	return "it has no artifact for its latest generation"
}

// versionWithDigest returns the chart version that Flux gives an OCI artifact of a revision
// such as "1.2.3@sha256:...", and the digest as Flux's status holds it.
func versionWithDigest(chartVersion, revision string) (version, digest string, err error) {
	const shown = 12
	parsed, err := semver.NewVersion(chartVersion)
	if err != nil {
		return "", "", fmt.Errorf("the chart's version %q: %w", chartVersion, err)
	}
	tag, digest, tagged := strings.Cut(revision, "@")
	if tagVersion, err := semver.NewVersion(strings.ReplaceAll(tag, "_", "+")); !tagged || err != nil {
		digest = revision
	} else if !tagVersion.Equal(parsed) {
		return "", "", fmt.Errorf("the tag %s is not the chart's version, %s", tag, chartVersion)
	}
	_, sum, _ := strings.Cut(digest, ":")
	if len(sum) < shown {
		return "", "", fmt.Errorf("the revision %q holds no digest", revision)
	}
	suffixed, err := parsed.SetMetadata(sum[:shown])
	return suffixed.String(), digest, err
}
