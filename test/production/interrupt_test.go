package production

import (
	"syscall"
	"testing"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

func TestTheFirstInterruptEndsACommandThatIsRendering(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.publishApp("loop", chartrepo.Files{"templates/loop.yaml": `{{ lookup "v1" "ConfigMap" .Release.Namespace "sign" }}{{ range 9000000000000 }}{{ end }}`})
	p := s.NewProxy("")
	deploy := s.Through(p).Windvane("deploy", "loop", "loop", "--repo", s.Charts.URL).Start()
	s.Eventually("the render to begin", func() error {
		return harness.Equal(len(p.Requests(proxy.Is("get", "configmaps", "sign"))), 1)
	})
	s.Must(syscall.Kill(deploy.PID(), syscall.SIGINT))
	if deploy.Wait() == nil {
		t.Error("it exited with 0")
	}
	s.Must(holdsAll(deploy.Log(), "interrupted"))
	s.WantHistory("loop")
}
