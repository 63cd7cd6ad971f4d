package operator

import (
	"testing"

	"github.com/windvane-dev/windvane/test/harness"
)

func TestAnOverrideFromTheEnvironmentIsHiddenUnasked(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	operator := s.StartControllerWith(harness.ControllerOptions{
		Args: []string{s.watchesFile(`overrideValues: {greeting: $LICENCE, tag: written-out}`)}, Env: []string{"LICENCE=from-a-secret"},
	})
	s.deploy("")
	s.awaitSetting("greeting", "from-a-secret")
	s.awaitEvent(`Chart value "greeting" overridden to "****"`)
	s.awaitEvent(`Chart value "tag" overridden to "written-out"`)
	s.wantHidden("from-a-secret", operator.Log())
}

func TestAnOverrideThatIsWrittenOutCanBeHidden(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	operator := s.StartController(s.watchesFile(`overrideValues: {greeting: written-out}`), "--suppress-override-values")
	s.deploy("")
	s.awaitEvent(`Chart value "greeting" overridden to "****"`)
	s.wantHidden("written-out", operator.Log())
}
