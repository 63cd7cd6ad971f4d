package source

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"path"

	"oras.land/oras-go/v2/registry"
	"oras.land/oras-go/v2/registry/remote"
)

// pullIndexed gets an archive that a repository's index places in a registry, as Bitnami's does.
func (f *Fetcher) pullIndexed(ctx context.Context, location *url.URL, version string, q query) (archive []byte, err error) {
	reference, err := registry.ParseReference(location.Host + tagOf(location.Path))
	if err != nil {
		return nil, permanentf("the index points to %s: %w", displayURL(location), err)
	}
	ref := Ref{
		Repo: "oci://" + path.Dir(reference.Registry+"/"+reference.Repository), Name: path.Base(reference.Repository),
		Version: version, Keyrings: q.Keyrings,
	}
	if ref.Auth, err = q.authFor(ctx, reference.Registry); err != nil {
		return nil, fmt.Errorf("reading the login for %s: %w", reference.Registry, err)
	}
	inRegistry, err := ref.parse()
	if err != nil {
		return nil, err
	}
	_, err = f.withClient(ctx, inRegistry.base, inRegistry.Auth, func(c *client) (result, error) {
		return result{}, c.withRepository(inRegistry, func(repository *remote.Repository) error {
			found, err := readManifest(ctx, repository, cmp.Or(reference.Reference, tagOf(version)))
			if err == nil {
				archive, err = found.pullArchive(ctx, repository, inRegistry)
			}
			return err
		})
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", displayURL(location), err)
	}
	return archive, checkPin(archive, location, q)
}

// authFor returns what of a repository's credentials a registry may see. A Docker configuration names its hosts itself.
func (q query) authFor(ctx context.Context, host string) (a Auth, err error) {
	a = q.Auth
	if !keepsCredentials(q.base, &url.URL{Scheme: "https", Host: host}) {
		a.Token, a.Cert, a.Key = "", nil, nil
		if !a.PassCredentials {
			a.Username, a.Password = "", ""
		}
	}
	if q.RegistryLogin != nil && a.Username == "" {
		a.DockerConfigJSON, err = q.RegistryLogin(ctx, host)
	}
	return a, err
}
