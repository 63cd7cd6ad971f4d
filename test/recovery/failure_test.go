package recovery_test

import (
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/harness"
)

var noMigration = chartrepo.Files{"templates/migrate.yaml": ""}

// staysAt checks for a while that the history does not change.
func (s *shop) staysAt(statuses ...string) {
	s.t.Helper()
	s.Consistently("the history", 2*time.Second, func() error { return s.CheckHistory("shop", statuses...) })
}

func TestAFailedHookIsRetriedInTheSameRevisionWithItsEarlierHooksKept(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.installed()
	s.Pods.Finish(node.Named(migrate), 7)
	s.want("values: {tag: v2, policy: hook-succeeded}", "rerunFailedHooks: true")
	s.AwaitStalled("shop", "HookFailed", "pre-upgrade hook Job "+s.Namespace+"/shop-migrate failed", "exit code 7",
		"Retrying in 10s", "kubectl logs -n "+s.Namespace+" job/shop-migrate")
	account := s.UID("shop-migrator", &corev1.ServiceAccount{})
	s.Pods.Hold(node.Named(migrate))

	s.AwaitStarts(migrate, 2)
	s.Must(harness.Equal(s.UID("shop-migrator", &corev1.ServiceAccount{}), account))
	s.Pods.Release(node.Named(migrate))
	s.AwaitReady("shop")
	s.WantHistory("shop", "superseded", "deployed")
}

func TestARetryDoesNotRepeatTheStepsBeforeTheFailedOne(t *testing.T) {
	t.Parallel()
	s := newShop(t, chartrepo.Files{"templates/notify.yaml": `{{ include "job" (dict "name" "shop-notify" "event" "post-upgrade") }}`})
	s.installed()
	s.Pods.Finish(node.Named("shop-notify"), 1)
	s.want("values: {tag: v2}", "onFailure: Halt", "rerunFailedHooks: true")
	s.AwaitStalled("shop", "HookFailed", "It is not retried", "windvane retry shop -n "+s.Namespace)
	s.staysAt("deployed", "failed")

	s.Pods.Release(node.Named("shop-notify"))
	s.retry()
	s.wantUpgradedOnce()
	s.WantStarts("shop-notify", 2)
}

func TestAMigrationThatOutlastsTheTimeoutIsNeverKilled(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.installed()
	s.beginMigration("values: {tag: v2}", "timeout: 1s")
	job := s.UID(migrate, &batchv1.Job{})
	s.AwaitStalled("shop", "HookOverdue")

	s.Publish("shop", "1.0.1", s.chart.With(noMigration))
	s.Apply(s.ReleaseYAML("shop", "1.0.1", "values: {tag: v3}", "timeout: 1s"))
	s.AwaitStalled("shop", "HookOverdue")
	s.staysAt("deployed", "pending-upgrade")
	s.Must(harness.Equal(s.UID(migrate, &batchv1.Job{}), job))

	s.Pods.Release(node.Named(migrate))
	s.AwaitReady("shop")
	s.WantStarts(migrate, 1)
	s.WantHistory("shop", "superseded", "failed", "deployed")
	s.wantImage("shop:v3")
}

func TestRetryAbandonsAnOverdueHook(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.installed()
	s.beginMigration("values: {tag: v2}", "timeout: 1s")
	s.AwaitStalled("shop", "HookOverdue", "windvane retry")

	// The Pod takes its time to stop, and no second migration may run beside it.
	var pods corev1.PodList
	s.Must(s.Client.List(t.Context(), &pods, client.InNamespace(s.Namespace), client.MatchingLabels{batchv1.JobNameLabel: migrate}))
	pod := pods.Items[0].Name
	s.Kubectl("patch", "pod", pod, "--type=json", "-p", `[{"op":"add","path":"/metadata/finalizers/-","value":"example.com/slow"}]`).Run()
	s.retry()
	s.AwaitStalled("shop", "shop-migrate to stop")
	s.WantStarts(migrate, 1)
	s.Patch(pod, &corev1.Pod{}, `{"metadata":{"finalizers":null}}`)
	s.AwaitStarts(migrate, 2)
	s.Pods.Release(node.Named(migrate))
	s.AwaitReady("shop")
	s.WantHistory("shop", "superseded", "deployed")
}

