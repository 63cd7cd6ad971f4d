package safety

import (
	"fmt"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

// pastFirstRetry is longer than the pause before a failed hook's first retry.
const pastFirstRetry = 12 * time.Second

const runOnce = `restartPolicy: Never, containers: [{name: job, image: job}]`

// job is called migrate. metadata and spec are more entries for those two maps.
func job(metadata, spec string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, %s}, spec: {template: {spec: {%s} }, %s} }`, metadata, runOnce, spec)
}

func hookAt(events string, more ...string) string {
	return fmt.Sprintf("annotations: {helm.sh/hook: %q%s}", events, entries(more))
}

func (w *world) staysAtStarts(name string, starts int, period time.Duration) {
	w.t.Helper()
	w.Consistently("the starts of "+name, period, func() error { return harness.Equal(w.Pods.Starts(name), starts) })
}

func TestAFailedHookThatIsAllowedOneTryRunsAgainOnlyOnRequest(t *testing.T) {
	t.Parallel()
	const policy = `podFailurePolicy: {rules: [{action: FailJob, onExitCodes: {operator: In, values: [1]} }]}`
	for name, hook := range map[string]string{
		"no backoff":     job(hookAt("pre-install"), "backoffLimit: 0"),
		"failure policy": job(hookAt("pre-install"), policy),
		"bare pod":       `{apiVersion: v1, kind: Pod, metadata: {name: migrate, ` + hookAt("pre-install") + `}, spec: {` + runOnce + `} }`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.Pods.Finish(node.Named("migrate"), 1)
			w.ask(shop, chart(hook, configMap("settings")))
			stalled := w.AwaitStalled(shop, "HookFailed", "not run again unasked")

			// Neither a restart, nor an edit that changes no input, nor a suspension is a request.
			w.restart()
			w.specify(shop, "suspend: true")
			w.AwaitCondition(shop, harness.Release(), "Ready", "False", "Suspended")
			w.specify(shop, "timeout: 4m")
			w.staysAtStarts("migrate", 1, pastFirstRetry)

			w.Pods.Release(node.Named("migrate"))
			w.follow(stalled.Message, "to retry")
			w.AwaitReady(shop)
			w.WantStarts("migrate", 2)
			w.WantHistory(shop, "deployed")
		})
	}
}

func TestAFailedHookIsRetriedWhereThatIsSafeOrWanted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ hook, spec string }{
		"backoff": {job(hookAt("pre-install"), "backoffLimit: 1"), ""},
		"by spec": {job(hookAt("pre-install"), "backoffLimit: 0"), "rerunFailedHooks: true"},
		"a test":  {job(hookAt("test"), "backoffLimit: 0"), "tests: Require"},
		"no pod":  {strings.Replace(job(hookAt("pre-install"), "backoffLimit: 0, activeDeadlineSeconds: 5"), "restartPolicy", "serviceAccountName: late, restartPolicy", 1), ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.Pods.Finish(node.Named("migrate"), 1)
			w.ask(shop, chart(c.hook, configMap("settings")), c.spec)
			w.AwaitStalled(shop, "Retrying in")
			w.Pods.Release(node.Named("migrate"))
			w.create(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: late} }`)
			w.AwaitReady(shop)
		})
	}
}

func TestAnOwnerThatIsMadeAgainDoesNotRerunAFailedHook(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Pods.Finish(node.Named("migrate"), 1)
	w.ask(shop, chart(job(hookAt("pre-install"), "backoffLimit: 0")))
	w.AwaitStalled(shop, "HookFailed")
	w.annotate("windvane.dev/deletion-policy", "Orphan")
	w.uninstall()
	w.specify(shop, "adopt: true")
	w.AwaitStalled(shop, "HookFailed")
	w.WantStarts("migrate", 1)
}

func TestAFailedDeleteHookThatIsAllowedOneTryIsNotRunAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(hookJob("name: backup", "pre-delete", 1), configMap("settings")))
	w.beginDeletion()
	stalled := w.AwaitStalled(shop, "HookFailed")
	w.staysAtStarts("backup", 1, pastFirstRetry)
	w.follow(stalled.Message, "to skip the hooks")
	w.awaitDeletion()
}

func TestAJobOfTheManifestIsMadeOnceWhateverItsTTLDoes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ask(shop, chart(job("", "ttlSecondsAfterFinished: 0"), refused), "preflight: false")
	w.AwaitStalled(shop, "ObjectRefused")
	w.AwaitStarts("migrate", 1)
	w.AwaitGone("migrate", &batchv1.Job{})
	w.restart()
	w.awaitFailures(3)
	w.WantStarts("migrate", 1)

	// The next revision makes it again, as in Helm.
	w.deploy(shop, chart(job("", "ttlSecondsAfterFinished: 0")))
	w.AwaitStarts("migrate", 2)
	w.AwaitGone("migrate", &batchv1.Job{})
}

