package recovery_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

func (s *shop) awaitLog(c *harness.Controller, text string) {
	s.t.Helper()
	s.Eventually("the log line "+text, func() error { return harness.Equal(strings.Contains(c.Log(), text), true) })
}

func TestAFrozenLeaderDoesNoHarmWhenItWakes(t *testing.T) {
	t.Parallel()
	election := []string{"--leader-elect", "--leader-election-lease-duration=5s", "--leader-election-renew-deadline=4s"}
	s := newShop(t)
	first := s.installed(election...)
	// It is frozen with the migration's creation on its way, which lands only after its successor's.
	late := first.Proxy.On(proxy.Is("create", "jobs", ""), proxy.Hold())
	s.want("values: {tag: v2, policy: hook-succeeded}")
	s.AwaitHit(late)
	first.Freeze()

	s.StartController(election...)
	s.AwaitReady("shop")
	s.Publish("shop", "1.0.1", s.chart.With(noMigration))
	s.Apply(s.ReleaseYAML("shop", "1.0.1", "values: {tag: v3}"))
	s.AwaitReady("shop")

	late.Remove()
	first.Thaw()
	s.awaitLog(first, "Standing by")
	s.staysAt("superseded", "superseded", "deployed")
	s.WantStarts(migrate, 1)
	s.wantImage("shop:v3")
}

func TestALateApplyIsRepaired(t *testing.T) {
	t.Parallel()
	s := newShop(t, noMigration)
	first := s.installed()
	late := first.Proxy.On(proxy.Is("patch", "configmaps", ""), proxy.Hold())
	s.want("values: {tag: v2}", "drift: {mode: Ignore}")
	s.AwaitHit(late)
	first.Freeze()

	second := s.StartController()
	s.want("values: {tag: v3}", "drift: {mode: Ignore}")
	s.AwaitReady("shop")
	late.Remove()
	s.awaitLog(second, "DriftCorrected")
	first.Thaw()
	s.staysAt("superseded", "failed", "deployed")
	// The woken process goes on to apply the Deployment, and that repair may still be on its way.
	s.Eventually("the late writes to be repaired", func() error {
		const tagAndImage = "jsonpath={.items[0].data.tag} {.items[1].spec.template.spec.containers[0].image}"
		return harness.Equal(s.Kubectl("get", "configmap/shop", "deployment/shop", "-o", tagAndImage).Run(), "v3 shop:v3")
	})
}

func TestSIGTERMHandsOverAndFailsNoRelease(t *testing.T) {
	t.Parallel()
	// A successor that had to wait for this Lease to run out would outlast the test.
	election := []string{"--leader-elect", "--leader-election-lease-duration=1h", "--leader-election-renew-deadline=30m"}
	s := newShop(t)
	first := s.installed(election...)
	second := s.StartController(election...)
	stuck := first.Proxy.On(proxy.Is("patch", "deployments", ""), proxy.Hold())
	s.want("values: {tag: v2}", "onFailure: Halt")
	s.AwaitHit(stuck)
	if writes := second.Proxy.Requests(proxy.Writes); len(writes) > 0 {
		t.Errorf("the standby wrote: %v", writes)
	}
	first.Terminate()
	s.wantUpgradedOnce()
	var lease coordinationv1.Lease
	s.Get("windvane", &lease)
	s.Must(harness.Equal(*lease.Spec.LeaseTransitions, 1))
}

func TestTwoProcessesWithNoElectionDoNoHarm(t *testing.T) {
	t.Parallel()
	const upgrades = 4
	s := newShop(t, installHooks)
	s.StartController()
	lagging := s.NewProxy("")
	lagging.On(proxy.Any, proxy.DelayEvents(300*time.Millisecond))
	s.StartControllerWith(harness.ControllerOptions{Proxy: lagging})
	s.installed()
	for i := range upgrades {
		s.Pods.Hold(node.Named(migrate))
		s.want(fmt.Sprintf("values: {tag: t%d}", i), "onFailure: Halt")
		s.AwaitStarts(migrate, i+1)
		s.Pods.Release(node.Named(migrate))
		s.AwaitCondition("shop", harness.Release(), "Ready", metav1.ConditionTrue, fmt.Sprint("Revision ", i+2))
	}
	s.staysAt("superseded", "superseded", "superseded", "superseded", "deployed")
	s.WantStarts(migrate, upgrades)
	s.WantStarts("shop-prepare", 1)
	s.WantStarts("shop-seed", 1)
	s.wantImage(fmt.Sprint("shop:t", upgrades-1))
}
