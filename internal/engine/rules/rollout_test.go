package rules

import (
	"testing"
	"time"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

func TestOnlyANewBestIsProgress(t *testing.T) {
	var rollout record.Rollout
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, look := range []struct {
		what       string
		done, left int
		progress   bool
	}{
		{"the first look", 30, 10, true},
		{"a Pod is updated", 31, 9, true},
		{"a Pod crashes", 30, 10, false},
		{"it is back", 31, 9, false},
		{"another workload is scaled up", 31, 29, false},
		{"a Pod is updated meanwhile", 32, 28, true},
		{"that workload is scaled far down", 12, 8, true},
		{"a Pod is updated after that", 13, 7, true},
		{"nothing happens", 13, 7, false},
	} {
		rollout.Since = now.Add(-time.Hour)
		idle := NoteProgress(&rollout, kube.Progress{Done: look.done, Left: look.left}, now)
		if (idle < time.Hour) != look.progress {
			t.Errorf("%s: idle for %s", look.what, idle)
		}
	}
}