func TestAJobWithATTLIsMadeOnceAcrossACrashAtItsCreation(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	crash := w.controller.Proxy.On(proxy.Is("patch", "jobs", "migrate"), proxy.CutAfter())
	w.ask(shop, chart(job("", "ttlSecondsAfterFinished: 0")))
	w.AwaitHit(crash)
	w.controller.Kill()
	w.Eventually("the Job to end", func() error { return harness.Equal(w.field("Job/migrate", ".status.succeeded"), "1") })
	w.controller = w.StartController()
	w.AwaitReady(shop)
	w.AwaitGone("migrate", &batchv1.Job{})
	w.WantStarts("migrate", 1)
}

func TestAFailedJobOfTheManifestIsNoSuccessOnceItsTTLHasRemovedIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Pods.Finish(node.Named("migrate"), 1)
	w.Pods.Hold(node.Named("web"))
	w.ask(shop, chart(job("", "backoffLimit: 0, ttlSecondsAfterFinished: 0"), deployment("")))
	stalled := w.AwaitStalled(shop, "JobFailed")
	w.Pods.Release(node.Named("web"))
	w.AwaitGone("migrate", &batchv1.Job{})
	w.Consistently("the failure", pastFirstRetry/2, func() error { return w.CheckHistory(shop, "failed") })

	w.Pods.Release(node.Named("migrate"))
	w.follow(stalled.Message, "to retry")
	w.AwaitReady(shop)
	w.AwaitStarts("migrate", 2)
}

func (w *world) awaitFailures(count int) {
	w.t.Helper()
	w.Eventually("more failures", func() error {
		release := harness.Release()
		w.Get(shop, release)
		return harness.Equal(release.Status.Operation != nil && release.Status.Operation.Failures >= count, true)
	})
}

func TestLostRecordsRunNoInstallHookAgainThoughOnlyDataIsLeft(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(secret, configMap("settings"), job(hookAt("post-install"), "")))
	w.controller.Kill()
	w.Delete(w.object("ConfigMap/settings"))
	w.Must(w.Client.DeleteAllOf(t.Context(), &corev1.Secret{}, client.InNamespace(w.Namespace), client.MatchingLabels{"owner": "helm"}))
	w.controller = w.StartController()
	w.AwaitHistory(shop, "deployed")
	w.WantStarts("migrate", 1)
}

func TestAHookThatMayNotBeReplacedIsNotRunOverItsEarlierSuccess(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	files := chart(job(hookAt("pre-install,pre-upgrade", "helm.sh/hook-delete-policy: hook-failed"), ""))
	w.deploy(shop, files)
	w.ask(shop, files)
	stalled := w.AwaitStalled(shop, "forbids replacing")
	w.WantStarts("migrate", 1)
	w.follow(stalled.Message, "to let it run again")
	w.AwaitReady(shop)
	w.WantStarts("migrate", 2)
}

func TestMoreHooksThanAJournalHoldsAreRefusedBeforeAnyRuns(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ask(shop, chart(job(hookAt("pre-install"), ""), "{{ range until 501 }}\n---\n"+configMap(`"c{{ . }}"`, hookAt("pre-delete"))+"\n{{ end }}"))
	w.AwaitStalled(shop, "RenderFailed", "uninstall", "limit of 500")
	w.WantHistory(shop)
}

func TestAHelmRollbackAfterAFailedMigrationDoesNotRunItAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(service))
	w.Pods.Finish(node.Named("migrate"), 1)
	w.ask(shop, chart(service, settings, job(hookAt("pre-upgrade"), "backoffLimit: 0")))
	w.AwaitStalled(shop, "HookFailed")
	w.Helm3("rollback", shop, "1").Run()
	stalled := w.AwaitStalled(shop, "Another tool has replaced revision 2")
	w.WantStarts("migrate", 1)
	w.Pods.Release(node.Named("migrate"))
	w.follow(stalled.Message, "to retry")
	w.AwaitReady(shop)
}

func TestAJobThatFailsWhileTheReleaseIsSuspendedIsStillSeenToHaveFailed(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Pods.Hold(node.Named("migrate"))
	w.Pods.Hold(node.Named("web"))
	files := chart(job("", "backoffLimit: 0, ttlSecondsAfterFinished: 0"), deployment(""))
	w.ask(shop, files)
	w.AwaitStarts("migrate", 1)
	w.specify(shop, "suspend: true")
	w.AwaitCondition(shop, harness.Release(), "Ready", "False", "Suspended")
	w.Pods.Finish(node.Named("migrate"), 1)
	w.awaitField("Job/migrate", `.status.conditions[?(@.type=="Failed")].status`, "True")
	w.Pods.Release(node.Named("web"))
	w.specify(shop)
	w.AwaitStalled(shop, "JobFailed")
}

func TestNewInputsRunAFailedJobOfTheManifestAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Pods.Finish(node.Named("migrate"), 1)
	w.Pods.Hold(node.Named("web"))
	w.ask(shop, chart(job("", "backoffLimit: 0"), deployment("")))
	w.AwaitStalled(shop, "JobFailed")
	w.Pods.Release(node.Named("migrate"))
	w.deploy(shop, chart(job("", "backoffLimit: 0")))
	w.AwaitStarts("migrate", 2)
}
