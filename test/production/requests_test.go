package production

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/windvane-dev/windvane/test/harness"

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

func TestAnUninstallReadsNoObjectButSparesOneThatHasChangedUnseen(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	p := s.NewProxy("")
	p.On(proxy.Is("watch", "configmaps", ""), proxy.DelayEvents(2*time.Second))
	s.StartControllerWith(harness.ControllerOptions{Proxy: p})
	s.app("web", "values: {tag: v1}")
	s.AwaitReady("web")
	reads := len(p.Requests(proxy.Is("get", "deployments", "")))

	s.Patch("web", &corev1.ConfigMap{}, `{"metadata":{"annotations":{"helm.sh/resource-policy":"keep"}}}`)
	s.Delete("web", harness.Release())
	s.AwaitGone("web", harness.Release())
	s.wantData("web", "message", "hello")
	s.wantAbsent("web", &appsv1.Deployment{})
	s.Must(harness.Equal(len(p.Requests(proxy.Is("get", "deployments", ""))), reads))
}

func TestARestartOverThousandsOfObjectsReadsNoneAndWritesNothing(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	// Long names make the journal as large as that of three thousand objects.
	s.publishApp("app", chartrepo.Files{"templates/many.yaml": `{{ range until 700 }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ repeat 240 "a" }}-{{ . }}}}
{{ end }}`})
	c := s.StartController()
	s.app("web")
	s.AwaitReady("web")
	s.Must(holdsAll(s.History("web")[0].Secret.Annotations["windvane.dev/journal"], `"packed"`))
	c.Kill()

	c = s.StartController()
	s.Eventually("the successor to look", func() error {
		return harness.Equal(len(c.Proxy.Requests(proxy.Is("watch", "configmaps", ""))) > 0, true)
	})
	s.awaitSilence(c.Proxy, proxy.Any, 2*time.Second)
	if sent := slices.Concat(c.Proxy.Requests(proxy.Writes), c.Proxy.Requests(proxy.Is("get", "configmaps", ""))); len(sent) > 0 {
		t.Errorf("it sent %d requests, first %v", len(sent), sent[0])
	}
	s.Delete("web", &corev1.ConfigMap{})
	s.awaitData("web", "message", "hello")
}

func TestAHooksPodProvesItsSuccessBeforeItsJobSaysSo(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	p := s.NewProxy("")
	p.On(proxy.Is("watch", "jobs", ""), proxy.DelayEvents(time.Hour))
	s.StartControllerWith(harness.ControllerOptions{Proxy: p})
	s.app("web", "values: {migrate: true}")
	s.AwaitReady("web")
	s.WantStarts("web-migrate", 1)
}

func TestAHookThatNeedsTwoPodsIsNotDoneAfterOne(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	files := s.ReadChart("testdata/app")
	for name, text := range files {
		files[name] = strings.Replace(text, "backoffLimit: 0", "backoffLimit: 0\n  completions: 2", 1)
	}
	s.Publish("app", "1.0.0", files)
	s.StartController()
	s.app("web", "values: {migrate: true}")
	s.Await("web", &corev1.ConfigMap{})
	s.WantStarts("web-migrate", 2)
}
