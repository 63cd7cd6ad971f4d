package production

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

// freeAddress returns a loopback address whose port is left in TIME_WAIT, so that the kernel gives it to nobody else.
func (s *scenario) freeAddress() string {
	s.t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	s.Must(err)
	defer listener.Close()
	dialled, err := new(net.Dialer).DialContext(s.t.Context(), "tcp", listener.Addr().String())
	s.Must(err)
	defer dialled.Close()
	accepted, err := listener.Accept()
	s.Must(err)
	s.Must(accepted.Close())
	return listener.Addr().String()
}

// download waits until a URL answers 200, and returns the body.
func (s *scenario) download(url string) string {
	s.t.Helper()
	var body []byte
	s.Eventually(url, func() error {
		request, err := http.NewRequestWithContext(s.t.Context(), http.MethodGet, url, nil)
		s.Must(err)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, err = io.ReadAll(response.Body); err != nil {
			return err
		}
		return harness.Equal(response.StatusCode, http.StatusOK)
	})
	return string(body)
}

// observed is a controller that serves metrics.
type observed struct {
	*harness.Controller
	metrics func() string
}

func (s *scenario) startObserved(args ...string) *observed {
	s.t.Helper()
	address := s.freeAddress()
	return &observed{s.StartController(append(args, "--metrics-bind-address="+address)...), func() string { return s.download("http://" + address + "/metrics") }}
}

func (s *scenario) wantNoStatusWrite(c *harness.Controller, name string) {
	s.t.Helper()
	for _, write := range c.Proxy.Requests(proxy.Is("patch", "releases/status", name)) {
		s.t.Errorf("the status of %s was changed: %s", name, write.Body)
	}
}

func TestMetricsTellOfStatePhasesResumptionsRetriesDriftAndRequests(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	first := s.StartController()
	s.Pods.Hold(node.Named("shop-migrate"))
	s.app("shop", "values: {migrate: true}")
	s.AwaitStarts("shop-migrate", 1)
	first.Kill()

	c := s.startObserved()
	s.Pods.Release(node.Named("shop-migrate"))
	s.AwaitReady("shop")
	s.editMessage("shop", "edited")
	s.Pods.Finish(node.Named("broken-migrate"), 1)
	s.app("broken", "values: {migrate: true}")
	s.AwaitStalled("broken")
	s.Patch("broken", harness.Release(), `{"metadata":{"annotations":{"windvane.dev/retry":"now"}}}`)
	state := func(name, state string) string {
		return fmt.Sprintf(`windvane_release_state{kind="Release",name=%q,namespace=%q,state=%q} 1`, name, s.Namespace, state)
	}
	s.Eventually("the metrics", func() error {
		return holdsAll(c.metrics(), state("shop", "Ready"), state("broken", "Stalled"),
			`windvane_events_total{kind="Release",reason="Resumed"} 1`,
			`windvane_events_total{kind="Release",reason="DriftCorrected"} 1`,
			`windvane_events_total{kind="Release",reason="Retrying"}`,
			`windvane_phase_duration_seconds_count{action="install",phase="apply"} 1`,
			`rest_client_requests_total{code="201"`)
	})
	s.Must(harness.Equal(strings.Count(c.metrics(), `name="shop"`), 1))

	s.Delete("shop", harness.Release())
	s.Eventually("the state of shop to go", func() error { return harness.Equal(strings.Count(c.metrics(), `name="shop"`), 0) })
}

func TestAnIdleControllerSendsAndLogsNothing(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	c := s.StartController()
	s.secret("given", "values.yaml", "{tag: v1, migrate: true}")
	s.app("db", fromSecret)
	s.app("web", afterDB)
	s.AwaitReady("web")
	s.awaitSilence(c.Proxy, proxy.Any, 2*time.Second)

	requests, log := len(c.Proxy.Requests(proxy.Any)), c.Log()
	s.Consistently("silence", 15*time.Second, func() error {
		return harness.Equal(fmt.Sprint(c.Proxy.Requests(proxy.Any)[requests:], c.Log()[len(log):]), "[]")
	})
	for line := range strings.Lines(log) {
		var entry struct{ Level, Msg string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Level != "info" || entry.Msg == "" {
			t.Errorf("not an info line of JSON: %s", line)
		}
	}
	s.Must(holdsAll(log, `"reason":"Installed"`, `{"ts":"`, `"controllerKind":"Release","namespace":"`+s.Namespace+`","name":"web"`))

	c.Kill()
	c = s.StartController()
	s.Eventually("the successor to read the values", func() error {
		return harness.Equal(len(c.Proxy.Requests(proxy.Is("get", "secrets", "given"))) > 0, true)
	})
	s.awaitSilence(c.Proxy, proxy.Any, 2*time.Second)
	if writes := c.Proxy.Requests(proxy.Writes); len(writes) > 0 {
		t.Errorf("a restart wrote %v", writes)
	}
}

func TestAReleaseMovesBetweenShardsInMidOperation(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	shards := map[string]*harness.Controller{}
	for _, shard := range []string{"a", "b"} {
		shards[shard] = s.StartController("--leader-elect", "--watch-label-selector=shard="+shard)
	}
	s.Eventually("a Lease for each shard", func() error {
		var leases coordinationv1.LeaseList
		s.Must(s.Client.List(t.Context(), &leases, client.InNamespace(s.Namespace)))
		return harness.Equal(len(leases.Items), 2)
	})
	s.app("unsharded")
	s.Pods.Hold(node.Named("shop-migrate"))
	s.Apply(releaseYAML("name: shop, labels: {shard: a}", s.appChart(), "values: {tag: v1, migrate: true}"))
	s.AwaitStarts("shop-migrate", 1)
	s.Apply(releaseYAML("name: web, labels: {shard: a}", s.appChart(), "dependsOn: [{name: shop}]"))
	s.awaitNotReady("web", "DependencyNotReady")
	if writes := shards["b"].Proxy.Requests(proxy.Writes); len(writes) > 0 {
		t.Errorf("the other shard wrote %v", writes)
	}

	s.Patch("shop", harness.Release(), `{"metadata":{"labels":{"shard":"b"}}}`)
	s.awaitEvent("shop Resumed")
	s.awaitSilence(shards["a"].Proxy, proxy.Writes, time.Second)
	s.Pods.Release(node.Named("shop-migrate"))
	s.AwaitReady("shop")
	s.WantStarts("shop-migrate", 1)
	s.WantHistory("shop", "deployed")
	if writes := shards["a"].Proxy.Requests(proxy.Is("patch", "deployments", "")); len(writes) > 0 {
		t.Errorf("the former shard wrote %v", writes)
	}
	s.AwaitReady("web")
	s.Must(harness.Equal(len(s.release("unsharded").Finalizers), 0))
}
