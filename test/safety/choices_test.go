package safety

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

// choice is one way to say how a deletion is to end.
type choice struct {
	name   string
	choose func(*world)
}

func bySpec(deletion string) choice {
	return choice{"by spec", func(w *world) { w.patch("Release/shop", `{"spec":{"deletion":`+deletion+`}}`) }}
}

func byAnnotation(prefix, name, value string) choice {
	return choice{prefix + " " + name, func(w *world) { w.annotate(prefix+"/"+name, value) }}
}

const ours, operatorSDKs = "windvane.dev", "helm.sdk.operatorframework.io"

// tryChoices makes each choice before a deletion that would stall, and again after it has.
// block sets the scene, and returns what to check once the Release has gone.
func tryChoices(t *testing.T, choices []choice, stallsOn string, block func(*world) (check func())) {
	t.Helper()
	for _, c := range choices {
		for _, when := range []string{"before", "after"} {
			t.Run(c.name+" "+when, func(t *testing.T) {
				t.Parallel()
				w := newWorld(t)
				check := block(w)
				if when == "after" {
					w.beginDeletion()
					w.AwaitStalled(shop, stallsOn)
				}
				c.choose(w)
				if when == "before" {
					w.beginDeletion()
				}
				w.awaitDeletion()
				check()
			})
		}
	}
}

func failingHook() chartrepo.Files {
	return chart(deployment(""), hookJob("name: before", "pre-delete", 1))
}

func TestOrphanLeavesAPlainHelmRelease(t *testing.T) {
	t.Parallel()
	tryChoices(t, []choice{bySpec(`{"policy":"Orphan"}`), byAnnotation(ours, "deletion-policy", "Orphan")}, "HookFailed", func(w *world) func() {
		w.deploy(shop, failingHook())
		wantSame := w.remember("Deployment/web")
		return func() {
			w.Must(harness.Equal(w.History(shop)[0].Secret.Labels["windvane.dev/owner-name"], ""))
			w.Helm3("upgrade", shop, w.ChartURL(shop, w.version(shop))).Run()
			wantSame()
		}
	})
}

func TestKeepDataKeepsAllThatMayHoldData(t *testing.T) {
	t.Parallel()
	tryChoices(t, []choice{bySpec(`{"policy":"KeepData"}`), byAnnotation(ours, "deletion-policy", "KeepData")}, "DeletionBlocked", func(w *world) func() {
		space := w.Namespace + "-own"
		w.deploy(shop, chart(claim, secret, w.crd(), w.widget("one", ""), namespace(space), deployment("")))
		wantSame := w.remember("PersistentVolumeClaim/data", "Secret/key", w.crdID(), "Widget/one", "Namespace/"+space)
		w.controller.Proxy.On(proxy.Is("delete", "widgets", ""), proxy.Fail(http.StatusForbidden))
		return func() {
			wantSame()
			w.wantGone("Deployment/web")
			w.WantHistory(shop)
			w.awaitReport("Uninstalled", "Kept", w.named("Secret/key"), "Namespace "+space)
		}
	})
}

func TestKeepDataEndsTheWaitForACustomResource(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(claim, w.crd(), w.widget("one", "", held), configMap("own")))
	wantSame := w.remember("PersistentVolumeClaim/data", w.crdID())
	w.beginDeletion()
	w.Eventually("the wait to begin", func() error { return holds(w.field("Release/shop", ".status.conditions"), "example.com/hold") })
	w.annotate("windvane.dev/deletion-policy", "KeepData")
	w.awaitDeletion()
	w.wantGone("ConfigMap/own")
	wantSame()
}

func TestKeepDataIsNotKeptWaitingByABackoff(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(secret))
	w.controller.Proxy.On(proxy.Is("delete", "secrets", "key"), proxy.Fail(http.StatusForbidden))
	w.beginDeletion()
	w.failUntil(8)
	w.AwaitStalled(shop, "Retrying in 10m")
	w.annotate("windvane.dev/deletion-policy", "KeepData")
	w.awaitDeletion()
}

// failUntil has a failing uninstall retried at once until it has failed so often.
func (w *world) failUntil(failures int) {
	w.t.Helper()
	for {
		w.AwaitStalled(shop)
		release := harness.Release()
		w.Get(shop, release)
		sofar := release.Status.Operation.Failures
		if sofar >= failures {
			return
		}
		w.annotate("windvane.dev/retry", fmt.Sprint(sofar))
		w.Eventually("another failure", func() error {
			w.Get(shop, release)
			return harness.Equal(release.Status.Operation.Failures > sofar, true)
		})
	}
}

func TestAFailingPreDeleteHookHoldsWorkloadsUntilItIsSkipped(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, failingHook())
	wantSame := w.remember("Deployment/web")
	w.beginDeletion()
	w.AwaitStalled(shop, "HookFailed", w.named("Job/before"), "skip-delete-hooks=true")
	wantSame()
	w.annotate("windvane.dev/skip-delete-hooks", "true")
	w.awaitDeletion()
	w.wantGone("Deployment/web")
}

