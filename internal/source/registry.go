package source

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"
)

const (
	chartMediaType       = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	legacyChartMediaType = "application/tar+gzip"
	provenanceMediaType  = "application/vnd.cncf.helm.chart.provenance.v1.prov"
)

// fromRegistry finds a chart in an OCI registry. One on loopback may speak plain HTTP.
func (f *Fetcher) fromRegistry(ctx context.Context, c *client, q query, since time.Time) (result, error) {
	reference := registry.Reference{Registry: q.base.Host, Repository: strings.TrimPrefix(q.base.Path+"/"+q.Name, "/")}
	if err := reference.Validate(); err != nil {
		return result{}, permanentError{err}
	}
	repository := &remote.Repository{Reference: reference, PlainHTTP: q.Auth.PlainHTTP, Client: &auth.Client{
		Client:     c.http,
		Header:     http.Header{"User-Agent": {userAgent}},
		Credential: auth.StaticCredential(reference.Registry, c.login),
		Cache:      c.tokens,
	}}
	found, err := f.pull(ctx, repository, q, since)
	if errors.Is(err, http.ErrSchemeMismatch) && isLoopback(q.base.Hostname()) {
		repository.PlainHTTP = true
		found, err = f.pull(ctx, repository, q, since)
	}
	return found, explainRegistryError(err)
}

func explainRegistryError(err error) error {
	response, refused := errors.AsType[*errcode.ErrorResponse](err)
	switch {
	case errors.Is(err, errdef.ErrNotFound):
		return fmt.Errorf("%w in the registry", ErrNotFound)
	case errors.Is(err, auth.ErrBasicCredentialNotFound):
		return statusError(http.StatusUnauthorized)
	case refused && response.StatusCode == http.StatusNotFound:
		return fmt.Errorf("%w in the registry", ErrNotFound)
	case refused && (response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden):
		return statusError(response.StatusCode)
	}
	return err
}

func (f *Fetcher) pull(ctx context.Context, repository *remote.Repository, q query, since time.Time) (result, error) {
	reference, asked, err := f.chooseReference(ctx, repository, q, since)
	if err != nil {
		return result{}, err
	}
	descriptor, body, err := repository.FetchReference(ctx, reference)
	if err != nil {
		return result{}, err
	}
	data, err := readVerified(body, descriptor, "the manifest", maxManifestBytes)
	if err != nil {
		return result{}, err
	}
	var manifest ocispec.Manifest
	if err := json.Unmarshal(data, &manifest); err != nil {
		return result{}, permanentf("reading the manifest: %w", err)
	}
	key := chartKey{scope: q.scope(), content: q.Name + "@" + descriptor.Digest.String(), keyring: q.key().keyring}
	chart, err := f.loadOnce(key, func() ([]byte, error) { return pullArchive(ctx, repository, manifest, q) })
	if err == nil && q.Digest != "" && !q.versions.admits(chart.Helm.Metadata.Version) {
		return result{}, permanentf("the pinned digest is that of version %s", chart.Helm.Metadata.Version)
	}
	return result{chart: chart, key: key, asOf: asked}, err
}

// chooseReference returns the digest or tag to pull. Only a range needs the right to list tags.
func (f *Fetcher) chooseReference(ctx context.Context, repository *remote.Repository, q query, since time.Time) (string, time.Time, error) {
	if q.Digest != "" {
		return q.Digest, time.Now(), nil
	}
	if q.versions.exact {
		return strings.ReplaceAll(q.versions.text, "+", "_"), time.Now(), nil
	}
	list := func(ctx context.Context, _ *listing) (*listing, error) { return readTags(ctx, repository, q) }
	chosen, asked, err := f.choose(ctx, q.scope()+" "+q.Name, since, list, func(l *listing) (offer, error) {
		return q.versions.pick(l.offers[q.Name])
	})
	return chosen.location, asked, err
}

func readTags(ctx context.Context, repository *remote.Repository, q query) (*listing, error) {
	var offers []offer
	seen := 0
	err := repository.Tags(ctx, "", func(page []string) error {
		if seen += max(len(page), 1); seen > MaxTags {
			return permanentf("the registry lists more than the limit of %d tags", MaxTags)
		}
		for _, tag := range page {
			// A tag cannot hold a plus sign, so Helm writes an underscore.
			version := strings.ReplaceAll(tag, "_", "+")
			if _, err := semver.StrictNewVersion(version); err == nil {
				offers = append(offers, offer{version: version, location: tag})
			}
		}
		return nil
	})
	return &listing{offers: map[string][]offer{q.Name: offers}}, err
}

func pullArchive(ctx context.Context, repository *remote.Repository, manifest ocispec.Manifest, q query) ([]byte, error) {
	pullLayer := func(what string, limit int64, mediaTypes ...string) ([]byte, error) {
		i := slices.IndexFunc(manifest.Layers, func(layer ocispec.Descriptor) bool { return slices.Contains(mediaTypes, layer.MediaType) })
		if i < 0 {
			return nil, permanentf("%s is missing: the manifest has no layer of type %s", what, mediaTypes[0])
		}
		layer := manifest.Layers[i]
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
