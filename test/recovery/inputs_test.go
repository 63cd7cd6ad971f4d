package recovery_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

func TestBadInputsAreNamedAndChangeNothing(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	c := s.installed()
	s.Publish("shop", "1.1.0", s.chart.With(chartrepo.Files{"templates/bad.yaml": "# fine\n{{ .Values.no.such }}\n"}))
	s.Publish("shop", "1.2.0", s.chart.With(chartrepo.Files{"values.schema.json": `{"properties": {"tag": {"type": "integer"}}}`}))
	s.Publish("shop", "1.3.0", s.chart.With(chartrepo.Files{"templates/bad.yaml": "a: b\n c: d\n"}))
	s.Publish("shop", "1.4.0", s.chart.With(chartrepo.Files{"templates/bad.yaml": "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: w}\n"}))
	s.Publish("shop", "1.5.0", s.chart.With(chartrepo.Files{"templates/bad.yaml": "apiVersion: v1\nkind: ConfigMap\n"}))
	changes := func(r proxy.Request) bool { return proxy.Writes(r) && r.Resource != "releases" }
	before := len(c.Proxy.Requests(changes))

	for _, bad := range []struct {
		chart, version, spec string
		want                 []string
	}{
		{"nothing", "1.0.0", "", []string{"ChartUnavailable", "nothing", "not found"}},
		{"shop", "9.9.9", "", []string{"ChartUnavailable", "9.9.9"}},
		{"shop", "one", "", []string{"ChartUnavailable", `"one"`}},
		{"shop", "1.1.0", "", []string{"RenderFailed", "shop/templates/bad.yaml:2"}},
		{"shop", "1.2.0", "", []string{"RenderFailed", "/tag", "integer"}},
		{"shop", "1.3.0", "", []string{"RenderFailed", "shop/templates/bad.yaml", "line 2"}},
		{"shop", "1.4.0", "", []string{"KindNotServed", "Widget"}},
		{"shop", "1.5.0", "", []string{"RenderFailed", "shop/templates/bad.yaml", "metadata.name"}},
		{"shop", "1.0.0", "values: [1]", []string{"InvalidSpec", "spec.values"}},
		{"shop", "1.0.0", `values: "a: [b"`, []string{"InvalidSpec", "spec.values", "line 1"}},
	} {
		s.Apply(s.ReleaseOfYAML("shop", bad.chart, bad.version, bad.spec))
		s.AwaitStalled("shop", bad.want...)
	}
	s.want()
	s.AwaitReady("shop")
	s.WantHistory("shop", "deployed")
	if made := c.Proxy.Requests(changes)[before:]; len(made) > 0 {
		t.Errorf("bad inputs led to writes: %v", made)
	}
}

func TestABadSpecLetsTheOperationBeforeItFinish(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.installed()
	s.beginMigration("values: {tag: v2}")
	s.Apply(s.ReleaseYAML("shop", "9.9.9"))
	s.AwaitStalled("shop", "ChartUnavailable")
	s.Pods.Release(node.Named(migrate))
	s.AwaitHistory("shop", "superseded", "deployed")
	s.AwaitStalled("shop", "ChartUnavailable")
}

func TestARandomSecretGivesOneRevision(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	c := s.installed()
	password := s.secret("shop", "password")
	for i := range 100 {
		if i == 50 {
			c.Kill()
			s.StartController()
		}
		s.want(fmt.Sprintf("timeout: %ds", 300+i))
		s.AwaitReady("shop")
	}
	s.WantHistory("shop", "deployed")
	s.Must(harness.Equal(s.secret("shop", "password"), password))
}

func TestANewProcessWritesNothingOverSettledReleases(t *testing.T) {
	t.Parallel()
	s := newShop(t, installHooks)
	s.installed().Kill()
	c := s.StartController()
	s.Eventually("the release's watches", func() error {
		return harness.Equal(min(len(c.Proxy.Requests(proxy.Is("watch", "deployments", ""))), 1), 1)
	})
	s.staysAt("deployed")
	if writes := c.Proxy.Requests(proxy.Writes); len(writes) > 0 {
		t.Errorf("a restart led to writes: %v", writes)
	}
	if reads := c.Proxy.Requests(proxy.Is("get", "secrets", "")); len(reads) > 0 {
		t.Errorf("a restart led to reading records: %v", reads)
	}
}

func TestEveryChangeOfInputIsOneUpgrade(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.StartController()
	s.want("values: {tag: v2}")
	s.AwaitReady("shop")

	onlyAHook := strings.ReplaceAll(s.chart["templates/migrate.yaml"], `"-1"`, `"-2"`)
	s.Publish("shop", "1.0.1", s.chart.With(chartrepo.Files{"templates/migrate.yaml": onlyAHook}))
	s.Apply(s.ReleaseYAML("shop", "1.0.1", "values: {tag: v2}"))
	s.AwaitReady("shop")
	s.WantHistory("shop", "superseded", "deployed")

	s.Apply(s.ReleaseYAML("shop", "1.0.1"))
	s.AwaitReady("shop")
	s.WantHistory("shop", "superseded", "superseded", "deployed")
	s.wantImage("shop:v1")

	// Another way of naming the same chart is no change.
	s.Apply(s.ReleaseYAML("shop", "1.x", "maxHistory: 2"))
	s.AwaitReady("shop")
	s.WantHistory("shop", "superseded", "deployed")
	s.WantStarts(migrate, 2)
}

func TestASecondObjectNeitherTakesNorUninstallsARelease(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.installed()
	before := s.uids()
	s.Apply(s.ReleaseOfYAML("twin", "shop", "1.0.0", "releaseName: shop", "adopt: true", "values: {tag: v2}"))
	s.AwaitStalled("twin", "ClaimedByAnother", "Release "+s.Namespace+"/shop")
	s.Delete("twin", harness.Release())
	s.AwaitGone("twin", harness.Release())
	s.AwaitReady("shop")
	s.WantHistory("shop", "deployed")
	s.Must(harness.Equal(s.uids(), before))
}

func TestAClaimWhoseObjectIsGoneYieldsToAdopt(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	s.installed().Kill()
	s.Patch("shop", harness.Release(), `{"metadata":{"finalizers":null}}`)
	s.Delete("shop", harness.Release())

	s.StartController()
	s.Apply(s.ReleaseOfYAML("heir", "shop", "1.0.0", "releaseName: shop"))
	s.AwaitStalled("heir", "ReleaseExists", `"adopt":true`)
	s.Patch("heir", harness.Release(), `{"spec":{"adopt":true}}`)
	s.AwaitReady("heir")
	s.WantHistory("shop", "deployed")
}

func TestAnObjectRestoredFromABackupResumesItsRelease(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	first := s.installed()
	s.beginMigration("values: {tag: v2}")
	first.Kill()
	s.Patch("shop", harness.Release(), `{"metadata":{"finalizers":null}}`)
	s.Delete("shop", harness.Release())

	s.want("values: {tag: v2}", "timeout: 1s")
	s.retry() // from before the backup, and no reason to kill this hook
	s.StartController()
	s.AwaitStalled("shop", "HookOverdue")
	s.Pods.Release(node.Named(migrate))
	s.wantUpgradedOnce()
}
