// Package helmargs turns Helm's chart references, values flags and post-renderers into a release's inputs.
//
// It uses Helm's packages, but neither pkg/action nor pkg/cmd: they would bring kubectl into the binary that is also the controller.
package helmargs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	helmcli "helm.sh/helm/v4/pkg/cli"
	"helm.sh/helm/v4/pkg/repo/v1"

	"github.com/windvane-dev/windvane/internal/source"
)

// Chart holds the flags that say where a chart is, and how to reach it.
type Chart struct {
	// ByHelm leaves every download to Helm's code, which goes by the index of the last `helm repo update`.
	ByHelm bool

	repo             repo.Entry
	version, keyring string

	devel, plainHTTP, verify, updateDependencies bool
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
	flags.BoolVar(&c.repo.PassCredentialsAll, "pass-credentials", false, "send the login also to another host that the repository's index names")
	flags.BoolVar(&c.plainHTTP, "plain-http", false, "speak HTTP to the registry")
	flags.BoolVar(&c.verify, "verify", false, "refuse a chart whose provenance is not signed by a key of --keyring")
	flags.StringVar(&c.keyring, "keyring", "", "public keys for --verify; by default GnuPG's")
	flags.BoolVar(&c.updateDependencies, "dependency-update", false, "fetch the dependencies of a chart's directory, if any is missing")
	// Settings reads these.
	flags.String("repository-config", "", "Helm's list of repositories; by default where Helm keeps it")
	flags.String("repository-cache", "", "Helm's copies of their indexes; by default where Helm keeps them")
	flags.String("content-cache", "", "Helm's copies of charts; by default where Helm keeps them")
	flags.String("registry-config", "", "Helm's registry logins; by default where Helm keeps them")
}

// Load returns the chart that name stands for: a directory, an archive, a URL, REPOSITORY/CHART,
// oci://HOST/PATH/CHART, or a chart of --repo. What Helm's code has to say goes to messages.
func (c *Chart) Load(ctx context.Context, settings *helmcli.EnvSettings, name string, messages io.Writer) (*source.Chart, error) {
	name, getters := strings.TrimSpace(name), gettersOf(settings)
	if c.repo.URL == "" {
		if _, err := os.Stat(name); err == nil {
			return interruptibly(ctx, func() (*source.Chart, error) { return c.open(settings, getters, name, messages) })
		} else if filepath.IsAbs(name) || strings.HasPrefix(name, ".") || errors.Is(err, fs.ErrPermission) {
			return nil, fmt.Errorf("loading the chart: %w", err)
		}
	}
	from, chart, err := c.repositoryOf(settings, name)
	if err != nil {
		return nil, err
	}
	switch scheme, _, _ := strings.Cut(cmp.Or(from.URL, name), "://"); {
	case c.ByHelm || c.verify || !slices.Contains([]string{"http", "https", "oci"}, scheme):
		path, err := interruptibly(ctx, func() (string, error) { return c.download(settings, getters, name, messages) })
		if err != nil {
			return nil, errors.New(withoutLogins(err.Error(), name, from.URL))
		}
		return source.LoadPath(path)
	case from.URL != "":
		return c.fetch(ctx, settings, from, source.Ref{Name: chart})
	case scheme == "oci":
		return c.fromRegistry(ctx, settings, name)
	}
	return c.fromURL(ctx, settings, name)
}

// repositoryOf returns the repository that holds a chart, and its name there. A chart that is named by a URL has none.
func (c *Chart) repositoryOf(settings *helmcli.EnvSettings, name string) (_ repo.Entry, chart string, _ error) {
	if c.repo.URL != "" || strings.Contains(name, "://") {
		return c.repo, name, nil
	}
	alias, chart, found := strings.Cut(name, "/")
	if !found {
		return repo.Entry{}, "", fmt.Errorf("there is no chart at the path %q; one in a repository is named REPOSITORY/CHART, or needs --repo", name)
	}
	known, err := findRepository(settings, func(r *repo.Entry) bool { return r.Name == alias })
	if err == nil && known.URL == "" {
		err = fmt.Errorf("there is no chart at the path %q, and Helm knows no repository %q: see helm repo list", name, alias)
	}
	return c.over(known), chart, err
}

func (c *Chart) wantedVersion() string {
	if version := strings.TrimSpace(c.version); version != "" || !c.devel {
		return version
	}
	return ">0.0.0-0"
}

func (c *Chart) fromRegistry(ctx context.Context, settings *helmcli.EnvSettings, name string) (*source.Chart, error) {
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
	return c.fetch(ctx, settings, from, ref)
}

func (c *Chart) fetch(ctx context.Context, settings *helmcli.EnvSettings, from repo.Entry, ref source.Ref) (_ *source.Chart, err error) {
	ref.Repo, ref.Version = from.URL, cmp.Or(ref.Version, c.wantedVersion())
	if ref.Auth, err = authOf(from); err != nil {
		return nil, err
	}
	ref.Auth.PlainHTTP = c.plainHTTP
	ref.RegistryLogin = func(ctx context.Context, host string) ([]byte, error) { return registryLogin(ctx, settings, host) }
	if path, isRegistry := strings.CutPrefix(from.URL, "oci://"); isRegistry && from.Username == "" {
		host, _, _ := strings.Cut(path, "/")
		if ref.Auth.DockerConfigJSON, err = ref.RegistryLogin(ctx, host); err != nil {
			return nil, fmt.Errorf("reading the login for %s: %w", host, err)
		}
	}
	return source.NewFetcher(source.FetcherOptions{}).Fetch(ctx, ref)
}

// fromURL takes an archive's URL. One inside a repository that Helm knows gets that repository's login.
func (c *Chart) fromURL(ctx context.Context, settings *helmcli.EnvSettings, address string) (*source.Chart, error) {
	known, err := findRepository(settings, func(r *repo.Entry) bool { return strings.HasPrefix(address, strings.TrimRight(r.URL, "/")+"/") })
	if err != nil {
		return nil, err
	}
	auth, err := authOf(c.over(known))
	if err != nil {
		return nil, err
	}
	data, err := source.NewFetcher(source.FetcherOptions{}).Download(ctx, address, auth)
	if err != nil {
		return nil, fmt.Errorf("downloading the chart: %w", err)
	}
	return source.LoadArchive(data)
}
