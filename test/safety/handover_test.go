package safety

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

const (
	placeholder = `{apiVersion: v1, kind: Secret, metadata: {name: placeholder}, data: {key: ""} }`
	blank       = `{apiVersion: v1, kind: Secret, metadata: {name: blank}, data: null}`
	settings    = `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {mode: lenient, colour: blue} }`
	filled      = `{"data": {"key": "a2V5"}}`
	strict      = `{"data": {"mode": "strict"}}`
)

// patchAs is patch by a field manager of one's choice.
func (w *world) patchAs(manager, id, patch string) {
	w.t.Helper()
	w.Must(w.Client.Patch(w.t.Context(), w.read(id), client.RawPatch(types.MergePatchType, []byte(patch)), client.FieldOwner(manager)))
}

func (w *world) awaitField(id, path, want string) {
	w.t.Helper()
	w.Eventually(path+" of "+id, func() error { return harness.Equal(w.field(id, path), want) })
}

func (w *world) awaitHandedOver(texts ...string) {
	w.t.Helper()
	w.Eventually("the status to list what is handed over", func() error { return holds(w.field("Release/"+shop, ".status.handedOver"), texts...) })
}

// wantRepairToLeaveMode shows that drift in the settings is repaired, and that their mode is not.
func (w *world) wantRepairToLeaveMode() {
	w.t.Helper()
	w.patchAs("kubectl-edit", "ConfigMap/settings", `{"data": {"colour": "red"}}`)
	w.awaitField("ConfigMap/settings", ".data.colour", "blue")
	w.wantField("ConfigMap/settings", ".data.mode", "strict")
}

func TestWhatAPostHookWritesIsHandedOver(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	// The Job's end is seen long before its work.
	w.controller.Proxy.On(proxy.Is("watch", "configmaps", ""), proxy.DelayEvents(3*time.Second))
	w.Pods.Hold(node.Named("migrate"))
	files := chart(placeholder, blank, settings, job(hookAt("post-install"), ""))
	w.ask(shop, files)
	w.AwaitStarts("migrate", 1)
	w.patch("Secret/placeholder", filled)
	w.patch("Secret/blank", filled)
	w.patch("ConfigMap/settings", strict)
	w.Pods.Release(node.Named("migrate"))
	w.AwaitReady(shop)
	w.awaitHandedOver("settings: /data/mode", "placeholder: /data/key")
	w.restart()
	w.wantRepairToLeaveMode()

	// The next revision takes back what the chart sets, but not what it leaves empty.
	w.deploy(shop, chart(strings.Replace(placeholder, "name: placeholder", "name: placeholder, labels: {a: b}", 1), blank, settings))
	w.wantField("ConfigMap/settings", ".data.mode", "lenient")
	w.wantField("Secret/placeholder", ".data.key", "a2V5")
	w.wantField("Secret/blank", ".data.key", "a2V5")
	w.awaitHandedOver("placeholder: /data/key")

	w.deploy(shop, chart(strings.Replace(placeholder, `""`, "b3du", 1)))
	w.wantField("Secret/placeholder", ".data.key", "b3du")
	w.deploy(shop, chart(placeholder))
	w.wantField("Secret/placeholder", ".data.key", "")
}

func TestWhatAServerSetsDuringTheRolloutOutlastsACrash(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Pods.Hold(node.Named("web"))
	w.ask(shop, chart(settings, deployment("")))
	w.AwaitStarts("web", 1)
	w.patch("ConfigMap/settings", strict)
	w.restart()
	w.Pods.Release(node.Named("web"))
	w.AwaitReady(shop)
	w.wantRepairToLeaveMode()
}

func TestAnEmptyValueThatIsFilledLaterIsNoDrift(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(placeholder))
	w.patchAs("kubectl-edit", "Secret/placeholder", filled)
	w.awaitHandedOver("placeholder: /data/key")
	w.wantField("Secret/placeholder", ".data.key", "a2V5")
}

func TestWhatDiffersAtATakeoverIsHandedOver(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Helm3("install", shop, w.publish(shop, chart(settings))).Run()
	w.patchAs("kubectl-patch", "ConfigMap/settings", strict)
	w.specify(shop, "adopt: true")
	w.AwaitReady(shop)
	w.awaitHandedOver("settings: /data/mode")
	w.wantRepairToLeaveMode()
	w.WantHistory(shop, "deployed")
}

func TestWhatAProgramSetsAgainIsHandedOverButNotWhatAPersonDoes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(settings))
	for range 2 {
		w.patchAs("kubectl-edit", "ConfigMap/settings", strict)
		w.awaitField("ConfigMap/settings", ".data.mode", "lenient")
	}
	w.restart()
	w.patchAs("enforcer", "ConfigMap/settings", strict)
	w.awaitField("ConfigMap/settings", ".data.mode", "lenient")
	w.patchAs("enforcer", "ConfigMap/settings", strict)
	w.awaitHandedOver("settings: /data/mode")
	w.wantRepairToLeaveMode()
}

func TestAHookThatReplacesAnObjectStaysAndIsUninstalled(t *testing.T) {
	t.Parallel()
	hook := fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, %s}, data: {mode: strict} }`, hookAt("post-install,post-upgrade"))
	for _, first := range []string{"windvane", "helm"} {
		t.Run(first, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			if address := w.publish(shop, chart(settings, hook)); first == "helm" {
				w.Helm3("install", shop, address).Run()
			}
			w.specify(shop, "adopt: true")
			w.AwaitReady(shop)
			w.awaitHandedOver("settings: all of it")
			w.deploy(shop, chart(settings, hook))
			w.wantField("ConfigMap/settings", ".data", `{"mode":"strict"}`)
			w.uninstall()
			w.wantGone("ConfigMap/settings")
		})
	}
}

func TestARestoreChangesNothingAboutWhoseFieldItIs(t *testing.T) {
	t.Parallel()
	for _, manager := range []string{"restore", "kubectl-create", ""} {
		t.Run("by "+manager, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.deploy(shop, chart(settings))
			w.patch("ConfigMap/settings", `{"data": {"theirs": "kept"}}`)
			w.controller.Kill()
			backup := w.read("ConfigMap/settings")
			w.Delete(w.object("ConfigMap/settings"))
			backup.SetUID("")
			backup.SetResourceVersion("")
			backup.SetManagedFields(nil)
			w.Must(w.Client.Create(t.Context(), backup, client.FieldOwner(manager)))
			if manager == "" {
				w.patch("ConfigMap/settings", `{"metadata": {"managedFields": [{}]}}`)
			}
			w.ask(shop, chart(strings.Replace(settings, ", colour: blue", "", 1)))
			w.controller = w.StartController()
			w.AwaitReady(shop)
			w.wantField("ConfigMap/settings", ".data", `{"mode":"lenient","theirs":"kept"}`)
			w.deploy(shop, chart(configMap("settings")))
			w.wantField("ConfigMap/settings", ".data", `{"a":"b","theirs":"kept"}`)
		})
	}
}
