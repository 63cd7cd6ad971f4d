package operator

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/test/harness"
)

func TestTheOriginalsNameFlagsAndEnvironment(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	s.watchesFile()
	link := s.WriteFile("helm-operator", "")
	s.Must(os.Remove(link))
	s.Must(os.Symlink(s.Windvane().Cmd.Path, link))
	command := s.Through(s.NewProxy("operator")).Program(link, "run", "--metrics-addr=0", "--health-probe-bind-address=0", "--enable-leader-election",
		"--zap-devel", "--zap-log-level=2", "--zap-encoder=json", "--zap-time-encoding=epoch", "--zap-stacktrace-level=panic",
		"--reconcile-period=5s", "--max-concurrent-reconciles=2", "--enable-http2")
	command.Cmd.Env = append(command.Cmd.Env, "WATCH_NAMESPACE="+s.Namespace, "OPERATOR_NAME=shop-operator")
	operator := command.Start()
	s.deploy("")
	s.Get("shop-operator", &coordinationv1.Lease{})
	s.awaitLog(operator, `"msg":"Leading"`)
}

func TestABadWatchesFileEndsTheProcess(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	_, err := s.Windvane(sandbox.ControllerArgs(s.watchesFile("reconcilePeriod: often"))...).Try()
	if err == nil || !strings.Contains(err.Error(), "entry 1 (line 1): reconcilePeriod") {
		t.Fatalf("got %v", err)
	}
}

func TestMetricsAreTheOriginalsAndNeedTheRight(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	s.Apply(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %[1]s}, rules: [{nonResourceURLs: [/metrics], verbs: [get]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: %[1]s},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}, subjects: [{kind: ServiceAccount, name: default, namespace: %[1]s}]}`, s.Namespace))
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	s.Must(err)
	s.Must(listener.Close())
	address := listener.Addr().String()
	s.StartController(s.watchesFile(), "--metrics-bind-address="+address, "--metrics-secure", "--metrics-require-rbac")
	s.deploy("")

	var body string
	for token, code := range map[string]int{
		"": http.StatusUnauthorized, "made-up": http.StatusUnauthorized, s.token("operator"): http.StatusForbidden, s.token("default"): http.StatusOK,
	} {
		s.Eventually("an answer", func() error {
			got, text, err := s.scrape(address, token)
			if got == http.StatusOK {
				body = text
			}
			if err != nil {
				return err
			}
			return harness.Equal(got, code)
		})
	}
	for _, metric := range []string{
		"helm_operator_build_info{", `controller_runtime_reconcile_total{controller="app-controller"`,
		`resource_created_at_seconds{group="test.windvane.dev",kind="App",name="shop",namespace="` + s.Namespace + `",version="v1"}`,
	} {
		want(t, metric, strings.Contains(body, metric), true)
	}
}

func (s *scenario) token(account string) string {
	config, err := s.Sandbox.ServiceAccountConfig(s.t.Context(), s.Namespace, account)
	s.Must(err)
	return config.BearerToken
}

func (s *scenario) scrape(address, token string) (code int, body string, err error) {
	request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, "https://"+address+"/metrics", http.NoBody)
	s.Must(err)
	request.Header.Set("Authorization", "Bearer "+token)
	selfSigned := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	response, err := selfSigned.RoundTrip(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}
