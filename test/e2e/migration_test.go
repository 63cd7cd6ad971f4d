//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/windvane-dev/windvane/test/harness"
)

func (s *scenario) sql(statements string) string {
	s.t.Helper()
	return strings.TrimSpace(s.Kubectl("exec", "ledger-0", "--", "psql", "--host=127.0.0.1", "-Atc", statements).Run())
}

// Each run of the chart's migration adds a row and multiplies the balance by ten. It then waits to be told to end.
func TestAMigrationRunsOnceWhateverEndsTheController(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.Publish("ledger", "1.0.0", s.ReadChart("testdata/ledger"))
	s.installWindvane("resources: {limits: {memory: 256Mi}}")
	s.addDeployer(false)
	deploy := func(step int) {
		s.release("ledger", "1.0.0", fmt.Sprintf("values: {image: %s/postgres:1, step: %d}", images, step))
	}
	deploy(0)
	s.AwaitReady("ledger")
	s.sql(`CREATE TABLE accounts AS SELECT 7 AS balance; CREATE TABLE migrations (step int); CREATE TABLE may_end (step int)`)
	database := s.UID("ledger-0", &corev1.Pod{})

	var steps []string
	for i, c := range []struct {
		name    string
		disrupt func(leading *corev1.Pod)
		// endsAtOnce lets the migration end without waiting for a successor.
		endsAtOnce bool
	}{
		{name: "the leader is deleted", disrupt: s.deletePod},
		{name: "the leader is evicted", disrupt: s.evict},
		{name: "both replicas are force-deleted", disrupt: s.forceDeleteReplicas, endsAtOnce: true},
		{name: "the leader is OOM-killed", disrupt: s.exhaustMemory, endsAtOnce: true},
	} {
		step := i + 1
		steps = append(steps, strconv.Itoa(step))
		t.Logf("step %d: %s", step, c.name)
		deploy(step)
		s.Eventually("the migration to commit", func() error { return harness.Equal(s.sql("SELECT max(step) FROM migrations"), steps[i]) })

		c.disrupt(s.awaitLeader(windvaneLease, leader{}).pod)
		if !c.endsAtOnce {
			s.awaitEvent("Resumed", fmt.Sprintf("revision %d", step+1))
		}
		s.wantStep(step - 1)
		s.sql(fmt.Sprintf("INSERT INTO may_end VALUES (%d)", step))

		s.AwaitReady("ledger")
		s.wantStep(step)
		s.Must(harness.Equal(s.sql("SELECT step FROM migrations ORDER BY step"), strings.Join(steps, "\n")))
		s.Must(harness.Equal(s.sql("SELECT balance FROM accounts"), "7"+strings.Repeat("0", step)))
		s.WantHistory("ledger", append(slices.Repeat([]string{"superseded"}, step), "deployed")...)
	}
	s.Must(harness.Equal(s.UID("ledger-0", &corev1.Pod{}), database))

	s.deleteRelease("ledger")
	s.AwaitGone("ledger-0", &corev1.Pod{})
}

// wantStep checks whose objects have been applied.
func (s *scenario) wantStep(step int) {
	s.t.Helper()
	var settings corev1.ConfigMap
	s.Get("ledger", &settings)
	s.Must(harness.Equal(settings.Data["step"], strconv.Itoa(step)))
}
