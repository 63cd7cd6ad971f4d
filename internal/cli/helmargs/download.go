package helmargs

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	helmcli "helm.sh/helm/v4/pkg/cli"
	"helm.sh/helm/v4/pkg/downloader"
	"helm.sh/helm/v4/pkg/getter"
	"helm.sh/helm/v4/pkg/registry"
	"helm.sh/helm/v4/pkg/repo/v1"
	"k8s.io/client-go/transport"
	"k8s.io/client-go/util/homedir"

	"github.com/windvane-dev/windvane/internal/source"
)

// download has Helm's downloader fetch and verify a chart, with Helm's plugins and caches. It returns the archive's path.
func (c *Chart) download(settings *helmcli.EnvSettings, getters getter.Providers, name string, messages io.Writer) (path string, err error) {
	from := c.repo
	client, err := c.registryClient(settings, messages)
	if err != nil {
		return "", err
	}
	if from.URL != "" {
		name, err = repo.FindChartInRepoURL(from.URL, name, getters, repo.WithChartVersion(c.wantedVersion()),
			repo.WithUsernamePassword(from.Username, from.Password), repo.WithPassCredentialsAll(from.PassCredentialsAll),
			repo.WithClientTLS(from.CertFile, from.KeyFile, from.CAFile), repo.WithInsecureSkipTLSVerify(from.InsecureSkipTLSVerify))
		if err != nil {
			return "", err
		}
		if !from.PassCredentialsAll && origin(name) != origin(from.URL) {
			from.Username, from.Password = "", ""
		}
	}
	helm := downloader.ChartDownloader{
		Out: messages, Keyring: c.keyringPath(), Getters: getters, RegistryClient: client,
		RepositoryConfig: settings.RepositoryConfig, RepositoryCache: settings.RepositoryCache, ContentCache: settings.ContentCache,
		Options: []getter.Option{
			getter.WithBasicAuth(from.Username, from.Password), getter.WithPassCredentialsAll(from.PassCredentialsAll),
			getter.WithTLSClientConfig(from.CertFile, from.KeyFile, from.CAFile), getter.WithInsecureSkipVerifyTLS(from.InsecureSkipTLSVerify),
			getter.WithPlainHTTP(c.plainHTTP), getter.WithRegistryClient(client),
		},
	}
	if c.verify {
		helm.Verify = downloader.VerifyAlways
	}
	path, _, err = helm.DownloadToCache(name, c.wantedVersion())
	return path, err
}

// origin returns the scheme, host and port of a URL, to which a login belongs.
func origin(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return address
	}
	return u.Scheme + "://" + u.Hostname() + ":" + cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
}

// keyringPath is by default GnuPG's public keyring, in whichever format it has.
func (c *Chart) keyringPath() string {
	if c.keyring != "" {
		return c.keyring
	}
	home := cmp.Or(os.Getenv("GNUPGHOME"), filepath.Join(homedir.HomeDir(), ".gnupg"))
	if _, err := os.Stat(filepath.Join(home, "pubring.gpg")); err != nil {
		return filepath.Join(home, "pubring.kbx")
	}
	return filepath.Join(home, "pubring.gpg")
}

func (c *Chart) registryClient(settings *helmcli.EnvSettings, messages io.Writer) (*registry.Client, error) {
	options := []registry.ClientOption{
		registry.ClientOptWriter(messages), registry.ClientOptDebug(settings.Debug), registry.ClientOptEnableCache(true),
		registry.ClientOptCredentialsFile(settings.RegistryConfig), registry.ClientOptBasicAuth(c.repo.Username, c.repo.Password),
	}
	trust, err := c.tlsConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the certificates for the chart's registry: %w", err)
	}
	if trust != nil {
		options = append(options, registry.ClientOptHTTPClient(&http.Client{Transport: &http.Transport{TLSClientConfig: trust, Proxy: http.ProxyFromEnvironment}}))
	} else if c.plainHTTP {
		options = append(options, registry.ClientOptPlainHTTP())
	}
	return registry.NewClient(options...)
}

// tlsConfig is nil if no flag asks for one.
func (c *Chart) tlsConfig() (*tls.Config, error) {
	files := transport.TLSConfig{Insecure: c.repo.InsecureSkipTLSVerify, CertFile: c.repo.CertFile, KeyFile: c.repo.KeyFile}
	if !files.Insecure {
		files.CAFile = c.repo.CAFile
	}
	return transport.TLSConfigFor(&transport.Config{TLS: files})
}

// open loads a chart from the disk, after verifying it and fetching its dependencies if that is asked for.
func (c *Chart) open(settings *helmcli.EnvSettings, getters getter.Providers, path string, messages io.Writer) (*source.Chart, error) {
	if c.verify {
		if _, err := downloader.VerifyChart(path, path+".prov", c.keyringPath()); err != nil {
			return nil, fmt.Errorf("verifying %s: %w", path, err)
		}
	}
	chart, err := source.LoadPath(path)
	if err != nil || !c.updateDependencies || len(chart.MissingDependencies()) == 0 {
		return chart, err
	}
	client, err := c.registryClient(settings, messages)
	if err != nil {
		return nil, err
	}
	manager := downloader.Manager{
		Out: messages, ChartPath: path, Keyring: c.keyringPath(), Debug: settings.Debug, Getters: getters, RegistryClient: client,
		RepositoryConfig: settings.RepositoryConfig, RepositoryCache: settings.RepositoryCache, ContentCache: settings.ContentCache,
	}
	if err := manager.Update(); err != nil {
		return nil, fmt.Errorf("fetching the dependencies %s: %w", strings.Join(chart.MissingDependencies(), ", "), err)
	}
	return source.LoadPath(path)
}
