package recovery_test

import (
	"net/http"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

// withEachHelm runs a scenario once with the Helm 3 CLI and once with Helm 4.
func withEachHelm(t *testing.T, story func(s *shop, helm func(...string) harness.Command)) {
	t.Helper()
	for name, helm := range map[string]func(*harness.Scenario, ...string) harness.Command{
		"helm3": (*harness.Scenario).Helm3, "helm4": (*harness.Scenario).Helm4,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t)
			story(s, func(args ...string) harness.Command { return helm(s.Scenario, args...) })
		})
	}
}

func (s *shop) wantText(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func TestTheHelmCLIWorksOnWindvanesReleases(t *testing.T) {
	t.Parallel()
	withEachHelm(t, func(s *shop, helm func(...string) harness.Command) {
		c := s.installed()
		s.want("values: {tag: v2}")
		s.AwaitReady("shop")
		c.Kill()

		s.wantText(helm("list").Run(), "shop-1.0.0", "deployed")
		s.wantText(helm("history", "shop").Run(), "superseded", "Install complete", "Upgrade complete")
		s.wantText(helm("get", "all", "shop").Run(), "REVISION: 2", "tag: v2", "migrateImage: migrate:v1", "kind: Deployment", "name: shop-migrate")
		helm("upgrade", "shop", s.ChartURL("shop", "1.0.0"), "--set", "tag=v3").Run()
		s.wantImage("shop:v3")
		helm("rollback", "shop", "1").Run()
		s.wantImage("shop:v1")
		helm("uninstall", "shop").Run()
		s.WantHistory("shop")
		s.AwaitGone("shop", &corev1.ConfigMap{})
	})
}

func TestALiveHelmUpgradeIsWaitedFor(t *testing.T) {
	t.Parallel()
	withEachHelm(t, func(s *shop, helm func(...string) harness.Command) {
		s.installed()
		s.Pods.Hold(node.Named(migrate))
		theirs := helm("upgrade", "shop", s.ChartURL("shop", "1.0.0"), "--set", "tag=theirs").Start()
		s.AwaitStarts(migrate, 1)
		record, job := s.History("shop")[1].Secret.ResourceVersion, s.UID(migrate, &batchv1.Job{})

		// Its record is past this age at once, so only its running hook shows that it lives.
		s.want("values: {tag: v2}", "stalePendingAfter: 0s")
		s.AwaitCondition("shop", harness.Release(), "Reconciling", metav1.ConditionTrue, "OtherOperationInProgress", "shop-migrate is running")
		s.want("values: {tag: v2}", "stalePendingAfter: 0s", "timeout: 1s")
		s.AwaitStalled("shop", "OtherOperationInProgress", "kubectl delete -n "+s.Namespace+" job/shop-migrate")
		s.want("values: {tag: v2}")
		s.AwaitCondition("shop", harness.Release(), "Reconciling", metav1.ConditionTrue, "its record changed")
		s.Must(harness.Equal(s.History("shop")[1].Secret.ResourceVersion, record))
		s.Must(harness.Equal(s.UID(migrate, &batchv1.Job{}), job))

		s.Pods.Release(node.Named(migrate))
		s.Must(theirs.Wait())
		s.AwaitReady("shop")
		s.WantHistory("shop", "superseded", "superseded", "deployed")
		s.wantImage("shop:v2")
	})
}

func TestAHigherRevisionFromHelmRollbackIsYieldedTo(t *testing.T) {
	t.Parallel()
	withEachHelm(t, func(s *shop, helm func(...string) harness.Command) {
		s.installed()
		s.beginMigration("values: {tag: v2}")
		job := s.UID(migrate, &batchv1.Job{})
		helm("rollback", "shop", "1").Run()
		s.AwaitHistory("shop", "superseded", "failed", "deployed")
		s.staysAt("superseded", "failed", "deployed")
		s.Must(harness.Equal(s.UID(migrate, &batchv1.Job{}), job))

		s.Pods.Release(node.Named(migrate))
		s.AwaitReady("shop")
		s.WantHistory("shop", "superseded", "failed", "superseded", "deployed")
		s.wantImage("shop:v2")
	})
}

func TestWhatAFailedRevisionAppliedIsPrunedThoughHelmUpgradesOverIt(t *testing.T) {
	t.Parallel()
	s := newShop(t, noMigration, chartrepo.Files{"templates/extra.yaml": `{{ if .Values.extra }}{apiVersion: v1, kind: ServiceAccount, metadata: {name: extra}}{{ end }}`})
	c := s.installed()
	c.Proxy.On(proxy.Is("patch", "releases/status", ""), proxy.Fail(http.StatusServiceUnavailable)) // so only the journal knows of it
	s.want("values: {extra: true, label: not allowed}", "onFailure: Halt")
	s.AwaitHistory("shop", "deployed", "failed")
	c.Kill()
	s.Helm3("upgrade", "shop", s.ChartURL("shop", "1.0.0"), "--set", "tag=theirs").Run()
	s.Helm3("upgrade", "shop", s.ChartURL("shop", "1.0.0"), "--set", "tag=theirs-again").Run()
	s.Get("extra", &corev1.ServiceAccount{})

	s.want()
	s.StartController()
	s.AwaitReady("shop")
	s.AwaitGone("extra", &corev1.ServiceAccount{})
}

func TestRetryAbandonsAnOverdueHookThatHelmRollbackHasOvertaken(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.installed()
	s.beginMigration("values: {tag: v2}", "timeout: 1s")
	s.Helm3("rollback", "shop", "1").Run()
	s.AwaitHistory("shop", "superseded", "failed", "deployed")
	s.AwaitStalled("shop", "HookOverdue", "windvane retry")

	s.Windvane("retry", "shop").Run()
	s.AwaitStarts(migrate, 2)
	s.Pods.Release(node.Named(migrate))
	s.AwaitReady("shop")
	s.WantStarts(migrate, 2)
	s.wantImage("shop:v2")
}

func TestWhatAFailedRevisionAppliedIsPrunedThoughHelmHasDeployedTheSpec(t *testing.T) {
	t.Parallel()
	s := newShop(t, noMigration, chartrepo.Files{"templates/extra.yaml": `{{ if .Values.extra }}{apiVersion: v1, kind: ServiceAccount, metadata: {name: extra}}{{ end }}`})
	s.installed()
	s.want("values: {extra: true, label: not allowed}", "onFailure: Halt")
	s.AwaitStalled("shop", "ObjectRefused")
	s.want("values: {tag: v3}", "suspend: true")
	s.AwaitCondition("shop", harness.Release(), "Ready", metav1.ConditionFalse, "Suspended")
	s.Helm3("upgrade", "shop", s.ChartURL("shop", "1.0.0"), "--set", "tag=v3").Run()
	s.Get("extra", &corev1.ServiceAccount{})

	s.want("values: {tag: v3}")
	s.AwaitReady("shop")
	s.WantHistory("shop", "superseded", "failed", "deployed")
	s.AwaitGone("extra", &corev1.ServiceAccount{})
}
