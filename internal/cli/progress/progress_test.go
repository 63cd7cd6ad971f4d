package progress

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/windvane-dev/windvane/internal/cli/term"
)

func TestOnlyALongSilenceIsBroken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		display := Start(t.Context(), term.Stream{Writer: &out})
		display.Doing("fetching the chart")
		time.Sleep(30 * time.Second)
		display.Status("queued", "Waiting.")
		time.Sleep(20 * time.Second)
		display.Warn("Careful.")
		time.Sleep(55 * time.Second)
		display.Close()
		time.Sleep(time.Minute)
		want := `After 25s: still fetching the chart.
[queued] Waiting.
Warning: Careful.
After 1m15s: [queued] Waiting.
After 1m40s: [queued] Waiting.
`
		if out.String() != want {
			t.Errorf("got %q, want %q", out.String(), want)
		}
	})
}

func TestElsewhereEachPieceOfNewsIsOnePlainLine(t *testing.T) {
	var out strings.Builder
	display := Start(t.Context(), term.Stream{Writer: &out})
	display.Status("queued", "Waiting.")
	display.Status("queued", "Waiting.")
	display.Warn("Careful.")
	display.Close()
	if want := "[queued] Waiting.\nWarning: Careful.\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