func TestRetryLeavesAHookThatIsOnTime(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.installed()
	s.beginMigration("values: {tag: v2}")
	s.retry()
	s.staysAt("deployed", "pending-upgrade")
	s.Pods.Release(node.Named(migrate))
	s.wantUpgradedOnce()
}

func TestAHookThatCannotStartIsReplacedForANewSpec(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.installed()
	s.want("values: {tag: v2, migrateImage: 'migrate:missing'}")
	s.AwaitCondition("shop", harness.Release(), "Reconciling", metav1.ConditionTrue, "ImagePullBackOff")
	s.want("values: {tag: v2}")
	s.AwaitReady("shop")
	s.WantStarts(migrate, 1)
	s.WantHistory("shop", "superseded", "failed", "deployed")
}

func TestADeletedHookJobIsNoSuccess(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.installed()
	s.beginMigration("values: {tag: v2}")
	s.Delete(migrate, &batchv1.Job{})
	s.AwaitStalled("shop", "HookOutcomeUnknown", "windvane retry")

	s.Pods.Release(node.Named(migrate))
	s.want("values: {tag: v3}")
	s.AwaitStalled("shop", "HookOutcomeUnknown")
	s.staysAt("deployed", "failed")
	s.WantStarts(migrate, 1)

	s.retry()
	s.AwaitReady("shop")
	s.WantStarts(migrate, 2)
	s.wantImage("shop:v3")
}

func TestTheKeyOfAFailedFirstInstallIsKept(t *testing.T) {
	t.Parallel()
	s := newShop(t, installHooks)
	s.StartController()
	s.want("values: {label: not allowed}", "preflight: false")
	s.AwaitStalled("shop", "ObjectRefused")
	key := s.secret("shop-key", "key")

	s.want("values: {label: still not allowed}", "preflight: false")
	s.AwaitHistory("shop", "failed", "failed")
	s.want()
	s.AwaitReady("shop")
	s.Must(harness.Equal(s.secret("shop-key", "key"), key))
	s.WantStarts("shop-prepare", 1)
	s.WantStarts("shop-seed", 1)
	s.WantStarts(migrate, 0)
	s.WantHistory("shop", "failed", "failed", "deployed")
}

func TestARefusedValueGivesOneFailedRevisionAndBacksOff(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.installed()
	s.want("values: {label: not allowed}", "preflight: false")
	s.AwaitStalled("shop", "ObjectRefused", "ConfigMap "+s.Namespace+"/shop", "metadata.labels", "Retrying in 5s")
	s.AwaitStalled("shop", "Retrying in 10s")
	s.WantHistory("shop", "deployed", "failed")
	s.WantStarts(migrate, 1)
}

func TestARolloutThatComesGoodLateCarriesOn(t *testing.T) {
	t.Parallel()
	s := newShop(t, installHooks)
	s.StartController()
	s.want("values: {tag: missing}", "timeout: 1s")
	s.AwaitStalled("shop", "RolloutFailed", "Deployment "+s.Namespace+"/shop", "Pod "+s.Namespace+"/shop-", "ImagePullBackOff", `"wait":false`)
	s.WantHistory("shop", "failed")

	s.Pods.PublishImage("shop:missing")
	s.AwaitReady("shop")
	s.WantHistory("shop", "deployed")
	s.WantStarts("shop-seed", 1)
}

