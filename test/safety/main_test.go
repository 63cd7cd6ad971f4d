// Package safety tests that nothing is lost, that deletion always ends, and that whatever Helm 3
// installs, installs. The few tests that disturb the whole cluster are not parallel: they run
// first, one by one, and put it back as it was.
package safety

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

var suite harness.Suite

func TestMain(m *testing.M) { os.Exit(suite.Run(m)) }

// shop is the release, and its chart, that most tests are about.
const shop = "shop"

// world is a scenario with a running controller.
type world struct {
	*harness.Scenario
	t          *testing.T
	controller *harness.Controller
	// versions counts the versions of each chart.
	versions map[string]int
}

func newWorld(t *testing.T) *world {
	t.Helper()
	w := &world{Scenario: suite.Scenario(t), t: t, versions: map[string]int{}}
	w.controller = w.StartController()
	return w
}

func (w *world) restart() {
	w.t.Helper()
	w.controller.Kill()
	w.controller = w.StartController()
}

func chart(templates ...string) chartrepo.Files {
	return chartrepo.Files{"templates/all.yaml": strings.Join(templates, "\n---\n")}
}

func (w *world) version(name string) string { return fmt.Sprintf("%d.0.0", w.versions[name]) }

// publish adds a chart's next version, and returns its address.
func (w *world) publish(name string, files chartrepo.Files) string {
	w.t.Helper()
	w.versions[name]++
	w.Publish(name, w.version(name), files)
	return w.ChartURL(name, w.version(name))
}

// specify sets the spec of a Release of the latest chart with its name.
func (w *world) specify(name string, spec ...string) {
	w.t.Helper()
	w.Apply(w.ReleaseYAML(name, w.version(name), spec...))
}

// ask publishes a chart, and asks for it.
func (w *world) ask(name string, files chartrepo.Files, spec ...string) {
	w.t.Helper()
	w.publish(name, files)
	w.specify(name, spec...)
}

// deploy is ask, and waits for Ready.
func (w *world) deploy(name string, files chartrepo.Files, spec ...string) {
	w.t.Helper()
	w.ask(name, files, spec...)
	w.AwaitReady(name)
}

func (w *world) annotate(key, value string) {
	w.t.Helper()
	w.Patch(shop, harness.Release(), fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, key, value))
}

func (w *world) beginDeletion() {
	w.t.Helper()
	w.Delete(shop, harness.Release())
}

func (w *world) awaitDeletion() {
	w.t.Helper()
	w.AwaitGone(shop, harness.Release())
}

func (w *world) uninstall() {
	w.t.Helper()
	w.beginDeletion()
	w.awaitDeletion()
}

// group is the API group of this test's own CRDs.
func (w *world) group() string { return w.Namespace + ".example.com" }

// object returns the name and an empty object for "Kind/name".
func (w *world) object(id string) (string, *unstructured.Unstructured) {
	kind, name, _ := strings.Cut(id, "/")
	apiVersion := "v1"
	switch kind {
	case "Deployment", "StatefulSet":
		apiVersion = "apps/v1"
	case "Job":
		apiVersion = "batch/v1"
	case "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding":
		apiVersion = "rbac.authorization.k8s.io/v1"
	case "CustomResourceDefinition":
		apiVersion = "apiextensions.k8s.io/v1"
	case "PodDisruptionBudget":
		apiVersion = "policy/v1"
	case "Release":
		apiVersion = "windvane.dev/v1alpha1"
	case "Widget":
		apiVersion = w.group() + "/v1"
	}
	return name, harness.Kind(apiVersion, kind)
}

func (w *world) read(id string) *unstructured.Unstructured {
	w.t.Helper()
	name, object := w.object(id)
	w.Get(name, object)
	return object
}

func (w *world) patch(id, patch string) {
	w.t.Helper()
	name, object := w.object(id)
	w.Patch(name, object, patch)
}

// wantField compares a field, given by a JSONPath of kubectl's, as kubectl prints it. A missing one is "".
func (w *world) wantField(id, path, want string) {
	w.t.Helper()
	if got := w.field(id, path); got != want {
		w.t.Fatalf("%s of %s is %q, want %q", path, id, got, want)
	}
}

// remember returns a check that the objects are still the very same, and not being deleted.
func (w *world) remember(ids ...string) (wantSame func()) {
	w.t.Helper()
	uids := map[string]types.UID{}
	for _, id := range ids {
		uids[id] = w.read(id).GetUID()
	}
	return func() {
		w.t.Helper()
		for id, uid := range uids {
			if now := w.read(id); now.GetUID() != uid || now.GetDeletionTimestamp() != nil {
				w.t.Fatalf("%s has been deleted", id)
			}
		}
	}
}

func (w *world) wantGone(ids ...string) {
	w.t.Helper()
	for _, id := range ids {
		if w.Exists(w.object(id)) {
			w.t.Fatalf("%s still exists", id)
		}
	}
}

func (w *world) wantNoDeletes() {
	w.t.Helper()
	if deletes := w.controller.Proxy.Requests(proxy.Is("delete", "", "")); len(deletes) > 0 {
		w.t.Fatalf("the controller sent %v", deletes)
	}
}

// events returns the messages of a namespace's events with this reason, a line each.
func (w *world) events(namespace, reason string) string {
	w.t.Helper()
	var events corev1.EventList
	w.Must(w.Client.List(w.t.Context(), &events, client.InNamespace(namespace), client.MatchingFields{"reason": reason}))
	var text strings.Builder
	for _, event := range events.Items {
		text.WriteString(event.Message + "\n")
	}
	return text.String()
}

// awaitReport waits until both the events and the log lines with this reason hold every text.
func (w *world) awaitReport(reason string, texts ...string) {
	w.t.Helper()
	w.Eventually("an event for "+reason, func() error { return holds(w.events(w.Namespace, reason), texts...) })
	w.wantLogged(reason, texts...)
}

func (w *world) wantLogged(reason string, texts ...string) {
	w.t.Helper()
	lines := slices.DeleteFunc(strings.Split(w.controller.Log(), "\n"), func(line string) bool { return !strings.Contains(line, reason) })
	w.Must(holds(strings.Join(lines, "\n"), texts...))
}

// named returns "Kind/name" of the test's namespace as messages show it.
func (w *world) named(id string) string { return strings.Replace(id, "/", " "+w.Namespace+"/", 1) }

func holds(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is not in %q", part, text)
		}
	}
	return nil
}
