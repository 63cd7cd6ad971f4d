package flux

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/harness"
)

func TestABadImageIsRolledBackBeforeEachRetryAndMigratesOnce(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.start()
	const remediation = "upgrade: {timeout: 2s, remediation: {retries: 1}}"
	s.want("shop", remediation)
	s.awaitReady("shop")
	s.want("shop", remediation, "values: {tag: missing}")
	s.awaitStalled("shop", "RolledBack")
	s.WantHistory("shop", "superseded", "failed", "superseded", "failed", "deployed")
	s.wantImage("shop", "shop:v1")
	s.WantStarts("shop-migrate", 2) // one is the install's
	s.Must(harness.Equal(s.helmRelease("shop").Status.UpgradeFailures, 2))
}

func TestOnlyANewRequestRunsAFailedMigrationAgain(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.start()
	s.Pods.Finish(node.Named("shop-migrate"), 1)
	s.want("shop")
	s.awaitStalled("shop", "HookFailed")
	for i, annotation := range []string{"reconcile.fluxcd.io/resetAt", "windvane.dev/retry"} {
		s.patch("shop", `{"metadata": {"annotations": {"`+annotation+`": "`+annotation+`"}}}`)
		s.AwaitStarts("shop-migrate", i+2)
		s.AwaitHistory("shop", "failed")
	}
	s.patch("shop", `{"metadata": {"annotations": {"reconcile.fluxcd.io/resetAt": null}}}`)
	s.suspend("shop")
	s.patch("shop", `{"spec": {"suspend": false}}`)
	s.awaitObserved("shop")
	s.Consistently("the starts", 2*time.Second, func() error { return harness.Equal(s.Pods.Starts("shop-migrate"), 3) })
}

func TestTheUninstallOfARenamedReleaseCanBeGivenUpOn(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.start()
	s.want("shop")
	s.awaitReady("shop")
	s.Patch("shop", &corev1.ConfigMap{}, `{"metadata": {"finalizers": ["example.com/hold"]}}`)
	s.want("shop", "releaseName: store", "uninstall: {timeout: 1s}")
	for _, reason := range []string{"ReleaseRenamed", "DeletionBlocked"} {
		_, command, _ := strings.Cut(s.await("shop", "Stalled", metav1.ConditionTrue, reason).Message, ": kubectl ")
		s.Kubectl(strings.Fields(command)...).Run()
	}
	s.awaitReady("shop", "store.v1")
}
