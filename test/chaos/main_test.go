package chaos

import (
	"flag"
	"os"
	"testing"
	"time"

	"github.com/windvane-dev/windvane/test/harness"
)

var (
	kills = flag.Int("kills", 0, "how many SIGKILLs to deal; with 0, nothing runs")
	seed  = flag.Uint64("seed", 1, "picks the blows")
	lease = flag.Duration("lease", 2*time.Second, "each kill of a leader waits it out; on a busy machine no leader keeps a shorter one")
	limit = flag.Duration("limit", 30*time.Minute, "how long the kills may take")

	suite harness.Suite
)

func TestMain(m *testing.M) {
	flag.Parse()
	if *kills > 0 {
		os.Exit(suite.Run(m))
	}
}