func TestDeleteHooksCanBeSkipped(t *testing.T) {
	t.Parallel()
	tryChoices(t, []choice{bySpec(`{"skipHooks":true}`), byAnnotation(ours, "skip-delete-hooks", "true")}, "HookFailed", func(w *world) func() {
		w.deploy(shop, chart(configMap("own"), hookJob("name: before", "pre-delete", 1), hookJob("name: after", "post-delete", 0)))
		return func() {
			w.wantGone("ConfigMap/own")
			w.WantHistory(shop)
			w.WantStarts("after", 0)
		}
	})
}

func TestGivingUpListsAllThatIsLeft(t *testing.T) {
	t.Parallel()
	tryChoices(t, []choice{
		bySpec(`{"giveUpAfter":"1s"}`), byAnnotation(ours, "give-up-after", "1s"),
		byAnnotation(ours, "uninstall-failure-ignore", "true"), byAnnotation(operatorSDKs, "uninstall-failure-ignore", "true"),
		byAnnotation(ours, "uninstall-delete-retries", "1"), byAnnotation(operatorSDKs, "uninstall-delete-retries", "1"),
	}, "DeletionBlocked", func(w *world) func() {
		objects, left := []string{service}, []string{}
		for i := range 12 { // more than one event holds
			objects, left = append(objects, configMap(fmt.Sprintf("stuck%02d", i))), append(left, w.named(fmt.Sprintf("ConfigMap/stuck%02d", i)))
		}
		w.deploy(shop, chart(objects...))
		w.controller.Proxy.On(proxy.Is("delete", "configmaps", ""), proxy.Fail(http.StatusInternalServerError))
		return func() {
			w.awaitReport("GaveUp", left...)
			w.wantGone("Service/web")
			w.WantHistory(shop, "failed")
		}
	})
}

// The command that a stalled deletion suggests has to work, whatever it is stalled on.
func TestEveryKindOfBlockCanBeGivenUpOn(t *testing.T) {
	t.Parallel()
	for name, block := range map[string]func(*world){
		"foreign finalizer": func(w *world) { w.deploy(shop, chart(configMap("stuck", held)), "timeout: 1s") },
		"failed hook":       func(w *world) { w.deploy(shop, chart(configMap("stuck"), hookJob("name: before", "pre-delete", 1))) },
		"endless delete hook": func(w *world) {
			w.Pods.Hold(node.Named("before"))
			w.deploy(shop, chart(configMap("stuck"), hookJob("name: before", "pre-delete", 0)), "timeout: 1s")
		},
		"endless install hook": func(w *world) {
			w.Pods.Hold(node.Named("setup"))
			w.ask(shop, chart(configMap("stuck"), hookJob("name: setup", "post-install", 0)), "timeout: 1s")
			w.AwaitStarts("setup", 1)
		},
		"unavailable API": func(w *world) {
			w.deploy(shop, chart(configMap("stuck")), "timeout: 1s")
			w.controller.Proxy.On(proxy.Is("", "configmaps", ""), proxy.Fail(http.StatusServiceUnavailable))
		},
		"lost rights": func(w *world) {
			w.create(account()...)
			w.deploy(shop, chart(configMap("stuck")), asDeployer)
			w.Delete(w.object("RoleBinding/deployer"))
			w.awaitNoRights()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			block(w)
			w.beginDeletion()
			w.AwaitStalled(shop, "windvane.dev/uninstall-failure-ignore=true")
			w.annotate("windvane.dev/uninstall-failure-ignore", "true")
			w.awaitDeletion()
			w.awaitReport("GaveUp", w.named("ConfigMap/stuck"))
		})
	}
}

func TestAnEndlessDeleteHookCanBeSkipped(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Pods.Hold(node.Named("before"))
	w.deploy(shop, chart(configMap("own"), hookJob("name: before", "pre-delete", 0)), "timeout: 1s")
	w.beginDeletion()
	w.AwaitStalled(shop, "HookOverdue", "skip-delete-hooks=true")
	w.annotate("windvane.dev/skip-delete-hooks", "true")
	w.awaitDeletion()
	w.wantGone("ConfigMap/own")
}

func TestTheCountOfRetriesSurvivesARestart(t *testing.T) {
	t.Parallel()
	for _, records := range []string{"kept", "lost"} {
		t.Run("records "+records, func(t *testing.T) {
			const retries = 4
			t.Parallel()
			w := newWorld(t)
			w.deploy(shop, chart(configMap("stuck")))
			w.annotate("windvane.dev/uninstall-delete-retries", fmt.Sprint(retries))
			w.controller.Kill()
			if records == "lost" {
				w.Delete(w.object("Secret/sh.helm.release.v1.shop.v1"))
			}
			w.beginDeletion()
			start := func() *proxy.Rule {
				p := w.NewProxy("")
				fault := p.On(proxy.Is("delete", "configmaps", ""), proxy.Fail(http.StatusForbidden))
				w.controller = w.StartControllerWith(harness.ControllerOptions{Proxy: p})
				return fault
			}
			first := start()
			w.failUntil(retries) // the next try is then 40 seconds away
			w.controller.Kill()
			w.annotate("windvane.dev/retry", "last")
			second := start()
			w.awaitDeletion()
			w.Must(harness.Equal([2]int{first.Hits(), second.Hits()}, [2]int{retries, 1}))
			w.awaitReport("GaveUp", w.named("ConfigMap/stuck"))
		})
	}
}
