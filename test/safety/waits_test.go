package safety

import (
	"regexp"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/harness"
)

// follow runs, in a shell, the command that a message suggests for a purpose.
func (w *world) follow(message, purpose string) {
	w.t.Helper()
	found := regexp.MustCompile(`(?m)^  ` + purpose + `[^:]*: (kubectl|windvane) (.*)$`).FindStringSubmatch(message)
	if found == nil {
		w.t.Fatalf("no command %q in: %s", purpose, message)
	}
	program := map[string]harness.Command{"kubectl": w.Kubectl(), "windvane": w.Windvane()}[found[1]].Cmd.Path
	w.Program("/bin/sh", "-c", `"$0" `+found[2], program).Run()
}

func TestEachSuggestedCommandEndsItsStall(t *testing.T) {
	t.Parallel()
	for name, stall := range map[string]func(*world) (reason, purpose string){
		"release exists": func(w *world) (string, string) {
			w.Helm3("install", shop, w.publish(shop, chart(service))).Run()
			w.specify(shop)
			return "ReleaseExists", "to take it over"
		},
		"object exists": func(w *world) (string, string) {
			w.create(service)
			w.ask(shop, chart(service))
			return "ObjectExists", "to take it over"
		},
		"pods wait for a hook": func(w *world) (string, string) {
			w.Pods.Hold(node.Named("web"))
			w.ask(shop, chart(deployment(""), job(hookAt("post-install"), "")), "timeout: 1s")
			return "wait for a post-install", "if the Pods wait"
		},
		"rolled back": func(w *world) (string, string) {
			w.deploy(shop, chart(service))
			w.Pods.Finish(node.Named("migrate"), 1)
			w.ask(shop, chart(service, job(hookAt("pre-upgrade"), "backoffLimit: 0")), "onFailure: Rollback")
			w.AwaitStalled(shop, "RolledBack")
			w.Pods.Release(node.Named("migrate"))
			return "RolledBack", "to try the same inputs again"
		},
		"hook vanished": func(w *world) (string, string) {
			w.Pods.Hold(node.Named("migrate"))
			w.ask(shop, chart(job(hookAt("pre-install"), "")))
			w.AwaitStarts("migrate", 1)
			w.Delete("migrate", &batchv1.Job{})
			w.AwaitStalled(shop, "HookOutcomeUnknown")
			w.Pods.Release(node.Named("migrate"))
			return "HookOutcomeUnknown", "to run it again"
		},
		"helm's hook never ends": func(w *world) (string, string) {
			w.Helm3("install", shop, w.publish(shop, chart(service))).Run()
			w.Pods.Hold(node.Named("migrate"))
			helm := w.Helm3("upgrade", shop, w.publish(shop, chart(service, job(hookAt("pre-upgrade"), "")))).Start()
			w.AwaitStarts("migrate", 1)
			helm.Kill()
			w.ask(shop, chart(service), "adopt: true", "stalePendingAfter: 1s", "timeout: 2s")
			return "OtherOperationInProgress", "if it will never end"
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			reason, purpose := stall(w)
			w.follow(w.AwaitStalled(shop, reason).Message, purpose)
			if name == "pods wait for a hook" {
				w.AwaitStarts("migrate", 1)
				w.Pods.Release(node.Named("web"))
			}
			w.AwaitReady(shop)
		})
	}
}

func TestTheSuggestedCommandEndsAWaitForDependents(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(service), "timeout: 2s")
	w.deploy("other", chart(settings), "dependsOn: [{name: shop}]")
	w.beginDeletion()
	w.follow(w.AwaitStalled(shop, "DependentsRemain").Message, "to give up")
	w.awaitDeletion()
	w.read("Service/web")
}

func TestAWaitForADependencyThatIsNotOnItsWayStalls(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ask(shop, chart(service), "dependsOn: [{name: database}]", "timeout: 2s")
	w.AwaitStalled(shop, "DependencyNotReady", "database, which does not exist")

	w.Pods.Hold(node.Named("web"))
	w.ask("database", chart(deployment("")))
	w.AwaitCondition(shop, harness.Release(), "Reconciling", "True", "database, which is not Ready")
	w.Pods.Release(node.Named("web"))
	w.AwaitReady(shop)
}

func TestAJournalFromALaterGenerationThanTheRestoredOwnersHoldsNothingUp(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(settings))
	record := &w.History(shop)[0].Secret
	journal := record.Annotations["windvane.dev/journal"]
	w.Must(holds(journal, `"generation":1`))
	record.Annotations["windvane.dev/journal"] = strings.Replace(journal, `"generation":1`, `"generation":40`, 1)
	w.Must(w.Client.Update(t.Context(), record))
	w.deploy(shop, chart(service))
	w.WantHistory(shop, "superseded", "deployed")
}

func TestSuspendingInMidUpgradeUnlocksHelmOnceTheHookHasEnded(t *testing.T) {
	t.Parallel()
	for _, then := range []string{"helm", "resume"} {
		t.Run(then, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.deploy(shop, chart(service))
			w.Pods.Hold(node.Named("migrate"))
			w.ask(shop, chart(settings, job(hookAt("pre-upgrade"), "")))
			w.AwaitStarts("migrate", 1)
			w.specify(shop, "suspend: true")
			w.AwaitCondition(shop, harness.Release(), "Ready", "False", "Suspended", "waiting for pre-upgrade hook")
			w.WantHistory(shop, "deployed", "pending-upgrade")
			w.Pods.Release(node.Named("migrate"))
			w.AwaitHistory(shop, "deployed", "failed")
			w.Must(harness.Equal(w.Exists("settings", &corev1.ConfigMap{}), false))
			if then == "helm" {
				w.Helm3("upgrade", shop, w.ChartURL(shop, "1.0.0")).Run()
				return
			}
			w.specify(shop)
			w.AwaitReady(shop)
			w.WantHistory(shop, "superseded", "deployed")
			w.WantStarts("migrate", 1)
		})
	}
}
