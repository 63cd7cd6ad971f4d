package operator

import (
	"context"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	crlog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/windvane-dev/windvane/test/harness"
)

const (
	name       = "shop"
	apiVersion = "test.windvane.dev/v1"
	sdkPrefix  = "helm.sdk.operatorframework.io/"
)

var (
	suite       harness.Suite
	installCRDs sync.Once

	//go:embed testdata/crds.yaml
	crds string
	//go:embed testdata/rights.yaml
	rights string
)

func TestMain(m *testing.M) {
	crlog.SetLogger(logr.Discard())
	os.Exit(suite.Run(m))
}

// scenario has one object, called name, of its kind.
type scenario struct {
	*harness.Scenario
	t     *testing.T
	kind  string
	chart string
}

func newScenario(t *testing.T, kind string) *scenario {
	t.Helper()
	s := &scenario{Scenario: suite.Scenario(t), t: t, kind: kind}
	installCRDs.Do(func() { s.Must(s.Sandbox.InstallCRDs(context.WithoutCancel(t.Context()), crds)) })
	var err error
	s.chart, err = filepath.Abs("testdata/chart")
	s.Must(err)
	s.Apply(rights)
	return s
}

// watchesFile returns the flag for a watches file with one entry, which has the given keys too.
func (s *scenario) watchesFile(keys ...string) string {
	entry := fmt.Sprintf("- group: test.windvane.dev\n  version: v1\n  kind: %s\n  chart: %s\n  %s\n", s.kind, s.chart, strings.Join(keys, "\n  "))
	return "--watches-file=" + s.WriteFile("watches.yaml", entry)
}

// run starts Windvane with the rights of testdata/rights.yaml.
func (s *scenario) run(keys ...string) *harness.Controller {
	return s.StartControllerWith(harness.ControllerOptions{Args: []string{s.watchesFile(keys...)}, Proxy: s.NewProxy("operator")})
}

func (s *scenario) empty() *unstructured.Unstructured { return harness.Kind(apiVersion, s.kind) }

func (s *scenario) object() *unstructured.Unstructured {
	s.t.Helper()
	object := s.empty()
	s.Get(name, object)
	return object
}

func (s *scenario) setSpec(spec string) {
	s.t.Helper()
	s.Apply(fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\nspec: {%s}", apiVersion, s.kind, name, spec))
}

func (s *scenario) deploy(spec string) {
	s.t.Helper()
	s.setSpec(spec)
	s.await("Ready")
}

func (s *scenario) annotate(key, value string) {
	s.t.Helper()
	s.Patch(name, s.empty(), fmt.Sprintf(`{"metadata": {"annotations": {%q: %q}}}`, key, value))
}

// await waits until a condition is true, with these texts in its reason or message.
func (s *scenario) await(condition string, texts ...string) {
	s.t.Helper()
	s.AwaitCondition(name, s.empty(), condition, metav1.ConditionTrue, texts...)
}

func (s *scenario) remove() {
	s.t.Helper()
	s.Delete(name, s.empty())
	s.AwaitGone(name, s.empty())
}

// awaitSetting waits for a key of the chart's ConfigMap.
func (s *scenario) awaitSetting(key, want string) {
	s.t.Helper()
	s.Eventually("the setting "+key, func() error {
		var config corev1.ConfigMap
		if err := s.TryGet(name, &config); err != nil {
			return err
		}
		return harness.Equal(config.Data[key], want)
	})
}

func (s *scenario) awaitLog(p *harness.Process, text string) {
	s.t.Helper()
	s.Eventually("the log to say "+text, func() error { return harness.Equal(strings.Contains(p.Log(), text), true) })
}

func (s *scenario) events() string {
	s.t.Helper()
	var events corev1.EventList
	s.Must(s.Client.List(s.t.Context(), &events, client.InNamespace(s.Namespace)))
	var text strings.Builder
	for _, event := range events.Items {
		fmt.Fprintf(&text, "%s: %s\n", event.Reason, event.Message)
	}
	return text.String()
}

func (s *scenario) awaitEvent(text string) {
	s.t.Helper()
	s.Eventually("an event", func() error {
		if events := s.events(); !strings.Contains(events, text) {
			return fmt.Errorf("none says %q:\n%s", text, events)
		}
		return nil
	})
}

// wantHidden looks for a secret in the status, the events and the given logs.
func (s *scenario) wantHidden(secret string, logs ...string) {
	s.t.Helper()
	for _, text := range append(logs, fmt.Sprint(s.object().Object["status"]), s.events()) {
		if strings.Contains(text, secret) || strings.Contains(text, base64.StdEncoding.EncodeToString([]byte(secret))) {
			s.t.Errorf("%q shows in: %s", secret, text)
		}
	}
}

// rewrite changes the payload of a record's Secret, which it does not save.
func (s *scenario) rewrite(secret *corev1.Secret, edit func(release map[string]any)) {
	s.t.Helper()
	var release map[string]any
	s.Must(json.Unmarshal(s.Payload(secret), &release))
	edit(release)
	payload, err := json.Marshal(release)
	s.Must(err)
	s.SetPayload(secret, payload)
}

func want[T comparable](t *testing.T, what string, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("%s: got %v, want %v", what, got, wanted)
	}
}
