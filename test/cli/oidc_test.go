package cli_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

func idToken(expires time.Time) string {
	return "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp": %d}`, expires.Unix())) + ".unsigned"
}

func TestAnOIDCKubeconfigRenewsItsToken(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	expired, fresh := idToken(time.Now().Add(-time.Hour)), idToken(time.Now().Add(time.Hour))
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"token_endpoint": "http://%s/token", "access_token": "unused", "id_token": %q}`, r.Host, fresh)
	}))
	defer issuer.Close()

	config := s.NewProxy("").Config()
	target, err := url.Parse(config.Host)
	s.Must(err)
	onward := httputil.NewSingleHostReverseProxy(target)
	onward.Transport, err = rest.TransportFor(config)
	s.Must(err)
	cluster := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+fresh {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		r.Header.Del("Authorization")
		onward.ServeHTTP(w, r)
	}))
	defer cluster.Close()

	kubeconfig := s.WriteFile("oidc.yaml", fmt.Sprintf(`
current-context: c
contexts: [{name: c, context: {cluster: c, user: u, namespace: %s}}]
clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}]
users: [{name: u, user: {auth-provider: {name: oidc, config: {client-id: cli, idp-issuer-url: %q, id-token: %q, refresh-token: again}}}}]
`, s.Namespace, cluster.URL, issuer.URL, expired))
	s.Windvane("deploy", "shop", chartPath(t), "--kubeconfig", kubeconfig, "--wait=false").Run()
	s.WantHistory("shop", "deployed")
	saved, err := os.ReadFile(kubeconfig)
	if s.Must(err); !strings.Contains(string(saved), fresh) {
		t.Error("the new token was not saved")
	}
}