func TestANewSpecEndsARolloutsWait(t *testing.T) {
	t.Parallel()
	s := newShop(t, noMigration)
	s.installed()
	s.want("values: {tag: missing}", "timeout: 1h", "onFailure: Rollback")
	s.AwaitCondition("shop", harness.Release(), "Reconciling", metav1.ConditionTrue, "rolling out")
	s.want("timeout: 1h", "onFailure: Rollback")
	s.AwaitReady("shop")
	s.WantHistory("shop", "superseded", "failed", "deployed")
	s.Must(harness.Equal(s.History("shop")[2].Info.Description, "Upgrade complete"))
}

func TestARollbackHappensOnceForEachInput(t *testing.T) {
	t.Parallel()
	s := newShop(t, noMigration)
	first := s.installed()
	password := s.secret("shop", "password")
	s.want("values: {tag: missing}", "timeout: 1s", "onFailure: Rollback")
	s.AwaitStalled("shop", "RolledBack", "no progress")
	s.wantImage("shop:v1")
	s.Must(harness.Equal(s.secret("shop", "password"), password))
	first.Kill()

	s.StartController()
	s.staysAt("superseded", "failed", "deployed")
	s.Pods.PublishImage("shop:missing")
	s.want("values: {tag: missing}", "onFailure: Rollback")
	s.retry()
	s.AwaitReady("shop")
	s.wantImage("shop:missing")
}

func TestNoRollbackFollowsAMigrationUnlessAllowed(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.installed()
	s.want("values: {tag: missing}", "timeout: 1s", "onFailure: Rollback")
	s.AwaitStalled("shop", "RolloutFailed", "not rolled back, since a pre-upgrade hook has already run")

	// The database stays migrated, though the next revision has no hook.
	s.Publish("shop", "1.0.1", s.chart.With(noMigration))
	s.Apply(s.ReleaseYAML("shop", "1.0.1", "values: {tag: missing}", "timeout: 1s", "onFailure: Rollback"))
	s.AwaitStalled("shop", "revision 3", "not rolled back")

	s.Patch("shop", harness.Release(), `{"spec":{"rollbackAfterMigration":true}}`)
	s.AwaitStalled("shop", "RolledBack")
	s.wantImage("shop:v1")
}

func TestAFailedInstallIsNeverUninstalled(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.StartController()
	s.want("values: {tag: missing}", "timeout: 1s", "onFailure: Rollback")
	s.AwaitStalled("shop", "no deployed revision to roll back to")
	before := s.uids()
	s.Pods.PublishImage("shop:missing")
	s.AwaitReady("shop")
	s.Must(harness.Equal(s.uids(), before))
}

func TestASuspendedReleaseIsLeftAlone(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.installed()
	s.beginMigration("values: {tag: v2}")
	s.want("values: {tag: v2}", "suspend: true")
	s.AwaitCondition("shop", harness.Release(), "Ready", metav1.ConditionFalse, "Suspended")
	s.Pods.Release(node.Named(migrate))
	s.awaitJobEnd(migrate)
	s.AwaitHistory("shop", "deployed", "failed")
	s.staysAt("deployed", "failed")
	s.wantImage("shop:v1")

	s.want("values: {tag: v2}")
	s.wantUpgradedOnce()
}

func TestDeleteHooksRunIfAnEarlierAttemptAtInstallingHasApplied(t *testing.T) {
	t.Parallel()
	s := newShop(t, chartrepo.Files{"templates/migrate.yaml": `
{{ include "job" (dict "name" "shop-migrate" "event" "pre-install,pre-upgrade") }}
---
{{ include "job" (dict "name" "shop-backup" "event" "pre-delete") }}
`})
	s.StartController()
	s.want("values: {tag: missing}", "timeout: 1s")
	s.AwaitStalled("shop", "RolloutFailed")
	s.Pods.Finish(node.Named(migrate), 1)
	s.want("values: {tag: v2}")
	s.AwaitStalled("shop", "HookFailed")

	s.Delete("shop", harness.Release())
	s.AwaitGone("shop", harness.Release())
	s.WantStarts("shop-backup", 1)
}
