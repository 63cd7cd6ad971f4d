package source

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestPrivateChartIsServedOnlyToItsCredentials(t *testing.T) {
	eachSource(t, func(t *testing.T, s *testSource) {
		pin := s.publish("1.0.0", archiveOf("1.0.0"), nil)
		f, pinned := quickFetcher(), s.at("1.0.0")
		pinned.Digest = pin
		for _, ref := range []Ref{s.at("1.0.0"), s.at("1.x"), pinned} {
			wantVersion(t, f, ref, "1.0.0")
			ref.Auth.Password = "a-guess"
			wantFailure(t, f, ref, passing, "401 Unauthorized: check the credentials")
			ref.Auth.Username, ref.Auth.Password = "", ""
			wantFailure(t, f, ref, passing, "401 Unauthorized: check the credentials")
			ref.Auth = Auth{Username: user, Password: password}
			wantFailure(t, f, ref, passing, "certificate")
		}
	})
}

func TestOtherFormsOfLogin(t *testing.T) {
	eachSource(t, func(t *testing.T, s *testSource) {
		s.add("1.0.0")
		host, login := s.Listener.Addr().String(), base64.StdEncoding.EncodeToString([]byte(user+":"+password))
		ref := s.at("1.0.0")
		for _, name := range []string{host, "https://" + host + "/v1/"} {
			ref.Auth = Auth{CA: ref.Auth.CA, DockerConfigJSON: fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, name, login)}
			wantVersion(t, quickFetcher(), ref, "1.0.0")
		}
		ref.Auth.DockerConfigJSON = fmt.Appendf(nil, `{"auths": {"other.example.com": {"auth": %q}}}`, login)
		wantFailure(t, quickFetcher(), ref, passing, "401")
		ref.Auth.DockerConfigJSON = fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte(password)))
		wantFailure(t, quickFetcher(), ref, permanent, "not a Docker configuration")

		ref.Auth.DockerConfigJSON, ref.Repo = nil, strings.Replace(ref.Repo, "://", "://"+user+":"+password+"@", 1)
		wantVersion(t, quickFetcher(), ref, "1.0.0")
		ref.Version = "9.9.9"
		wantFailure(t, quickFetcher(), ref, passing, "not found")
	})
}

func TestRegistryWithATokenService(t *testing.T) {
	s := newRegistry(t)
	s.add("1.0.0", "1.1.0")
	s.setIntercept(func(w http.ResponseWriter, r *http.Request) bool {
		switch u, p, _ := r.BasicAuth(); {
		case r.URL.Path == "/token" && u == user && p == password:
			fmt.Fprint(w, `{"token": "issued"}`)
		case r.Header.Get("Authorization") == "Bearer issued":
			r.SetBasicAuth(user, password)
			return false
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="`+s.URL+`/token",service="test",scope="repository:charts/app:pull"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
		return true
	})
	f, ref := quickFetcher(), s.at("1.x")
	wantVersion(t, f, ref, "1.1.0")
	if got := s.count("/token"); got != 1 {
		t.Errorf("%d tokens were asked for", got)
	}
	ref.Auth.Password = "a-guess"
	wantFailure(t, f, ref, passing, "401")
}

// elsewhere serves an archive from another origin, and fails the test if it is shown any credentials.
func elsewhere(t *testing.T, archive []byte) *testSource {
	other := &testSource{}
	other.start(t, "https", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization")+r.Header.Get("Referer") != "" || len(r.TLS.PeerCertificates) > 0 {
			t.Errorf("another origin was shown credentials: %v, %d certificates", r.Header, len(r.TLS.PeerCertificates))
		}
		must(w.Write(archive))
	}))
	return other
}

func TestCredentialsDoNotFollowARedirect(t *testing.T) {
	eachSource(t, func(t *testing.T, s *testSource) {
		s.add("1.0.0")
		other, ref := elsewhere(t, archiveOf("1.0.0")), s.at("1.0.0")
		ref.Auth.Cert, ref.Auth.Key = clientCertificate()
		s.setIntercept(func(w http.ResponseWriter, r *http.Request) bool {
			if len(r.TLS.PeerCertificates) == 0 {
				t.Error("the source itself was shown no certificate")
			}
			isArchive := strings.HasSuffix(r.URL.Path, ".tgz") || strings.Contains(r.URL.Path, "/blobs/")
			if isArchive {
				http.Redirect(w, r, other.URL+"/blob", http.StatusTemporaryRedirect)
			}
			return isArchive
		})
		wantVersion(t, quickFetcher(), ref, "1.0.0")
		if other.count("/blob") != 1 {
			t.Error("the redirect was not followed")
		}
	})
}

