package safety

import (
	"testing"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
)

func TestAJobThatFailsAfterItsRevisionIsDeployedIsExplained(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Pods.Hold(node.Named("migrate"))
	w.deploy(shop, chart(job("", "backoffLimit: 0")))
	w.Pods.Finish(node.Named("migrate"), 3)
	w.AwaitStalled(shop, "Unhealthy", w.named("Job/migrate"), "exit code 3")
}
