package source

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	helmregistry "helm.sh/helm/v4/pkg/registry"

	"github.com/windvane-dev/windvane/internal/sandbox/ociregistry"
)

// testSource is a repository or a registry on loopback, with TLS and a password.
type testSource struct {
	*httptest.Server
	ref Ref
	// publish returns the digest that pins the version.
	publish func(version string, archive, provenance []byte) string

	mu        sync.Mutex
	requests  []string
	intercept func(http.ResponseWriter, *http.Request) (handled bool)
}

func (s *testSource) start(t testing.TB, scheme string, handler http.Handler) {
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, r.Method+" "+r.URL.Path)
		intercept := s.intercept
		s.mu.Unlock()
		if intercept == nil || !intercept(w, r) {
			handler.ServeHTTP(w, r)
		}
	}))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.TLS = &tls.Config{ClientAuth: tls.RequestClientCert}
	s.StartTLS()
	t.Cleanup(s.Close)
	s.ref = Ref{
		Repo: scheme + "://" + s.Listener.Addr().String() + "/charts", Name: "app",
		Auth: Auth{Username: user, Password: password, CA: caOf(s.Server)},
	}
}

func (s *testSource) setIntercept(intercept func(http.ResponseWriter, *http.Request) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.intercept = intercept
}

func (s *testSource) goDown() {
	s.setIntercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
}

// count returns how many GET requests had this in their path.
func (s *testSource) count(part string) (n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, request := range s.requests {
		if strings.HasPrefix(request, "GET ") && strings.Contains(request, part) {
			n++
		}
	}
	return n
}

func (s *testSource) add(versions ...string) {
	for _, version := range versions {
		s.publish(version, archiveOf(version), nil)
	}
}

func (s *testSource) at(version string) Ref {
	ref := s.ref
	ref.Version = version
	return ref
}

func newRepository(t testing.TB) *testSource {
	s := &testSource{}
	files := map[string][]byte{"index.yaml": []byte("apiVersion: v1\nentries:\n  app:\n")}
	s.publish = func(version string, archive, provenance []byte) string {
		s.mu.Lock()
		defer s.mu.Unlock()
		name, sum := "app-"+version+".tgz", digest.FromBytes(archive)
		files[name], files[name+".prov"] = archive, provenance
		files["index.yaml"] = fmt.Appendf(files["index.yaml"], "  - {name: app, version: %s, digest: %s, urls: [%s]}\n", version, sum.Encoded(), name)
		return sum.String()
	}
	s.start(t, "https", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		data := files[strings.TrimPrefix(r.URL.Path, "/charts/")]
		s.mu.Unlock()
		if u, p, _ := r.BasicAuth(); u != user || p != password {
			w.WriteHeader(http.StatusUnauthorized)
		} else if data == nil {
			http.NotFound(w, r)
		} else {
			w.Header().Set("ETag", `"`+digest.FromBytes(data).Encoded()+`"`)
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(data))
		}
	}))
	return s
}

// newRegistry runs the CNCF registry, and pushes to it with Helm's own client. It lists two tags a page.
func newRegistry(t testing.TB) *testSource {
	dir := t.TempDir()
	app := must(ociregistry.NewPrivate(t.Context(), dir, user, password))
	s := &testSource{}
	s.start(t, "oci", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/tags/list") && !r.URL.Query().Has("n") {
			r.URL.RawQuery = "n=2"
		}
		app.ServeHTTP(w, r)
	}))
	pusher := must(helmregistry.NewClient(
		helmregistry.ClientOptHTTPClient(s.Client()), helmregistry.ClientOptBasicAuth(user, password),
		helmregistry.ClientOptCredentialsFile(filepath.Join(dir, "config.json")), helmregistry.ClientOptWriter(io.Discard),
	))
	s.publish = func(version string, archive, provenance []byte) string {
		name := strings.TrimPrefix(s.ref.Repo, "oci://") + "/app:" + version
		pushed := must(pusher.Push(archive, name, helmregistry.PushOptProvData(provenance), helmregistry.PushOptStrictMode(false)))
		return pushed.Manifest.Digest
	}
	return s
}

func eachSource(t *testing.T, test func(*testing.T, *testSource)) {
	t.Run("repository", func(t *testing.T) { test(t, newRepository(t)) })
	t.Run("registry", func(t *testing.T) { test(t, newRegistry(t)) })
}
