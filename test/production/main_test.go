// Package production tests, through the built binary, what a platform team relies on: sources, values, order,
// drift, health, tenancy, secrecy, limits, metrics, shards and the chart that installs Windvane.
package production

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

var suite = harness.Suite{Options: sandbox.Options{Webhooks: true}}

func TestMain(m *testing.M) { os.Exit(suite.Run(m)) }

type scenario struct {
	*harness.Scenario
	t *testing.T
}

// newScenario publishes testdata/app: a ConfigMap and, as its values ask, a Deployment and a migration.
func newScenario(t *testing.T) *scenario {
	t.Helper()
	s := &scenario{suite.Scenario(t), t}
	s.publishApp("app", nil)
	return s
}

// publishApp publishes testdata/app with more files.
func (s *scenario) publishApp(name string, more chartrepo.Files) {
	s.t.Helper()
	s.Publish(name, "1.0.0", s.ReadChart("testdata/app").With(more))
}

// in returns the scenario as seen from another namespace.
func (s *scenario) in(namespace string) *scenario {
	other := *s.Scenario
	other.Namespace, other.Pods = namespace, s.Sandbox.Node.In(namespace)
	return &scenario{&other, s.t}
}

// neighbour makes a second namespace.
func (s *scenario) neighbour() *scenario {
	s.t.Helper()
	other := s.in(s.Namespace + "-next")
	s.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: " + other.Namespace + "}}")
	other.Await("default", &corev1.ServiceAccount{})
	return other
}

// app applies a Release of testdata/app.
func (s *scenario) app(name string, spec ...string) {
	s.t.Helper()
	s.Apply(s.ReleaseOfYAML(name, "app", "1.0.0", spec...))
}

// releaseYAML returns a Release with any metadata and chart, both as the inside of a YAML flow map.
func releaseYAML(metadata, chart string, spec ...string) string {
	return fmt.Sprintf("---\napiVersion: windvane.dev/v1alpha1\nkind: Release\nmetadata: {%s}\nspec:\n  chart: {%s}\n  %s\n",
		metadata, chart, strings.Join(spec, "\n  "))
}

// appChart names testdata/app for releaseYAML.
func (s *scenario) appChart() string {
	return fmt.Sprintf("repo: %q, name: app, version: 1.0.0", s.Charts.URL)
}

func (s *scenario) release(name string) *v1alpha1.Release {
	s.t.Helper()
	release := harness.Release()
	s.Get(name, release)
	return release
}

// secret creates or replaces a Secret from keys and values in turn.
func (s *scenario) secret(name string, pairs ...string) {
	s.t.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: name}, Data: map[string][]byte{}}
	for pair := range slices.Chunk(pairs, 2) {
		secret.Data[pair[0]] = []byte(pair[1])
	}
	if s.Exists(name, &corev1.Secret{}) {
		s.Must(s.Client.Update(s.t.Context(), secret))
	} else {
		s.Must(s.Client.Create(s.t.Context(), secret))
	}
}

// account makes a ServiceAccount that has a ClusterRole in its own namespace.
func (s *scenario) account(name, role string) {
	s.t.Helper()
	s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: %[1]s}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[2]s}
subjects: [{kind: ServiceAccount, name: %[1]s}]`, name, role))
}

func (s *scenario) checkData(configMap, key, want string) error {
	var config corev1.ConfigMap
	if err := s.TryGet(configMap, &config); err != nil {
		return err
	}
	return harness.Equal(config.Data[key], want)
}

func (s *scenario) wantData(configMap, key, want string) {
	s.t.Helper()
	s.Must(s.checkData(configMap, key, want))
}

func (s *scenario) awaitData(configMap, key, want string) {
	s.t.Helper()
	s.Eventually(key+" of ConfigMap "+configMap, func() error { return s.checkData(configMap, key, want) })
}

func (s *scenario) deployment(name string) *appsv1.Deployment {
	s.t.Helper()
	var deployment appsv1.Deployment
	s.Get(name, &deployment)
	return &deployment
}

func (s *scenario) image(deployment string) string {
	s.t.Helper()
	return s.deployment(deployment).Spec.Template.Spec.Containers[0].Image
}

func (s *scenario) wantAbsent(name string, object client.Object) {
	s.t.Helper()
	if s.Exists(name, object) {
		s.t.Fatalf("%T %s/%s exists", object, s.Namespace, name)
	}
}

// awaitNotReady waits until a Release gives every text as why it is not Ready.
func (s *scenario) awaitNotReady(name string, texts ...string) {
	s.t.Helper()
	s.AwaitCondition(name, harness.Release(), "Ready", metav1.ConditionFalse, texts...)
}

// events returns those about Releases, as "name reason: message".
func (s *scenario) events() []string {
	s.t.Helper()
	var list corev1.EventList
	s.Must(s.Client.List(s.t.Context(), &list, client.InNamespace(s.Namespace), client.MatchingFields{"involvedObject.kind": "Release"}))
	var events []string
	for _, event := range list.Items {
		events = append(events, event.InvolvedObject.Name+" "+event.Reason+": "+event.Message)
	}
	return events
}

func (s *scenario) awaitEvent(texts ...string) {
	s.t.Helper()
	s.Eventually(fmt.Sprintf("an event with %q", texts), func() error {
		events := s.events()
		if !slices.ContainsFunc(events, func(event string) bool { return holdsAll(event, texts...) == nil }) {
			return fmt.Errorf("the events are %q", events)
		}
		return nil
	})
}

func holdsAll(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is missing from %q", part, text)
		}
	}
	return nil
}

// awaitSilence waits until the proxy has seen none of the matching requests for a whole period.
func (s *scenario) awaitSilence(p *proxy.Proxy, match proxy.Match, period time.Duration) {
	s.t.Helper()
	seen, since := 0, time.Now()
	s.Eventually("the controller to fall silent", func() error {
		requests := p.Requests(match)
		if len(requests) != seen {
			seen, since = len(requests), time.Now()
		}
		if time.Since(since) < period {
			return fmt.Errorf("its last requests are %v", requests[max(0, seen-10):])
		}
		return nil
	})
}

// timed logs how long a step took, for `go test -v`. No test depends on it.
func (s *scenario) timed(what string, step func()) {
	s.t.Helper()
	start := time.Now()
	step()
	s.t.Logf("%s: %s", what, time.Since(start).Round(time.Millisecond))
}