func TestCredentialsDoNotFollowTheIndex(t *testing.T) {
	s, other := newRepository(t), elsewhere(t, archiveOf("1.0.0"))
	s.setIntercept(func(w http.ResponseWriter, r *http.Request) bool {
		if got := r.Header.Get("Authorization"); got != "Bearer token" {
			t.Errorf("the repository was shown %q", got)
		}
		fmt.Fprintf(w, `{"apiVersion": "v1", "entries": {"app": [{"version": "1.0.0", "urls": [%q]}, {"version": "2.0.0", "urls": ["file:///a.tgz"]}]}}`, other.URL)
		return true
	})
	s.ref.Auth = Auth{Token: "token", CA: s.ref.Auth.CA}
	wantVersion(t, quickFetcher(), s.at("1.0.0"), "1.0.0")
	wantFailure(t, quickFetcher(), s.at("2.0.0"), permanent, `scheme "file"`)
}

func TestErrorsHoldNoCredentials(t *testing.T) {
	s := newRegistry(t)
	s.setIntercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"errors": [{"code": "UNKNOWN", "message": "no such login: %s"}]}`, password)
		return true
	})
	wantFailure(t, quickFetcher(), s.at("1.0.0"), passing, "no such login: ***")

	repository := newRepository(t)
	wantFailure(t, quickFetcher(), Ref{Repo: repository.ref.Repo + "?sig=" + password, Name: "app"}, passing, "certificate")
	wantFailure(t, quickFetcher(), Ref{Repo: "https://a:" + password + "%zz@host", Name: "app"}, permanent, "not a URL")
}

func TestAuthFromSecret(t *testing.T) {
	secret := func(keysAndValues ...string) map[string][]byte {
		data := map[string][]byte{}
		for i := 0; i < len(keysAndValues); i += 2 {
			data[keysAndValues[i]] = []byte(keysAndValues[i+1])
		}
		return data
	}
	got := must(AuthFromSecret(secret("username", "u\n", "password", "p \r\n", "bearerToken", "t", "caFile", "ca", "tls.crt", "c", "tls.key", "k")))
	if diff := cmp.Diff(Auth{Username: "u", Password: "p ", Token: "t", CA: []byte("ca"), Cert: []byte("c"), Key: []byte("k")}, got); diff != "" {
		t.Error(diff)
	}
	for mention, data := range map[string]map[string][]byte{
		"none of the keys": secret("user", "u"), "username and password": secret("password", password), "tls.crt and tls.key": secret("tls.key", "k"),
	} {
		_, err := AuthFromSecret(data)
		wantError(t, err, permanent, mention)
	}
}

func TestWhichOriginsKeepCredentials(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"https://a.example", "https://A.example:443/x"}: true,
		{"http://a.example", "https://a.example"}:        true,
		{"https://a.example", "http://a.example"}:        false,
		{"https://a.example", "https://b.a.example"}:     false,
		{"https://a.example", "https://a.example:8443"}:  false,
		{"http://a.example:81", "https://a.example"}:     false,
	} {
		if got := keepsCredentials(must(url.Parse(pair[0])), must(url.Parse(pair[1]))); got != want {
			t.Errorf("%v: got %v", pair, got)
		}
	}
}

// The guards are called as functions: nothing here is dialled.
func TestAddressGuard(t *testing.T) {
	for address, allowed := range map[string]bool{
		"169.254.169.254": false, "169.254.0.1": false, "::ffff:169.254.169.254": false, "64:ff9b::a9fe:a9fe": false,
		"fe80::1%eth0": false, "fd00:ec2::254": false, "100.100.100.200": false, "0.0.0.0": false, "224.0.0.1": false,
		"127.0.0.1": true, "::1": true, "10.96.0.10": true, "203.0.113.7": true, "fd00::1": true,
	} {
		hostPort := netip.AddrPortFrom(netip.MustParseAddr(address), 80).String()
		for _, err := range []error{GuardDial("tcp", hostPort, nil), checkURL(&url.URL{Scheme: "http", Host: hostPort})} {
			if (err == nil) != allowed || err != nil && !IsPermanent(err) {
				t.Errorf("%s: got %v", address, err)
			}
		}
	}
	for _, repo := range []string{"file:///charts", "/charts", "./charts", "ftp://example.com", "https://", "http://metadata.google.internal./", ""} {
		if _, err := (Ref{Repo: repo, Name: "app"}).parse(); !IsPermanent(err) {
			t.Errorf("%q: got %v", repo, err)
		}
	}
}
