package production

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

// applyPlatform applies the example, and returns the paths of its two files.
func (s *scenario) applyPlatform() (access, platform string) {
	s.t.Helper()
	for name, dir := range map[string]string{"backups": "platform/charts/backups", "database": "platform/charts/database", "shop": "shop/chart"} {
		s.Publish(name, "1.0.0", s.ReadChart("../../examples/"+dir))
	}
	localized := func(name string) string {
		manifest, err := os.ReadFile("../../examples/platform/" + name)
		s.Must(err)
		return s.WriteFile(name, strings.NewReplacer("https://charts.example.com", s.Charts.URL, "platform", s.Namespace).Replace(string(manifest)))
	}
	access, platform = localized("access.yaml"), localized("platform.yaml")
	s.Kubectl("apply", "-f", access, "-f", platform).Run()
	return access, platform
}

func TestTheExamplePlatformConvergesWhileTheControllerIsKilledAndGoesWithItsFile(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	access, platform := s.applyPlatform()

	writes, kills := s.killUntilReady("admin")
	if t.Logf("%d kills", kills); kills < 4 {
		t.Errorf("the controller was killed only %d times", kills)
	}
	apps := s.in(s.Namespace + "-apps")
	s.in(s.Namespace+"-backups").WantHistory("backups", "deployed")
	for _, pair := range [][2]string{{"backups", "database"}, {"database", "shop"}, {"shop", "admin"}} {
		apps.WantHistory(pair[1], "deployed")
		ready := slices.IndexFunc(writes, func(r proxy.Request) bool {
			return proxy.Is("patch", "releases/status", pair[0])(r) && bytes.Contains(r.Body, []byte(`"reason":"Deployed"`))
		})
		if begun := slices.IndexFunc(writes, proxy.Is("create", "secrets", "sh.helm.release.v1."+pair[1]+".v1")); ready < 0 || begun < ready {
			t.Errorf("%s began with write %d, and %s was Ready with write %d", pair[1], begun, pair[0], ready)
		}
	}
	apps.WantStarts("database-seed", 1)
	apps.WantStarts("shop-migrate", 0)
	s.Must(harness.Equal(apps.image("admin"), "busybox:1.37"))

	s.StartControllerWith(harness.ControllerOptions{Untrusted: true})
	s.Kubectl("delete", "-f", platform).Run()
	for _, namespace := range []string{s.Namespace + "-apps", s.Namespace + "-backups"} {
		s.Must(harness.Equal(s.Kubectl("get", "deployments,statefulsets,services", "--namespace", namespace, "-o", "name").Run(), ""))
	}
	s.Kubectl("delete", "-f", access, "--wait=false").Run()
}

// killUntilReady kills one controller after another, each just after one of its first few writes.
func (s *scenario) killUntilReady(name string) (writes []proxy.Request, kills int) {
	s.t.Helper()
	const mostKills = 60
	for ; kills < mostKills; kills++ {
		p := s.NewProxy("")
		crash := p.On(proxy.Nth(2+kills%5, proxy.Writes), proxy.CutAfter())
		c := s.StartControllerWith(harness.ControllerOptions{Proxy: p, Untrusted: true})
		var notReady error
		s.Eventually("a crash, or the end", func() error {
			if _, notReady = s.Condition(name, harness.Release(), "Ready", metav1.ConditionTrue); crash.Hits() > 0 {
				return nil
			}
			return notReady
		})
		c.Kill()
		if writes = append(writes, p.Requests(proxy.Writes)...); notReady == nil {
			return writes, kills
		}
	}
	s.Must(errors.New("the platform does not converge"))
	return nil, kills
}
