package source

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2"
	"oras.land/oras-go/v2/registry/remote"

	"github.com/windvane-dev/windvane/internal/sandbox/ociregistry"
)

func TestAChartIsFoundInAnImageIndex(t *testing.T) {
	server := httptest.NewServer(ociregistry.New(t.Context()))
	defer server.Close()
	host := server.Listener.Addr().String()
	repository := must(remote.NewRepository(host + "/app"))
	repository.PlainHTTP = true
	manifestOf := func(mediaType string, data []byte) ocispec.Descriptor {
		layers := []ocispec.Descriptor{must(oras.PushBytes(t.Context(), repository, mediaType, data))}
		return must(oras.PackManifest(t.Context(), repository, oras.PackManifestVersion1_1, "application/example", oras.PackManifestOptions{Layers: layers}))
	}
	tagIndex := func(tag string, manifests ...ocispec.Descriptor) digest.Digest {
		index := ocispec.Index{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Manifests: manifests}
		return must(oras.TagBytes(t.Context(), repository, index.MediaType, must(json.Marshal(index)), tag)).Digest
	}
	image := manifestOf(ocispec.MediaTypeImageLayer, []byte("an image"))
	pin := tagIndex("1.0.0", image, manifestOf(chartMediaType, archiveOf("1.0.0")))
	tagIndex("2.0.0", image)

	at := func(version, digest string) Ref {
		return Ref{Repo: "oci://" + host, Name: "app", Version: version, Digest: digest, Auth: Auth{PlainHTTP: true}}
	}
	wantVersion(t, quickFetcher(), at("1.0.0", ""), "1.0.0")
	wantVersion(t, quickFetcher(), at("", pin.String()), "1.0.0")
	wantFailure(t, quickFetcher(), at("2.0.0", ""), permanent, "the chart archive is missing")
}

func TestATagListMayBeEmptyOrComeInOnePage(t *testing.T) {
	s := newRegistry(t)
	s.add("1.0.0")
	list := func(tags string) {
		s.setIntercept(func(w http.ResponseWriter, r *http.Request) bool {
			listing := strings.HasSuffix(r.URL.Path, "/tags/list")
			if listing {
				fmt.Fprintf(w, `{"name": "charts/app", "tags": %s}`, tags)
			}
			return listing
		})
	}
	list("null")
	if _, err := quickFetcher().Fetch(t.Context(), s.at("1.x")); !errors.Is(err, ErrNotFound) {
		t.Errorf("an empty list gave %v", err)
	}
	signature := `"sha256-` + strings.Repeat("0", 64) + `.sig", `
	list("[" + strings.Repeat(signature, MaxTags-1) + `"1.0.0"]`)
	wantVersion(t, quickFetcher(), s.at("1.x"), "1.0.0")
	list("[" + strings.Repeat(signature, MaxTags) + `"1.0.0"]`)
	wantFailure(t, quickFetcher(), s.at("1.x"), permanent, "limit of 100000 tags")
}
