package flux

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http/cgi" //nolint:gosec // it serves a test's own repository
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/windvane-dev/windvane/test/flux/fluxsim"
	"github.com/windvane-dev/windvane/test/harness"
)

func withSourceController(t *testing.T) (_ scenario, registry string) {
	t.Helper()
	if os.Getenv(binariesVariable) == "" {
		t.Skip(binariesVariable + " names no directory with Flux's source-controller")
	}
	s := newBareScenario(t)
	s.StartController()
	return s, s.startSourceController()
}

func releaseFrom(kind, name string) string {
	return fmt.Sprintf("{apiVersion: windvane.dev/v1alpha1, kind: Release, metadata: {name: shop}, spec: {chartRef: {kind: %s, name: %s}}}", kind, name)
}

func TestAReleaseFollowsAGitRepository(t *testing.T) {
	t.Parallel()
	s, _ := withSourceController(t)
	root := t.TempDir()
	git, err := exec.LookPath("git")
	s.Must(err)
	commit := func(colour string) {
		s.Must(os.MkdirAll(filepath.Join(root, "shop/chart/templates"), 0o700))
		for name, text := range map[string]string{
			"Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}", "templates/map.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}, data: {colour: " + colour + "}}",
		} {
			s.Must(os.WriteFile(filepath.Join(root, "shop/chart", name), []byte(text), 0o600))
		}
		for _, args := range []string{"init -b main", "add .", "-c user.name=test -c user.email=test@example.com commit -m " + colour} {
			s.Program(git, append([]string{"-C", filepath.Join(root, "shop")}, strings.Fields(args)...)...).Run()
		}
	}
	commit("red")
	server := httptest.NewServer(&cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"}})
	defer server.Close()
	s.Apply(releaseFrom("HelmChart", "git") + fmt.Sprintf(`
---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: git}, spec: {interval: 1s, url: "%s/shop", ref: {branch: main}}}
---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmChart, metadata: {name: git},
  spec: {interval: 1h, chart: ./chart, reconcileStrategy: Revision, sourceRef: {kind: GitRepository, name: git}}}`, server.URL))
	s.AwaitReady("shop")

	commit("green")
	s.AwaitHistory("shop", "superseded", "deployed")
	var shown corev1.ConfigMap
	if s.Get("shop", &shown); shown.Data["colour"] != "green" {
		t.Errorf("the ConfigMap holds %v", shown.Data)
	}
	s.Windvane("diff", s.WriteFile("release.yaml", releaseFrom("HelmChart", "git"))).Run()
}

func TestAReleaseTakesAnOCIChartOnlyOnceItIsSigned(t *testing.T) {
	t.Parallel()
	s, registry := withSourceController(t)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	s.Must(err)
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	s.Must(err)
	s.Apply(releaseFrom("OCIRepository", "signed") + fmt.Sprintf(`
---
{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {cosign.pub: %q}}
---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: signed},
  spec: {interval: 1h, url: "%s/shop", insecure: true, ref: {tag: 1.0.0}, verify: {provider: cosign, secretRef: {name: keys}}}}`,
		pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}), registry))
	s.AwaitCondition("shop", harness.Release(), "Ready", metav1.ConditionFalse, "SourceNotReady", "failed to verify the signature")
	s.WantHistory("shop")

	s.sign(strings.TrimPrefix(registry, "oci://")+"/shop", key)
	s.Patch("signed", fluxsim.Source("OCIRepository"), `{"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": "now"}}}`)
	s.AwaitReady("shop")
	// A preview goes to the registry itself, and must come to the same chart.
	s.Windvane("diff", s.WriteFile("release.yaml", releaseFrom("OCIRepository", "signed"))).Run()
}

// sign pushes a signature for the tag 1.0.0, in Cosign's format.
func (s scenario) sign(address string, key *ecdsa.PrivateKey) {
	ctx := s.t.Context()
	repository, err := remote.NewRepository(address)
	s.Must(err)
	repository.PlainHTTP = true
	chart, err := repository.Resolve(ctx, "1.0.0")
	s.Must(err)
	payload := fmt.Appendf(nil, `{"critical":{"identity":{"docker-reference":%q},"image":{"docker-manifest-digest":%q},"type":"cosign container image signature"}}`, address, chart.Digest)
	sum := sha256.Sum256(payload)
	signature, err := ecdsa.SignASN1(rand.Reader, key, sum[:])
	s.Must(err)
	layer, err := oras.PushBytes(ctx, repository, "application/vnd.dev.cosign.simplesigning.v1+json", payload)
	s.Must(err)
	layer.Annotations = map[string]string{"dev.cosignproject.cosign/signature": base64.StdEncoding.EncodeToString(signature)}
	manifest, err := oras.PackManifest(ctx, repository, oras.PackManifestVersion1_0, ocispec.MediaTypeImageConfig, oras.PackManifestOptions{Layers: []ocispec.Descriptor{layer}})
	s.Must(err)
	s.Must(repository.Tag(ctx, manifest, "sha256-"+chart.Digest.Encoded()+".sig"))
}
