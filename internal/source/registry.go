package source

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/errcode"
)

// fromRegistry finds a chart in an OCI registry.
func (f *Fetcher) fromRegistry(ctx context.Context, c *client, q query, since time.Time) (found result, err error) {
	err = c.withRepository(q, func(repository *remote.Repository) (err error) {
		found, err = f.pull(ctx, repository, q, since, q.versions.pick)
		if errors.Is(err, errNoChart) && !q.versions.exact {
			// Helm overlooks tags with a "v", so some projects keep their images under those, beside the chart.
			plain, plainErr := f.pull(ctx, repository, q, since, func(offers []offer) (offer, error) {
				return q.versions.pick(slices.DeleteFunc(slices.Clone(offers), offer.hasPrefix))
			})
			if !errors.Is(plainErr, ErrNotFound) {
				found, err = plain, plainErr
			}
		}
		return err
	})
	return found, err
}

// Resolve returns the tag and the manifest's digest that ref leads to in a registry. A given tag is taken in place of ref's version.
func (f *Fetcher) Resolve(ctx context.Context, ref Ref, tag string) (_, digest string, err error) {
	q, err := ref.parse()
	if err != nil {
		return "", "", err
	}
	ctx, cancel := context.WithTimeout(ctx, f.options.Timeout)
	defer cancel()
	_, err = f.withClient(ctx, q.base, q.Auth, func(c *client) (result, error) {
		return result{}, c.withRepository(q, func(repository *remote.Repository) (err error) {
			if tag == "" {
				if tag, _, err = f.chooseReference(ctx, repository, q, time.Now().Add(-q.MaxAge), q.versions.pick); err != nil {
					return err
				}
			}
			descriptor, err := repository.Resolve(ctx, tag)
			digest = descriptor.Digest.String()
			return err
		})
	})
	if err != nil {
		return "", "", fmt.Errorf("%s: %w", q, err)
	}
	return tag, digest, nil
}

// withRepository runs use on the chart's repository in a registry. One on loopback may speak plain HTTP.
func (c *client) withRepository(q query, use func(*remote.Repository) error) error {
	reference := registry.Reference{Registry: q.base.Host, Repository: strings.TrimPrefix(q.base.Path+"/"+q.Name, "/")}
	if err := reference.Validate(); err != nil {
		return permanentError{err}
	}
	repository := &remote.Repository{Reference: reference, PlainHTTP: q.Auth.PlainHTTP, MaxMetadataBytes: maxTagPageBytes, Client: &auth.Client{
		Client:     c.http,
		Header:     http.Header{"User-Agent": {userAgent}},
		Credential: auth.StaticCredential(reference.Registry, c.login),
		// A token serves one fetch. Only a 401 would renew it, and ECR Public answers an expired one with 400.
		Cache: auth.NewCache(),
	}}
	err := use(repository)
	if errors.Is(err, http.ErrSchemeMismatch) && isLoopback(q.base.Hostname()) {
		repository.PlainHTTP = true
		err = use(repository)
	}
	return explainRegistryError(err)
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

// picker chooses among a chart's versions.
type picker func([]offer) (offer, error)

func (f *Fetcher) pull(ctx context.Context, repository *remote.Repository, q query, since time.Time, pick picker) (result, error) {
	reference, asked, err := f.chooseReference(ctx, repository, q, since, pick)
	if err != nil {
		return result{}, err
	}
	found, err := readManifest(ctx, repository, reference)
	if err != nil {
		return result{}, err
	}
	key := chartKey{scope: q.scope(), content: q.Name + "@" + found.digest.String(), keyring: q.key().keyring}
	chart, err := f.loadOnce(key, func() ([]byte, error) { return found.pullArchive(ctx, repository, q) })
	if err == nil && q.Digest != "" && !q.versions.admits(chart.Helm.Metadata.Version) {
		return result{}, permanentf("the pinned digest is that of version %s", chart.Helm.Metadata.Version)
	}
	return result{chart: chart, key: key, asOf: asked}, err
}

// chooseReference returns the digest or tag to pull. Only a range needs the right to list tags.
func (f *Fetcher) chooseReference(ctx context.Context, repository *remote.Repository, q query, since time.Time, pick picker) (string, time.Time, error) {
	if q.Digest != "" {
		return q.Digest, time.Now(), nil
	}
	if q.versions.exact {
		return tagOf(q.versions.text), time.Now(), nil
	}
	list := func(ctx context.Context, _ *listing) (*listing, error) { return readTags(ctx, repository, q) }
	chosen, asked, err := f.choose(ctx, q.scope()+" "+q.Name, since, list, func(l *listing) (offer, error) {
		return pick(l.offers[q.Name])
	})
	return chosen.location, asked, err
}

// tagOf spells a version as Helm does in a tag, which cannot hold a plus sign.
func tagOf(version string) string { return strings.ReplaceAll(version, "+", "_") }

func (o offer) hasPrefix() bool { return strings.HasPrefix(o.version, "v") }

func readTags(ctx context.Context, repository *remote.Repository, q query) (*listing, error) {
	var offers []offer
	seen := 0
	err := repository.Tags(ctx, "", func(page []string) error {
		if seen += max(len(page), 1); seen > MaxTags {
			return permanentf("the registry lists more than the limit of %d tags", MaxTags)
		}
		for _, tag := range page {
			if version := strings.ReplaceAll(tag, "_", "+"); !IsRange(version) {
				offers = append(offers, offer{version: version, location: tag})
			}
		}
		return nil
	})
	// Of 1.2.3 and v1.2.3, the first is picked.
	slices.SortFunc(offers, func(a, b offer) int { return strings.Compare(a.location, b.location) })
	return &listing{offers: map[string][]offer{q.Name: offers}}, err
}
