package production

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
)

func TestObjectsOfAKindThatTheChartDefinesDoNotEachCostADiscovery(t *testing.T) {
	t.Parallel()
	const objects = 60
	s := newScenario(t)
	group := s.Namespace + ".example.com"
	var rules strings.Builder
	for i := range objects {
		fmt.Fprintf(&rules, "---\n{apiVersion: %s/v1, kind: Rule, metadata: {name: rule-%d}}\n", group, i)
	}
	s.publishApp("shop", chartrepo.Files{
		"templates/crd.yaml": fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: rules.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Rule, plural: rules}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]`, group),
		"templates/rules.yaml": rules.String(),
	})
	discovery := func(r proxy.Request) bool { return r.Path == "/apis" }
	c := s.StartController()
	c.Proxy.On(discovery, proxy.Delay(120*time.Millisecond)) // as from a distant API server
	s.Apply(s.ReleaseYAML("shop", "1.0.0"))
	s.AwaitReady("shop")

	if n := len(c.Proxy.Requests(discovery)); n >= objects/2 {
		t.Errorf("%d discoveries for %d objects", n, objects)
	}
}
