package cli_test

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/windvane-dev/windvane/internal/sandbox/ociregistry"
	"github.com/windvane-dev/windvane/test/harness"
)

const user, password = "ci", "open-sesame"

// private serves handler with TLS and a password, and returns its host and the file of its CA.
func private(t *testing.T, s *harness.Scenario, handler http.Handler) (host, caFile string) {
	t.Helper()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name, word, _ := r.BasicAuth(); name != user || word != password {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), s.WriteFile("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
}

func wantFailure(t *testing.T, command harness.Command, text string) {
	t.Helper()
	if _, err := command.Try(); err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want a failure with %q", err, text)
	}
}

func TestHelmsRegistryLoginIsUsed(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	host, ca := private(t, s, ociregistry.New(t.Context()))
	chart := "oci://" + host + "/charts/shop"
	wantFailure(t, s.Windvane("deploy", "shop", chart, "--ca-file", ca), "check the credentials")

	s.Helm4("registry", "login", host, "-u", user, "-p", password, "--ca-file", ca).Run()
	s.Helm4("package", chartPath(t), "--version", "1.0.0+build").Run()
	s.Helm4("push", "shop-1.0.0+build.tgz", "oci://"+host+"/charts", "--ca-file", ca).Run()
	wantFailure(t, s.Windvane("deploy", "shop", chart), "certificate")
	s.Windvane("deploy", "shop", chart, "--ca-file", ca, "--wait=false").Run()
	s.Windvane("deploy", "shop", chart+":1.0.0_build", "--insecure-skip-tls-verify", "--wait=false").Run()
	s.WantHistory("shop", "deployed")
	wantFailure(t, s.Windvane("deploy", "shop", chart+":1.0.0", "--version", "2.0.0"), "--version is 2.0.0")
	wantFailure(t, s.WindvaneHelm("upgrade", "shop", chart), "certificate")
	s.WindvaneHelm("upgrade", "shop", chart, "--ca-file", ca).Run()
	s.WindvaneHelm("upgrade", "shop", chart, "--insecure-skip-tls-verify").Run()
}

func TestHelmsRepositoryLoginIsUsed(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	s.Publish("shop", "1.0.0", s.ReadChart(chartPath(t)))
	target, err := url.Parse(s.Charts.URL)
	s.Must(err)
	host, ca := private(t, s, httputil.NewSingleHostReverseProxy(target))
	repo := "https://" + host
	wantFailure(t, s.Windvane("deploy", "shop", "shop", "--repo", repo, "--ca-file", ca), "check the credentials")
	s.Windvane("deploy", "shop", "shop", "--repo", repo, "--ca-file", ca, "--username", user, "--password", password, "--wait=false").Run()

	s.Helm3("repo", "add", "acme", repo, "--username", user, "--password", password, "--ca-file", ca).Run()
	s.Windvane("deploy", "shop", "acme/shop", "--wait=false").Run()
	s.Windvane("deploy", "shop", repo+"/shop-1.0.0.tgz", "--wait=false").Run()
	s.WantHistory("shop", "deployed")
}

func TestARegistryMaySpeakPlainHTTP(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	registry := httptest.NewServer(ociregistry.New(t.Context()))
	t.Cleanup(registry.Close)
	charts := "oci://" + registry.Listener.Addr().String() + "/charts"
	s.Helm4("package", chartPath(t), "--version", "1.0.0").Run()
	s.Helm4("push", "shop-1.0.0.tgz", charts, "--plain-http").Run()
	s.Windvane("deploy", "shop", charts+"/shop", "--plain-http", "--wait=false").Run()
	s.WantHistory("shop", "deployed")
}

func TestALoginGoesToAnotherHostOnlyWithPassCredentials(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	directory := t.TempDir()
	files := http.FileServer(http.Dir(directory))
	indexHost, _ := private(t, s, files)
	archiveHost, _ := private(t, s, files)
	s.Helm4("package", chartPath(t), "--destination", directory).Run()
	s.Helm4("repo", "index", directory, "--url", "https://"+archiveHost).Run()
	repo, login := "https://"+indexHost, []string{"--username", user, "--password", password, "--insecure-skip-tls-verify"}

	deploy := append([]string{"deploy", "shop", "shop", "--repo", repo, "--wait=false"}, login...)
	wantFailure(t, s.Windvane(deploy...), archiveHost+"/shop-1.0.0.tgz: 401 Unauthorized: the login for "+indexHost+" is not passed")
	s.Windvane(append(deploy, "--pass-credentials")...).Run()
	install := append([]string{"install", "cart", "shop", "--repo", repo}, login...)
	wantFailure(t, s.WindvaneHelm(install...), "401 Unauthorized")
	s.WindvaneHelm(append(install, "--pass-credentials")...).Run()

	s.Helm4(append([]string{"repo", "add", "acme", repo, "--pass-credentials"}, login...)...).Run()
	s.Windvane("deploy", "shop", "acme/shop", "--wait=false").Run()
	s.WantHistory("shop", "deployed")
}
