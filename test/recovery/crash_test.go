package recovery_test

import (
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/harness"
)

func (s *shop) awaitJobEnd(name string) {
	s.t.Helper()
	s.Eventually(name+" to end", func() error {
		var job batchv1.Job
		s.Get(name, &job)
		for _, condition := range job.Status.Conditions {
			if condition.Type == batchv1.JobComplete || condition.Type == batchv1.JobFailed {
				return nil
			}
		}
		return harness.Equal("running", "ended")
	})
}

func (s *shop) wantUpgradedOnce() {
	s.t.Helper()
	s.AwaitReady("shop")
	s.WantStarts(migrate, 1)
	s.WantHistory("shop", "superseded", "deployed")
	s.wantImage("shop:v2")
}

func TestAKillDuringAMigrationIsResumed(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	first := s.installed()
	s.beginMigration("values: {tag: v2}")
	first.Kill()

	second := s.StartController()
	s.AwaitCondition("shop", harness.Release(), "Reconciling", metav1.ConditionTrue, "waiting for pre-upgrade hook")
	s.wantImage("shop:v1")
	second.Kill()

	s.Pods.Release(node.Named(migrate))
	s.awaitJobEnd(migrate)
	s.StartController()
	s.wantUpgradedOnce()
}

func TestAKillDuringTheRolloutIsResumed(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	first := s.installed()
	s.Pods.Hold(node.Image("shop:v2"))
	s.want("values: {tag: v2}")
	s.AwaitStarts("shop", 2)
	password := s.secret("shop", "password")
	first.Kill()

	s.StartController()
	s.Pods.Release(node.Image("shop:v2"))
	s.wantUpgradedOnce()
	s.Must(harness.Equal(s.secret("shop", "password"), password))
}

func TestAnInterruptedInstallStaysAnInstall(t *testing.T) {
	t.Parallel()
	s := newShop(t, installHooks)
	first := s.StartController()
	s.Pods.Hold(node.Image("shop:v1"))
	s.want()
	s.AwaitStarts("shop", 1)
	first.Kill()

	s.Pods.Release(node.Image("shop:v1"))
	s.StartController()
	s.AwaitReady("shop")
	s.WantHistory("shop", "deployed")
	s.WantStarts("shop-prepare", 1)
	s.WantStarts("shop-seed", 1)
	s.WantStarts(migrate, 0)
}

func TestHooksWithOnlyHookSucceededAreRecognisedAfterAKill(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	first := s.installed()
	s.beginMigration("values: {tag: v2, policy: hook-succeeded}")
	account := s.UID("shop-migrator", &corev1.ServiceAccount{})
	first.Kill()

	s.StartController()
	s.AwaitCondition("shop", harness.Release(), "Reconciling", metav1.ConditionTrue, migrate)
	s.Must(harness.Equal(s.UID("shop-migrator", &corev1.ServiceAccount{}), account))
	s.Pods.Release(node.Named(migrate))
	s.wantUpgradedOnce()
	s.AwaitGone(migrate, &batchv1.Job{})
	s.AwaitGone("shop-migrator", &corev1.ServiceAccount{})
}

func TestAJobWithNoTTLToSpareKeepsItsOutcomeWhileTheControllerIsDown(t *testing.T) {
	t.Parallel()
	for name, exitCode := range map[string]int32{"success": 0, "failure": 3} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t)
			first := s.installed()
			s.beginMigration("values: {tag: v2, ttl: 0}", "onFailure: Halt")
			first.Kill()
			s.Pods.Finish(node.Named(migrate), exitCode)
			s.awaitJobEnd(migrate)

			s.StartController()
			if exitCode == 0 {
				s.wantUpgradedOnce()
			} else {
				s.AwaitStalled("shop", "HookFailed", "exit code 3")
				s.WantHistory("shop", "deployed", "failed")
			}
			s.AwaitGone(migrate, &batchv1.Job{}) // its TTL is back
		})
	}
}

func TestAPodHookStartsOnce(t *testing.T) {
	t.Parallel()
	s := newShop(t, chartrepo.Files{"templates/migrate.yaml": `
apiVersion: v1
kind: Pod
metadata:
  name: shop-migrate
  annotations: {helm.sh/hook: pre-upgrade}
spec:
  restartPolicy: Never
  containers: [{name: job, image: "job:v1"}]
`})
	first := s.installed()
	s.beginMigration("values: {tag: v2}")
	first.Kill()
	s.StartController()
	s.Pods.Release(node.Named(migrate))
	s.wantUpgradedOnce()
}

func TestARollbackIsResumed(t *testing.T) {
	t.Parallel()
	s := newShop(t, chartrepo.Files{"templates/migrate.yaml": `{{ include "job" (dict "name" "shop-undo" "event" "pre-rollback") }}`})
	first := s.installed()
	s.Pods.Hold(node.Named("shop-undo"))
	s.want("values: {tag: v2, label: not allowed}", "onFailure: Rollback")
	s.AwaitStarts("shop-undo", 1)
	first.Kill()

	s.StartController()
	s.Pods.Release(node.Named("shop-undo"))
	s.AwaitStalled("shop", "RolledBack", "metadata.labels")
	s.WantStarts("shop-undo", 1)
	s.WantHistory("shop", "superseded", "failed", "deployed")
}
