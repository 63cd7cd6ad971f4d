// Package fluxsource takes a release's chart from an object of Flux's source-controller.
package fluxsource

import (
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
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
)

// ReasonNotReady says that a source has no artifact to use.
const ReasonNotReady = "SourceNotReady"

const noArtifact = "it has no artifact for its latest generation"

// Key names an object of source-controller's.
type Key struct {
	Kind string
	types.NamespacedName
}

// NewKey returns the Key of an object.
func NewKey(kind, namespace, name string) Key {
	return Key{kind, types.NamespacedName{Namespace: namespace, Name: name}}
}

func (k Key) String() string { return k.Kind + " " + k.NamespacedName.String() }

// Ref names the object to the API server.
func (k Key) Ref() kube.Ref {
	return kube.NewRef(sourcev1.GroupVersion.WithKind(k.Kind), k.Namespace, k.Name)
}

// Outdated is the obstacle for a source that has just been changed.
func (k Key) Outdated() *intent.Obstacle { return k.notReady(noArtifact) }

func (k Key) notReady(problem string) *intent.Obstacle {
	return &intent.Obstacle{Reason: ReasonNotReady, Message: fmt.Sprintf("%s is not ready: %s.", k, problem)}
}

// Source is an OCIRepository, HelmChart or ExternalArtifact whose artifact is a release's chart.
type Source struct {
	Key
	// PlainVersion leaves the digest of an OCI artifact out of the chart's version.
	PlainVersion bool
}

// Reader fills in the source's object, or returns a NotFound error.
type Reader func(into client.Object) error

// Use sets the release's chart, or says why there is none. It returns the digest of an OCI artifact.
func (s Source) Use(pass *controller.Pass, read Reader) (ociDigest string) {
	artifact, obstacle := s.readArtifact(read)
	if obstacle != nil {
		pass.Obstruct(obstacle)
		return ""
	}
	return s.useArtifact(pass, artifact)
}

func (s Source) useArtifact(pass *controller.Pass, artifact *meta.Artifact) (ociDigest string) {
	pass.Desired.Source = fmt.Sprint(s.Kind, " ", artifact.Revision, " ", artifact.Digest)
	pass.UseArtifact(artifact.URL, artifact.Digest)
	return s.trackDigest(pass, artifact.Revision)
}

// trackDigest adds an OCI artifact's digest to the chart's version, so that the history tells two pushes of one tag apart.
func (s Source) trackDigest(pass *controller.Pass, revision string) (ociDigest string) {
	desired := &pass.Desired
	hasDigest := s.Kind == sourcev1.OCIRepositoryKind || (s.Kind == sourcev1.ExternalArtifactKind && strings.Contains(revision, ":"))
	if desired.Chart == nil || !hasDigest {
		return ""
	}
	version, ociDigest, err := versionWithDigest(desired.Chart.Helm.Metadata.Version, revision)
	if err != nil {
		desired.Chart, desired.Source = nil, ""
		pass.Obstruct(&intent.Obstacle{Reason: helmv2.ArtifactFailedReason, Message: fmt.Sprintf("%s: %v.", s.Key, err), Stalled: true})
	} else if !s.PlainVersion {
		desired.Chart = desired.Chart.WithVersion(version)
	}
	return ociDigest
}

func (s Source) readArtifact(read Reader) (artifact *meta.Artifact, _ *intent.Obstacle) {
	var err error
	var problem string
	switch s.Kind {
	case sourcev1.OCIRepositoryKind:
		var object sourcev1.OCIRepository
		err = read(&object)
		artifact, problem = object.Status.Artifact, sourceProblem(object.Generation == object.Status.ObservedGeneration, object.Status.Conditions, object.Status.Artifact)
	case sourcev1.ExternalArtifactKind:
		var object sourcev1.ExternalArtifact
		err = read(&object)
		artifact, problem = object.Status.Artifact, sourceProblem(true, nil, object.Status.Artifact)
	default:
		var object sourcev1.HelmChart
		err = read(&object)
		artifact, problem = object.Status.Artifact, sourceProblem(object.Generation == object.Status.ObservedGeneration, object.Status.Conditions, object.Status.Artifact)
	}
	switch {
	case apierrors.IsNotFound(err):
		return nil, s.notReady("it does not exist")
	case err != nil:
		return nil, &intent.Obstacle{Reason: helmv2.ArtifactFailedReason, Message: fmt.Sprintf("%s cannot be read: %v.", s.Key, err), Stalled: true}
	case problem != "":
		return nil, s.notReady(problem)
	}
	return artifact, nil
}

// sourceProblem says why a source's artifact cannot be used. A source that only fails to fetch a newer one still serves.
func sourceProblem(observed bool, conditions []metav1.Condition, artifact *meta.Artifact) string {
	if observed && artifact != nil && !apimeta.IsStatusConditionTrue(conditions, meta.StalledCondition) {
		return ""
	}
	if ready := apimeta.FindStatusCondition(conditions, meta.ReadyCondition); ready != nil && ready.Status == metav1.ConditionFalse && ready.Message != "" {
		return ready.Message
	}
	return noArtifact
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
