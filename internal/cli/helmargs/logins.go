package helmargs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	helmcli "helm.sh/helm/v4/pkg/cli"
	"helm.sh/helm/v4/pkg/repo/v1"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"

	"github.com/windvane-dev/windvane/internal/source"
)

// findRepository returns the zero entry if Helm knows no repository that matches.
func findRepository(settings *helmcli.EnvSettings, match func(*repo.Entry) bool) (repo.Entry, error) {
	file, err := repo.LoadFile(settings.RepositoryConfig)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return repo.Entry{}, fmt.Errorf("reading Helm's repositories from %s: %w", settings.RepositoryConfig, err)
	}
	if i := slices.IndexFunc(file.Repositories, func(e *repo.Entry) bool { return e != nil && match(e) }); i >= 0 {
		return *file.Repositories[i], nil
	}
	return repo.Entry{}, nil
}

// over lays what the flags say over an entry.
func (c *Chart) over(entry repo.Entry) repo.Entry {
	r := c.repo
	return repo.Entry{
		URL: entry.URL, Username: cmp.Or(r.Username, entry.Username), Password: cmp.Or(r.Password, entry.Password),
		CertFile: cmp.Or(r.CertFile, entry.CertFile), KeyFile: cmp.Or(r.KeyFile, entry.KeyFile), CAFile: cmp.Or(r.CAFile, entry.CAFile),
		InsecureSkipTLSVerify: r.InsecureSkipTLSVerify || entry.InsecureSkipTLSVerify, PassCredentialsAll: r.PassCredentialsAll || entry.PassCredentialsAll,
	}
}

func authOf(r repo.Entry) (source.Auth, error) {
	var failures []error
	read := func(path string) []byte {
		if path == "" {
			return nil
		}
		data, err := os.ReadFile(path)
		failures = append(failures, err)
		return data
	}
	a := source.Auth{
		Username: r.Username, Password: r.Password, CA: read(r.CAFile), Cert: read(r.CertFile), Key: read(r.KeyFile),
		InsecureSkipTLSVerify: r.InsecureSkipTLSVerify, PassCredentials: r.PassCredentialsAll,
	}
	return a, errors.Join(failures...)
}

// registryLogin returns, as a Docker configuration, what `helm registry login`
// or else `docker login` has stored for host. Credential helpers are asked.
func registryLogin(ctx context.Context, settings *helmcli.EnvSettings, host string) ([]byte, error) {
	options := credentials.StoreOptions{DetectDefaultNativeStore: true}
	helm, err := credentials.NewStore(settings.RegistryConfig, options)
	if err != nil {
		return nil, err
	}
	var store credentials.Store = helm
	if docker, err := credentials.NewStoreFromDocker(options); err == nil { // as in Helm, Docker's is optional
		store = credentials.NewStoreWithFallbacks(helm, docker)
	}
	login, err := store.Get(ctx, credentials.ServerAddressFromRegistry(host))
	if err != nil || login == auth.EmptyCredential {
		return nil, err
	}
	type entry struct {
		Username      string `json:"username"`
		Password      string `json:"password"`
		IdentityToken string `json:"identitytoken"`
		RegistryToken string `json:"registrytoken"`
	}
	return json.Marshal(map[string]map[string]entry{"auths": {host: {login.Username, login.Password, login.RefreshToken, login.AccessToken}}})
}
