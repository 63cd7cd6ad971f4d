// Package helmargs gives Helm's chart references and values flags the meaning
// that Helm gives them. It reads Helm's own lists of repositories and logins.
//
// Helm's packages for this would bring a WebAssembly runtime and kubectl into
// the binary, which is also the controller.
package helmargs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/windvane-dev/windvane/internal/source"
)

// Chart holds the flags that say where a chart is, and how to reach it.
type Chart struct {
	version string
	devel   bool
	repo    repository

	repositoryConfig, registryConfig string
	plainHTTP                        bool
}

// Bind adds the flags.
func (c *Chart) Bind(flags *pflag.FlagSet) {
	flags.StringVar(&c.version, "version", "", "the chart's version, or a range such as ^2.0.0; by default the newest stable one")
	flags.BoolVar(&c.devel, "devel", false, "with no --version, consider pre-releases too")
	flags.StringVar(&c.repo.URL, "repo", "", "URL of the repository that holds the chart")
	flags.StringVar(&c.repo.Username, "username", "", "user name for the repository or registry")
	flags.StringVar(&c.repo.Password, "password", "", "password for the repository or registry")
	flags.StringVar(&c.repo.CAFile, "ca-file", "", "CA bundle to verify the repository or registry with")
	flags.StringVar(&c.repo.CertFile, "cert-file", "", "client certificate for the repository or registry")
	flags.StringVar(&c.repo.KeyFile, "key-file", "", "key of the client certificate")
	flags.BoolVar(&c.repo.InsecureSkipTLSVerify, "insecure-skip-tls-verify", false, "do not verify the certificate of the repository or registry")
	flags.BoolVar(&c.repo.PassCredentials, "pass-credentials", false, "send the login also to another host that the repository's index names")
	flags.BoolVar(&c.plainHTTP, "plain-http", false, "speak HTTP to the registry")
	flags.StringVar(&c.repositoryConfig, "repository-config", "", "Helm's list of repositories; by default where Helm keeps it")
	flags.StringVar(&c.registryConfig, "registry-config", "", "Helm's registry logins; by default where Helm keeps them")
}

// Load returns the chart that name stands for: a directory, an archive, a URL,
// REPOSITORY/CHART, oci://HOST/PATH/CHART, or a chart of --repo.
func (c *Chart) Load(ctx context.Context, fetcher *source.Fetcher, name string) (*source.Chart, error) {
	name = strings.TrimSpace(name)
	if c.repo.URL != "" {
		return c.fetch(ctx, fetcher, c.repo, source.Ref{Name: name})
	}
	_, err := os.Stat(name)
	switch {
	case err == nil:
		return source.LoadPath(name)
	case strings.HasPrefix(name, "oci://"):
		return c.fromRegistry(ctx, fetcher, name)
	case isURL(name):
		return c.download(ctx, fetcher, name)
	case filepath.IsAbs(name) || strings.HasPrefix(name, ".") || !errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("loading the chart: %w", err)
	}
	alias, chart, found := strings.Cut(name, "/")
	if !found {
		return nil, fmt.Errorf("there is no chart at the path %q; one in a repository is named REPOSITORY/CHART, or needs --repo", name)
	}
	known, err := c.findRepository(func(r repository) bool { return r.Name == alias })
	if err != nil {
		return nil, err
	} else if known.URL == "" {
		return nil, fmt.Errorf("there is no chart at the path %q, and Helm knows no repository %q: see helm repo list", name, alias)
	}
	return c.fetch(ctx, fetcher, c.repo.over(known), source.Ref{Name: chart})
}

func isURL(name string) bool {
	return strings.HasPrefix(name, "http://") || strings.HasPrefix(name, "https://")
}

func (c *Chart) fromRegistry(ctx context.Context, fetcher *source.Fetcher, name string) (*source.Chart, error) {
	var ref source.Ref
	name, ref.Digest, _ = strings.Cut(name, "@")
	last := strings.LastIndex(name, "/")
	if last < len("oci://") {
		return nil, errors.New("a chart in a registry is named oci://HOST/PATH/CHART")
	}
	from := c.repo
	from.URL = name[:last]
	ref.Name, ref.Version, _ = strings.Cut(name[last+1:], ":")
	ref.Version = strings.ReplaceAll(ref.Version, "_", "+") // a tag cannot hold "+"
	if ref.Version != "" && c.version != "" && ref.Version != c.version {
		return nil, fmt.Errorf("the chart's tag is %s, and --version is %s", ref.Version, c.version)
	}
	return c.fetch(ctx, fetcher, from, ref)
}

func (c *Chart) fetch(ctx context.Context, fetcher *source.Fetcher, from repository, ref source.Ref) (_ *source.Chart, err error) {
	ref.Repo, ref.Version = from.URL, cmp.Or(ref.Version, strings.TrimSpace(c.version))
	if ref.Version == "" && c.devel {
		ref.Version = ">0.0.0-0"
	}
	if ref.Auth, err = from.auth(); err != nil {
		return nil, err
	}
	ref.Auth.PlainHTTP, ref.RegistryLogin = c.plainHTTP, c.registryLogin
	if path, isRegistry := strings.CutPrefix(from.URL, "oci://"); isRegistry && from.Username == "" {
		host, _, _ := strings.Cut(path, "/")
		if ref.Auth.DockerConfigJSON, err = c.registryLogin(ctx, host); err != nil {
			return nil, fmt.Errorf("reading the login for %s: %w", host, err)
		}
	}
	return fetcher.Fetch(ctx, ref)
}

// download takes an archive's URL. One inside a repository that Helm knows gets that repository's login.
func (c *Chart) download(ctx context.Context, fetcher *source.Fetcher, address string) (*source.Chart, error) {
	known, err := c.findRepository(func(r repository) bool { return strings.HasPrefix(address, strings.TrimRight(r.URL, "/")+"/") })
	if err != nil {
		return nil, err
	}
	auth, err := c.repo.over(known).auth()
	if err != nil {
		return nil, err
	}
	data, err := fetcher.Download(ctx, address, auth)
	if err != nil {
		return nil, fmt.Errorf("downloading the chart: %w", err)
	}
	return source.LoadArchive(data)
}
