package operator

import (
	"fmt"
	"strings"
	"testing"

	"github.com/windvane-dev/windvane/test/harness"
)

// wantTooDeepToStallAlone starts an operator beside an object that would fail the listing of its kind.
func (s *scenario) wantTooDeepToStallAlone(start func()) {
	s.t.Helper()
	s.Must(s.Post(apiVersion, strings.ToLower(s.kind)+"s", fmt.Sprintf(`{"apiVersion": %q, "kind": %q, "metadata": {"name": "deep"}, "spec": {"a": %s}}`,
		apiVersion, s.kind, harness.DeepestValue(2))))
	start()
	s.deploy("")
	s.AwaitCondition("deep", s.empty(), "Stalled", "True", "200 levels")
	s.Delete("deep", s.empty())
	s.AwaitGone("deep", s.empty())
}

func TestAnObjectThatIsTooDeepStallsAloneUnderAWatchesFile(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	s.wantTooDeepToStallAlone(func() { s.run() })
}

func TestAnObjectThatIsTooDeepStallsAloneUnderTheLibrary(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	s.wantTooDeepToStallAlone(func() { s.serve(controller{}) })
}
