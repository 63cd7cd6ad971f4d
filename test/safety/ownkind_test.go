package safety

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
)

// serveWidgets puts an operator for the kind Widget in the controller's place, and returns the flag that does so.
func (w *world) serveWidgets(templates ...string) (flag string) {
	w.t.Helper()
	w.create(w.crd(`{name: v1, served: true, storage: true, subresources: {status: {} }, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true} } }`))
	w.create(w.widget(shop, ""))
	w.WriteFile("chart/templates/all.yaml", strings.Join(templates, "\n---\n"))
	dir := filepath.Dir(w.WriteFile("chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}"))
	watches := w.WriteFile("watches.yaml", fmt.Sprintf("[{group: %s, version: v1, kind: Widget, chart: %q}]", w.group(), dir))
	w.controller.Kill()
	flag = "--watches-file=" + watches
	w.controller = w.StartController(flag)
	w.AwaitHistory(shop, "deployed")
	return flag
}

func TestTheAnnotationsEndTheDeletionOfAnOperatorsOwnKind(t *testing.T) {
	t.Parallel()
	for key, c := range map[string]struct{ value, reason string }{
		operatorSDKs + "/uninstall-failure-ignore": {"true", "GaveUp"},
		operatorSDKs + "/uninstall-delete-retries": {"0", "GaveUp"},
		ours + "/give-up-after":                    {"1s", "GaveUp"},
		ours + "/deletion-policy":                  {"KeepData", "Uninstalled"},
	} {
		t.Run(filepath.Base(key), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.serveWidgets(secret)
			wantSame := w.remember("Secret/key")
			w.controller.Proxy.On(proxy.Is("delete", "secrets", "key"), proxy.Fail(http.StatusInternalServerError))
			name, owner := w.object("Widget/" + shop)
			w.Delete(name, owner)
			w.AwaitCondition(name, owner, "ReleaseFailed", metav1.ConditionTrue, w.named("Secret/key"))
			w.patch("Widget/"+shop, fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, key, c.value))
			w.AwaitGone(name, owner)
			w.awaitReport(c.reason, w.named("Secret/key"))
			wantSame()
			w.wantField("Secret/key", ".metadata.ownerReferences", "")
		})
	}
}

func TestAnObjectWithOnlyItsOwnersReferenceIsPruned(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	watches := w.serveWidgets(`{{ if not .Values.slim }}`+configMap("wiped"), configMap("taken-out")+`{{ end }}`)
	w.controller.Kill()
	w.patch("ConfigMap/wiped", `{"metadata": {"annotations": null}}`)
	w.patch("ConfigMap/taken-out", `{"metadata": {"annotations": null, "ownerReferences": null}}`)
	w.patch("Widget/"+shop, `{"spec": {"slim": true}}`)
	w.controller = w.StartController(watches)
	w.AwaitHistory(shop, "superseded", "deployed")
	w.wantGone("ConfigMap/wiped")
	w.read("ConfigMap/taken-out")
}
