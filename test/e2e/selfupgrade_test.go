//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/test/harness"
)

// It follows "Upgrading and removing" in docs/install.md.
func TestWindvaneUpgradesItself(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	chart := s.ReadChart(windvaneChart)
	s.Publish("windvane", "0.1.0", chart)
	s.Publish("windvane", "0.1.1", chart.With(chartrepo.Files{"Chart.yaml": "appVersion: never-pushed"}))
	s.Publish("windvane", "0.2.0", chart.With(chartrepo.Files{"Chart.yaml": "appVersion: v0.2.0"}))
	values := s.windvaneValues("")
	s.installWindvaneWith(values, "--take-ownership", "--force-conflicts") // of the CRD
	s.addDeployer(true)
	s.Must(pushWindvane(t.Context(), "v0.2.0"))
	deploy := func(version string) {
		s.release("windvane", version, "adopt: true", "deletion: {policy: Orphan}", fmt.Sprintf("values: %q", values))
	}

	installed := s.podUIDs("app.kubernetes.io/name", "windvane")
	deploy("0.1.0")
	s.AwaitReady("windvane")
	s.WantHistory("windvane", "deployed")
	s.Must(harness.Equal(s.podUIDs("app.kubernetes.io/name", "windvane"), installed))

	// A version that cannot start leaves the former one in charge, to report it and to take the correction.
	first := s.awaitLeader(windvaneLease, leader{})
	deploy("0.1.1")
	s.AwaitCondition("windvane", harness.Release(), "Reconciling", metav1.ConditionTrue, "windvane:never-pushed")

	// The rollout ends the process that began it, just before or just after that sees it finished.
	deploy("0.2.0")
	s.AwaitReady("windvane")
	s.WantHistory("windvane", "superseded", "failed", "deployed")
	s.Must(harness.Equal(s.awaitLeader(windvaneLease, first).pod.Spec.Containers[0].Image, images+"/windvane:v0.2.0"))

	s.deleteRelease("windvane")
	s.WantHistory("windvane", "superseded", "failed", "deployed")
	s.awaitRollout("windvane")
}
