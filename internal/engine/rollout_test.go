package engine

import (
	"testing"
	"time"

	"github.com/windvane-dev/windvane/internal/health"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

func TestOnlyANewBestIsProgress(t *testing.T) {
	var rollout record.Rollout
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
		rollout.Since = time.Now().Add(-time.Hour)
		idle := advance(&rollout, health.Report{Progress: kube.Progress{Done: look.done, Left: look.left}})
		if (idle < time.Hour) != look.progress {
			t.Errorf("%s: idle for %s", look.what, idle)
		}
	}
}
