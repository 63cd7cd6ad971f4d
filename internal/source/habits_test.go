package source

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/windvane-dev/windvane/internal/sandbox/ociregistry"
)

func TestOneBuildNeverStandsInForAnother(t *testing.T) {
	t.Parallel()
	eachSource(t, func(t *testing.T, s *testSource) {
		s.add("1.0.0+a", "v1.0.0+b", "1.0.0+c")
		f := quickFetcher()
		wantVersion(t, f, s.at("1.0.0+c"), "1.0.0+c")
		wantVersion(t, f, s.at("=1.0.0+b"), "v1.0.0+b")
		for _, version := range []string{"1.0.0+gone", "v1.0.0+gone", "=1.0.0+gone"} {
			if _, err := f.Fetch(t.Context(), s.at(version)); !errors.Is(err, ErrNotFound) {
				t.Errorf("%s: got %v", version, err)
			}
		}
	})
}

func TestARangeCoversVersionsWithAPrefix(t *testing.T) {
	t.Parallel()
	eachSource(t, func(t *testing.T, s *testSource) {
		s.add("1.0.0", "v1.2.3", "v2.0.0", "v2.1.0-rc.1")
		wantVersion(t, quickFetcher(), s.at("1.x"), "v1.2.3")
		wantVersion(t, quickFetcher(), s.at(""), "v2.0.0")
	})
}

// openRegistry returns a registry that is open to all, and a way to tag one layer in its repository "app".
func openRegistry(t *testing.T) (http.Handler, func(tag, mediaType string, data []byte)) {
	handler := ociregistry.New(t.Context())
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	repository := must(remote.NewRepository(server.Listener.Addr().String() + "/app"))
	repository.PlainHTTP = true
	return handler, func(tag, mediaType string, data []byte) {
		layers := []ocispec.Descriptor{must(oras.PushBytes(t.Context(), repository, mediaType, data))}
		pushed := must(oras.PackManifest(t.Context(), repository, oras.PackManifestVersion1_1, "application/example", oras.PackManifestOptions{Layers: layers}))
		check(t, repository.Tag(t.Context(), pushed, tag))
	}
}

func TestARangePassesOverImagesBesideTheChart(t *testing.T) {
	t.Parallel()
	handler, push := openRegistry(t)
	push("0.5.0", chartMediaType, archiveOf("0.5.0"))
	push("v2.0.0", ocispec.MediaTypeImageLayer, []byte("an image"))
	server := httptest.NewServer(handler)
	defer server.Close()
	ref := Ref{Repo: "oci://" + server.Listener.Addr().String(), Name: "app"}
	wantVersion(t, quickFetcher(), ref, "0.5.0")
	ref.Version = "2.x"
	wantFailure(t, quickFetcher(), ref, permanent, "the chart archive is missing")
}

func TestATokenThatHasExpiredIsNotUsedAgain(t *testing.T) {
	t.Parallel()
	handler, push := openRegistry(t)
	var valid atomic.Value
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch token := r.Header.Get("Authorization"); {
		case r.URL.Path == "/token":
			fmt.Fprintf(w, `{"token": %q}`, valid.Load())
		case token == "":
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token",service="public",scope="aws"`)
			w.WriteHeader(http.StatusUnauthorized)
		case token != fmt.Sprint("Bearer ", valid.Load()): // as ECR Public does
			http.Error(w, `{"errors": [{"code": "DENIED", "message": "Your authorization token has expired."}]}`, http.StatusBadRequest)
		default:
			handler.ServeHTTP(w, r)
		}
	}))
	defer server.Close()
	f := quickFetcher()
	for _, version := range []string{"1.0.0", "2.0.0"} {
		push(version, chartMediaType, archiveOf(version))
		valid.Store("until-" + version)
		wantVersion(t, f, Ref{Repo: "oci://" + server.Listener.Addr().String(), Name: "app", Version: version}, version)
	}
}

func TestAnIndexMayPointIntoARegistry(t *testing.T) {
	t.Parallel()
	registry, repository, author := newRegistry(t), newRepository(t), newSigner()
	archive := archiveOf("1.0.0+b")
	registry.publish("1.0.0+b", archive, author.sign(archive, "1.0.0+b"))
	manifest := registry.publish("2.0.0", archiveOf("2.0.0"), nil)
	registry.add("3.0.0")
	repository.setIntercept(func(w http.ResponseWriter, _ *http.Request) bool {
		fmt.Fprint(w, strings.ReplaceAll(`{apiVersion: v1, entries: {app: [{version: 1.0.0+b, urls: ["APP:1.0.0+b"]},
			{version: 2.0.0, urls: ["APP@`+manifest+`"]}, {version: 3.0.0, urls: [APP]}]}}`, "APP", registry.ref.Repo+"/app"))
		return true
	})
	// The registry would take the repository's password, had it been shown.
	wantFailure(t, quickFetcher(), repository.at("1.x"), passing, "401")

	repository.ref.Auth.DockerConfigJSON = fmt.Appendf(nil, `{"auths": {%q: {"username": %q, "password": %q}}}`, registry.Listener.Addr(), user, password)
	f := quickFetcher()
	for asked, want := range map[string]string{"1.x": "1.0.0+b", "2.0.0": "2.0.0", "": "3.0.0"} {
		wantVersion(t, f, repository.at(asked), want)
	}
	pulls := registry.count("/manifests/")
	wantVersion(t, f, repository.at("3.x"), "3.0.0")
	if registry.count("/manifests/") != pulls {
		t.Error("a cached chart was pulled again")
	}

	checked := repository.at("1.x")
	checked.Digest, checked.Keyrings = digest.FromBytes(archive).String(), [][]byte{author.keyring(t)}
	wantVersion(t, f, checked, "1.0.0+b")
	checked.Version = "2.0.0"
	wantFailure(t, f, checked, permanent, "the provenance file is missing")
	checked.Keyrings = nil
	wantFailure(t, f, checked, permanent, "not the pinned")
}
