package rules

import (
	"testing"
	"time"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/record"
)

func TestRetriesBackOffToTenMinutesAndToAnHourForAHook(t *testing.T) {
	failedHook := []record.HookRun{{State: record.HookFailed}}
	for _, c := range []struct {
		journal record.Journal
		want    time.Duration
	}{
		{record.Journal{Attempts: 1}, 5 * time.Second},
		{record.Journal{Attempts: 4}, 40 * time.Second},
		{record.Journal{Attempts: 1 << 30}, 10 * time.Minute},
		{record.Journal{Attempts: 1, Hooks: failedHook}, 10 * time.Second},
		{record.Journal{Attempts: 500, Hooks: failedHook}, time.Hour},
	} {
		if got := (&Observation{Desired: &intent.Desired{}}).retryDelay(&c.journal); got != c.want {
			t.Errorf("after %d failures, with hooks %v: %s, want %s", c.journal.Attempts, c.journal.Hooks, got, c.want)
		}
	}
}
