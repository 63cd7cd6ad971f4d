package production

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"sync/atomic"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"
	"github.com/ProtonMail/go-crypto/openpgp/armor"
	"github.com/ProtonMail/go-crypto/openpgp/packet"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/ociregistry"
)

const username, password = "alice", marker

// privateSource is a repository or a registry with TLS and a password, filled by the Helm CLI.
type privateSource struct {
	*scenario
	server   *httptest.Server
	url, dir string
	// upload makes a packaged chart available, and returns the digest that pins it.
	upload func(archive string) string
	// refused counts the requests that came while it was down.
	down    atomic.Bool
	refused atomic.Int64
}

// eachSource runs a test against a repository and a registry. The Secret "login" opens either.
func eachSource(t *testing.T, test func(*scenario, *privateSource)) {
	t.Helper()
	for name, start := range map[string]func(*scenario) *privateSource{"repository": (*scenario).startRepository, "registry": (*scenario).startRegistry} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t)
			source := start(s)
			s.secret("login", source.login(password)...)
			test(s, source)
		})
	}
}

func (p *privateSource) serve(scheme string, handler http.Handler) {
	p.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.down.Load() {
			p.refused.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		handler.ServeHTTP(w, r)
	}))
	p.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	p.server.StartTLS()
	p.t.Cleanup(p.server.Close)
	p.url = scheme + "://" + p.server.Listener.Addr().String() + "/charts"
}

func (s *scenario) startRepository() *privateSource {
	p := &privateSource{scenario: s, dir: s.t.TempDir()}
	files := http.StripPrefix("/charts", http.FileServer(http.Dir(p.dir)))
	p.serve("https", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name, given, _ := r.BasicAuth(); name != username || given != password {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		// A file's time is in whole seconds, and a test publishes faster than that.
		r.Header.Del("If-Modified-Since")
		files.ServeHTTP(w, r)
	}))
	p.upload = func(archive string) string {
		s.Helm4("repo", "index", p.dir).Run()
		content, err := os.ReadFile(archive)
		s.Must(err)
		return fmt.Sprintf("sha256:%x", sha256.Sum256(content))
	}
	return p
}

func (s *scenario) startRegistry() *privateSource {
	registry, err := ociregistry.NewPrivate(s.t.Context(), s.t.TempDir(), username, password)
	s.Must(err)
	p := &privateSource{scenario: s, dir: s.t.TempDir()}
	p.serve("oci", registry)
	ca := s.WriteFile("ca.crt", string(certificateOf(p.server)))
	p.upload = func(archive string) string {
		push := s.Helm4("push", archive, p.url, "--ca-file", ca, "--username", username, "--password", password).Start()
		s.Must(push.Wait())
		return regexp.MustCompile(`sha256:\w+`).FindString(push.Log())
	}
	return p
}

// publish packages testdata/app, signed if there is a signer, and returns the digest that pins it.
func (p *privateSource) publish(version string, by *signer) string {
	p.t.Helper()
	chart, err := filepath.Abs("testdata/app")
	p.Must(err)
	args := []string{"package", chart, "--version", version, "--destination", p.dir}
	if by != nil {
		args = append(args, "--sign", "--key", by.name, "--keyring", by.privateFile)
	}
	p.Helm4(args...).Run()
	return p.upload(filepath.Join(p.dir, chartrepo.ArchiveFile("app", version)))
}

// login returns the keys and values of a Secret for the source.
func (p *privateSource) login(given string) []string {
	return []string{"username", username, "password", given, "ca.crt", string(certificateOf(p.server))}
}

// chart names the source's chart for releaseYAML.
func (p *privateSource) chart(version string) string {
	return fmt.Sprintf("repo: %q, name: app, version: %q, secretRef: {name: login}", p.url, version)
}

// signer is an OpenPGP key, with its public part as `gpg --export` writes it with and without --armor.
type signer struct {
	name, privateFile, binary, armoured string
}

func (s *scenario) newSigner(name string) *signer {
	s.t.Helper()
	entity, err := openpgp.NewEntity(name, "", name+"@example.com", &packet.Config{Algorithm: packet.PubKeyAlgoEdDSA})
	s.Must(err)
	var private, binary, armoured bytes.Buffer
	encoder, err := armor.Encode(&armoured, openpgp.PublicKeyType, nil)
	s.Must(err)
	s.Must(errors.Join(entity.SerializePrivate(&private, nil), entity.Serialize(&binary), entity.Serialize(encoder), encoder.Close()))
	return &signer{name, s.WriteFile(name+".gpg", private.String()), binary.String(), armoured.String()}
}
