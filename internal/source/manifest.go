package source

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"path"
	"slices"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/registry/remote"
)

const (
	chartMediaType       = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	legacyChartMediaType = "application/tar+gzip"
	provenanceMediaType  = "application/vnd.cncf.helm.chart.provenance.v1.prov"
)

// manifest is an OCI manifest, which has layers, or an image index, which has manifests.
type manifest struct {
	Layers    []ocispec.Descriptor `json:"layers"`
	Manifests []ocispec.Descriptor `json:"manifests"`

	digest digest.Digest
}

func readManifest(ctx context.Context, repository *remote.Repository, reference string) (*manifest, error) {
	descriptor, body, err := repository.FetchReference(ctx, reference)
	if err != nil {
		return nil, err
	}
	data, err := readVerified(body, descriptor, "the manifest", maxManifestBytes)
	if err != nil {
		return nil, err
	}
	found := &manifest{digest: descriptor.Digest}
	if err := json.Unmarshal(data, found); err != nil {
		return nil, permanentf("reading the manifest: %w", err)
	}
	return found, nil
}

// chartLayers returns the manifest's layers or, of an index, those of its first manifest that holds a chart.
func (m *manifest) chartLayers(ctx context.Context, repository *remote.Repository) ([]ocispec.Descriptor, error) {
	for _, descriptor := range m.Manifests[:min(len(m.Manifests), maxIndexedManifests)] {
		if err := descriptor.Digest.Validate(); err != nil { // or it could name a tag, which no pin covers
			return nil, permanentf("reading the image index: %w", err)
		}
		indexed, err := readManifest(ctx, repository, descriptor.Digest.String())
		if err != nil {
			return nil, err
		}
		if layerOfType(indexed.Layers, chartMediaType, legacyChartMediaType) >= 0 {
			return indexed.Layers, nil
		}
	}
	return m.Layers, nil
}

func layerOfType(layers []ocispec.Descriptor, mediaTypes ...string) int {
	return slices.IndexFunc(layers, func(layer ocispec.Descriptor) bool { return slices.Contains(mediaTypes, layer.MediaType) })
}

var errNoChart = errors.New("the chart archive is missing")

func (m *manifest) pullArchive(ctx context.Context, repository *remote.Repository, q query) ([]byte, error) {
	layers, err := m.chartLayers(ctx, repository)
	if err != nil {
		return nil, err
	}
	if layerOfType(layers, chartMediaType, legacyChartMediaType) < 0 {
		return nil, permanentf("%w: the manifest has no layer of type %s", errNoChart, chartMediaType)
	}
	pullLayer := func(what string, limit int64, mediaTypes ...string) ([]byte, error) {
		i := layerOfType(layers, mediaTypes...)
		if i < 0 {
			return nil, permanentf("%s is missing: the manifest has no layer of type %s", what, mediaTypes[0])
		}
		layer := layers[i]
		if layer.Size > limit {
			return nil, overLimit(what, limit)
		}
		if err := layer.Digest.Validate(); err != nil {
			return nil, permanentf("reading the manifest: %w", err)
		}
		body, err := repository.Blobs().Fetch(ctx, layer)
		if err != nil {
			return nil, err
		}
		return readVerified(body, layer, what, limit)
	}
	archive, err := pullLayer("the chart archive", MaxArchiveBytes, chartMediaType, legacyChartMediaType)
	if err != nil || q.Keyrings == nil {
		return archive, err
	}
	signed, err := pullLayer("the provenance file", maxProvenanceBytes, provenanceMediaType)
	if err != nil {
		return nil, err
	}
	chart, err := LoadArchive(archive)
	if err != nil {
		return nil, err
	}
	// The name and version are the ones asked for, so that one signed chart cannot stand in for another.
	version := chart.Helm.Metadata.Version
	if !q.versions.admits(version) {
		return nil, permanentf("verifying provenance: the tag holds version %s", version)
	}
	return archive, verifyProvenance(archive, signed, path.Base(q.Name)+"-"+version+".tgz", q.Keyrings)
}

func readVerified(body io.ReadCloser, descriptor ocispec.Descriptor, what string, limit int64) ([]byte, error) {
	defer body.Close()
	if descriptor.Size > limit {
		return nil, overLimit(what, limit)
	}
	data, err := content.ReadAll(body, descriptor)
	if errors.Is(err, content.ErrMismatchedDigest) {
		return nil, permanentf("%s does not match its digest %s", what, descriptor.Digest)
	}
	return data, err
}
