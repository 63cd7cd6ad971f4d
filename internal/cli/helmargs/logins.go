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

	"helm.sh/helm/v4/pkg/helmpath"
	"oras.land/oras-go/v2/registry/remote/auth"
	"oras.land/oras-go/v2/registry/remote/credentials"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/source"
)

// repository is an entry of Helm's repositories.yaml.
type repository struct {
	Name                  string `json:"name"`
	URL                   string `json:"url"`
	Username              string `json:"username"`
	Password              string `json:"password"`
	CertFile              string `json:"certFile"`
	KeyFile               string `json:"keyFile"`
	CAFile                string `json:"caFile"`
	InsecureSkipTLSVerify bool   `json:"insecure_skip_tls_verify"`
	PassCredentials       bool   `json:"pass_credentials_all"`
}

// findRepository returns the zero repository if Helm knows none that matches.
func (c *Chart) findRepository(match func(repository) bool) (repository, error) {
	path := cmp.Or(c.repositoryConfig, os.Getenv("HELM_REPOSITORY_CONFIG"), helmpath.ConfigPath("repositories.yaml"))
	var file struct {
		Repositories []repository `json:"repositories"`
	}
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return repository{}, fmt.Errorf("reading Helm's repositories: %w", err)
	}
	if err := yaml.Unmarshal(text, &file); err != nil {
		return repository{}, fmt.Errorf("reading %s: %w", path, err)
	}
	if i := slices.IndexFunc(file.Repositories, match); i >= 0 {
		return file.Repositories[i], nil
	}
	return repository{}, nil
}

// over lays what the flags say over an entry.
func (r repository) over(entry repository) repository {
	return repository{
		URL: entry.URL, Username: cmp.Or(r.Username, entry.Username), Password: cmp.Or(r.Password, entry.Password),
		CertFile: cmp.Or(r.CertFile, entry.CertFile), KeyFile: cmp.Or(r.KeyFile, entry.KeyFile), CAFile: cmp.Or(r.CAFile, entry.CAFile),
		InsecureSkipTLSVerify: r.InsecureSkipTLSVerify || entry.InsecureSkipTLSVerify, PassCredentials: r.PassCredentials || entry.PassCredentials,
	}
}

func (r repository) auth() (source.Auth, error) {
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
		InsecureSkipTLSVerify: r.InsecureSkipTLSVerify, PassCredentials: r.PassCredentials,
	}
	return a, errors.Join(failures...)
}

// registryLogin returns, as a Docker configuration, what `helm registry login`
// or else `docker login` has stored for host. Credential helpers are asked.
func (c *Chart) registryLogin(ctx context.Context, host string) ([]byte, error) {
	options := credentials.StoreOptions{DetectDefaultNativeStore: true}
	helm, err := credentials.NewStore(cmp.Or(c.registryConfig, os.Getenv("HELM_REGISTRY_CONFIG"), helmpath.ConfigPath("registry", "config.json")), options)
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
