package flux

import (
	"testing"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/flux/fluxsim"
	"github.com/windvane-dev/windvane/test/harness"
)

func TestTheDigestForHelmControllerCoversHooksLastRuns(t *testing.T) {
	t.Parallel()
	s := newBareScenario(t)
	s.settleAsFlux()
	s.start()
	wantLastRun := func(want string) {
		t.Helper()
		history := s.History("shop")
		for _, hook := range history[len(history)-1].Hooks {
			if hook.Name == "shop-migrate" {
				s.Must(harness.Equal(hook.LastRun.Phase, want))
			}
		}
		s.wantHandOver("")
	}
	s.Pods.Finish(node.Named("shop-migrate"), 1)
	s.want("shop", "values: {tag: v2}")
	s.AwaitCondition("shop", fluxsim.HelmRelease(), "Released", "False", "shop-migrate")
	wantLastRun("Failed")

	s.Pods.Release(node.Named("shop-migrate"))
	s.Windvane("retry", "hr/shop").Run()
	s.awaitReady("shop", "UpgradeSucceeded")
	wantLastRun("Succeeded")
}
