package source

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"
)

// fromRegistry finds a chart in an OCI registry. One on loopback may speak plain HTTP.
func (f *Fetcher) fromRegistry(ctx context.Context, c *client, q query, since time.Time) (result, error) {
	reference := registry.Reference{Registry: q.base.Host, Repository: strings.TrimPrefix(q.base.Path+"/"+q.Name, "/")}
	if err := reference.Validate(); err != nil {
		return result{}, permanentError{err}
	}
	repository := &remote.Repository{Reference: reference, PlainHTTP: q.Auth.PlainHTTP, MaxMetadataBytes: maxTagPageBytes, Client: &auth.Client{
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
	found, err := readManifest(ctx, repository, reference)
	if err != nil {
		return result{}, err
	}
	key := chartKey{scope: q.scope(), content: q.Name + "@" + found.digest.String(), keyring: q.key().keyring}
	chart, err := f.loadOnce(key, func() ([]byte, error) {
		layers, err := found.chartLayers(ctx, repository)
		if err != nil {
			return nil, err
		}
		return pullArchive(ctx, repository, layers, q)
	})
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
