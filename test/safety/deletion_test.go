package safety

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

const letGo = `{"metadata":{"finalizers":null}}`

func TestAnUninstallGoesInOrder(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	space := w.Namespace + "-own"
	w.deploy(shop, chart(namespace(space), w.crd(), w.widget("one", ""), deployment(""), configMap("own"),
		hookJob("name: before", "pre-delete", 0), hookJob("name: after", "post-delete", 0)))
	w.uninstall()
	var steps []string
	for _, r := range w.controller.Proxy.Requests(proxy.Writes) {
		if r.Verb == "delete" {
			steps = append(steps, r.Resource)
		} else if r.Resource == "jobs" {
			steps = append(steps, r.Name)
		}
	}
	w.Must(harness.Equal(strings.Join(slices.Compact(steps), " "), "before widgets deployments customresourcedefinitions configmaps after secrets namespaces"))
	w.WantStarts("before", 1)
	w.WantStarts("after", 1)
}

func TestAChartWithItsOwnNamespaceGoesInAnyOrder(t *testing.T) {
	t.Parallel()
	for _, first := range []string{"nothing", "namespace", "crd", "both"} {
		for _, records := range []string{"inside", "outside"} {
			t.Run(fmt.Sprintf("%s first, records %s", first, records), func(t *testing.T) {
				t.Parallel()
				w := newWorld(t)
				space, spec := w.Namespace+"-own", ""
				if records == "inside" {
					spec = "targetNamespace: " + space
				}
				role := fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s} }`, space)
				w.deploy(shop, chart(namespace(space), role, w.crd(), w.widget("one", "", "namespace: "+space), configMap("own", "namespace: "+space),
					hookJob("name: after, namespace: "+space, "post-delete", 0)), spec)
				w.controller.Kill()
				w.beginDeletion()
				for _, id := range map[string][]string{"namespace": {"Namespace/" + space}, "crd": {w.crdID()}, "both": {"Namespace/" + space, w.crdID()}}[first] {
					w.Delete(w.object(id))
					if first != "both" {
						w.AwaitGone(w.object(id))
					}
				}
				w.controller = w.StartController()
				w.awaitDeletion()
				w.wantGone("ClusterRole/"+space, w.crdID())
				w.AwaitGone(w.object("Namespace/" + space))
			})
		}
	}
}

func TestAKindThatGoesUnderARunningControllerHoldsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.create(w.crd(), w.widget("probe", ""))
	w.deploy(shop, chart(w.widget("one", ""), configMap("own")))
	w.Delete(w.object(w.crdID()))
	w.AwaitGone(w.object(w.crdID()))
	w.uninstall()
	w.wantGone("ConfigMap/own")
	w.WantHistory(shop)
}

func TestACRDWithOthersInstancesAndANamespaceInUseAreKept(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	withKept, withRelease := w.Namespace+"-kept", w.Namespace+"-shared"
	w.deploy(shop, chart(w.crd(), w.widget("own", ""), namespace(withKept), namespace(withRelease), configMap("kept", keep, "namespace: "+withKept)))
	w.create(w.widget("users", ""))
	w.deploy("other", chart(configMap("other")), "targetNamespace: "+withRelease)
	wantSame := w.remember(w.crdID(), "Widget/users", "Namespace/"+withKept, "Namespace/"+withRelease)
	w.uninstall()
	w.wantGone("Widget/own")
	wantSame()
}

func TestACustomResourceGoesBeforeItsController(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(w.crd(), w.widget("one", "", held), deployment("")))
	wantController := w.remember("Deployment/web", w.crdID())
	w.beginDeletion()
	w.AwaitCondition(shop, harness.Release(), "Reconciling", metav1.ConditionTrue, w.named("Widget/one"), "example.com/hold")
	wantController()
	w.patch("Widget/one", letGo)
	w.awaitDeletion()
	w.wantGone("Deployment/web", w.crdID())
}

func TestARefusedDeleteIsNamedAndHoldsRecordsAndFinalizer(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(configMap("stuck"), secret, service))
	faults := []*proxy.Rule{
		w.controller.Proxy.On(proxy.Is("delete", "configmaps", "stuck"), proxy.Fail(http.StatusInternalServerError)),
		w.controller.Proxy.On(proxy.Is("delete", "secrets", "key"), proxy.Fail(http.StatusForbidden)),
	}
	w.beginDeletion()
	w.AwaitStalled(shop, "DeletionBlocked", w.named("ConfigMap/stuck"), w.named("Secret/key"), "injected by the fault proxy", "uninstall-failure-ignore=true")
	w.WantHistory(shop, "uninstalling")
	w.wantGone("Service/web")
	for _, fault := range faults {
		fault.Remove()
	}
	w.awaitDeletion()
	w.wantGone("ConfigMap/stuck", "Secret/key")
	w.WantHistory(shop)
}

func TestAForeignFinalizerIsNamedAndNeverGivenUpOnByDefault(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(configMap("stuck", held)), "timeout: 1s")
	w.beginDeletion()
	w.AwaitStalled(shop, "DeletionBlocked", w.named("ConfigMap/stuck"), "example.com/hold", "uninstall-failure-ignore=true")
	w.restart()
	w.annotate("windvane.dev/retry", "1")
	w.Eventually("the successor to try", func() error { return harness.Equal(w.field("Release/shop", ".status.lastHandledRetry"), "1") })
	w.WantHistory(shop, "uninstalling")
	w.patch("ConfigMap/stuck", letGo)
	w.awaitDeletion()
	w.WantHistory(shop)
	w.Must(harness.Equal(w.events(w.Namespace, "GaveUp"), ""))
}

func TestAnUninstallResumesWithoutRunningItsHookAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(configMap("own"), hookJob("name: before", "pre-delete", 0)))
	crash := w.controller.Proxy.On(proxy.Is("delete", "configmaps", ""), proxy.CutAfter())
	w.beginDeletion()
	w.AwaitHit(crash)
	w.restart()
	w.awaitDeletion()
	w.WantHistory(shop)
	w.WantStarts("before", 1)
}

func TestDeletionFinishesWhenNothingWasEverInstalled(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.publish("other", chart())
	for name, ask := range map[string]func(string){
		"no-chart":  func(name string) { w.specify(name) },
		"bad-chart": func(name string) { w.ask(name, chartrepo.Files{"templates/a.yaml": `{{ fail "no" }}`}) },
		"refused":   func(name string) { w.ask(name, chart(configMap("half"), refused)) },
		"no-rights": func(name string) { w.ask(name, chart(service), "serviceAccountName: nobody") },
	} {
		ask(name)
		w.AwaitStalled(name)
		w.Delete(name, harness.Release())
		w.AwaitGone(name, harness.Release())
		w.WantHistory(name)
	}
	w.wantGone("ConfigMap/half")
}

func TestDeletionNeedsNoRepository(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(configMap("own"), hookJob("name: before", "pre-delete", 0)))
	w.Charts.Close()
	w.restart()
	w.uninstall()
	w.wantGone("ConfigMap/own")
	w.WantStarts("before", 1)
}

func TestDeletionFinishesDespiteMalformedAnnotations(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(configMap("own")))
	keys := []string{
		"windvane.dev/give-up-after", "windvane.dev/skip-delete-hooks", "windvane.dev/uninstall-failure-ignore", "windvane.dev/uninstall-delete-retries",
		"helm.sdk.operatorframework.io/uninstall-failure-ignore", "helm.sdk.operatorframework.io/uninstall-delete-retries",
	}
	for _, key := range keys {
		w.annotate(key, "-1 maybe")
	}
	w.uninstall()
	w.wantGone("ConfigMap/own")
	w.awaitReport("InvalidAnnotation", keys...)
}

func TestAMisspeltPolicyDeletesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(claim))
	w.annotate("windvane.dev/deletion-policy", "keep-data")
	w.uninstall()
	w.wantNoDeletes()
	w.awaitReport("InvalidAnnotation", "keep-data", "Orphan")
}

func TestDeletionFinishesWithoutUsableRecords(t *testing.T) {
	t.Parallel()
	const record = "Secret/sh.helm.release.v1.shop.v1"
	for name, damage := range map[string]func(*world){
		"deleted": func(w *world) { w.Delete(w.object(record)) },
		"corrupt": func(w *world) { w.patch(record, `{"data":{"release":"AAAA"}}`) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.deploy(shop, chart(configMap("own"), service))
			w.controller.Kill()
			damage(w)
			w.beginDeletion()
			w.controller = w.StartController()
			w.awaitDeletion()
			w.wantGone("ConfigMap/own", "Service/web", record)
		})
	}
}
