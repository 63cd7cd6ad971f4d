package safety

import (
	"slices"
	"strings"
	"testing"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

const (
	crdFields   = ".spec.versions[0].schema.openAPIV3Schema.properties.spec.properties"
	crdVersions = ".spec.versions[?(@.served==true)].name"
)

func withCRD(crd string, templates ...string) chartrepo.Files {
	return chart(templates...).With(chartrepo.Files{"crds/widgets.yaml": crd})
}

func TestACRDAndItsInstanceTakeOnePass(t *testing.T) {
	t.Parallel()
	for place, files := range map[string]func(crd, instance string) chartrepo.Files{
		"templates": func(crd, instance string) chartrepo.Files { return chart(instance, crd) },
		"crds":      func(crd, instance string) chartrepo.Files { return withCRD(crd, instance) },
	} {
		t.Run(place, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.deploy(shop, files(w.crd(), w.widget("one", "size: large")))
			w.deploy(shop, files(w.crd(crdVersion("v1", true, "size", "colour")), w.widget("one", "size: large, colour: red")))
			w.wantField("Widget/one", ".spec.colour", "red")
			w.WantHistory(shop, "superseded", "deployed")
			w.wantField("Release/shop", ".status.drift", "")
			if failures := w.events(w.Namespace, "ObjectRefused"); failures != "" {
				t.Fatal(failures)
			}
		})
	}
}

func TestANewKindIsInstalledAheadOfItsWatchAndWatchedAfter(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	watch := w.controller.Proxy.On(proxy.Is("watch", "widgets", ""), proxy.Hold())
	w.deploy(shop, withCRD(w.crd(), w.widget("one", "size: large")))
	w.patch("Widget/one", `{"spec": {"size": "small"}}`)
	watch.Remove()
	w.Eventually("the drift to be corrected", func() error { return harness.Equal(w.field("Widget/one", ".spec.size"), "large") })
}

func TestTheCRDsOfADisabledSubchartAreNotInstalled(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(configMap("own")).With(chartrepo.Files{
		"Chart.yaml":                   "dependencies: [{name: sub, version: 1.0.0, condition: sub.enabled}]",
		"values.yaml":                  "sub: {enabled: false}",
		"charts/sub/Chart.yaml":        "{apiVersion: v2, name: sub, version: 1.0.0}",
		"charts/sub/crds/widgets.yaml": w.crd(),
	}))
	w.wantGone(w.crdID())
	w.specify(shop, "values: {sub: {enabled: true}}")
	w.AwaitReady(shop)
	w.read(w.crdID())
}

func TestAnOlderCopyOfACRDTakesNothingAway(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, withCRD(w.crd(crdVersion("v1", false, "size", "colour"), crdVersion("v2", true, "size", "colour")), w.widget("one", "colour: red")))
	w.deploy("other", withCRD(w.crd()))
	w.wantField(w.crdID(), crdVersions, "v1 v2")
	w.wantField(w.crdID(), ".spec.versions[?(@.storage==true)].name", "v2")
	w.wantField("Widget/one", ".spec.colour", "red")
}

func TestAnUpgradeOfACRDKeepsItsServedAndStoredVersions(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, withCRD(w.crd(crdVersion("v1", true, "size"), crdVersion("v1beta1", false, "size")), w.widget("one", "size: large")))
	w.deploy(shop, withCRD(w.crd(crdVersion("v2", true, "size")), w.widget("one", "size: large")))
	w.wantField(w.crdID(), crdVersions, "v2 v1 v1beta1")
	w.wantField(w.crdID(), ".spec.versions[?(@.storage==true)].name", "v2")
	w.wantField("Widget/one", ".spec.size", "large")
}

func TestTheCRDPolicySaysWhatIsCreatedAndUpgraded(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, withCRD(w.crd()), "crds: Skip")
	w.wantGone(w.crdID())
	w.deploy(shop, withCRD(w.crd()), "crds: Create")
	wantSame := w.remember(w.crdID())
	newer := withCRD(w.crd(crdVersion("v1", true, "size", "colour")))
	w.deploy(shop, newer, "crds: Create")
	w.wantField(w.crdID(), crdFields+".colour", "")
	w.deploy(shop, newer)
	w.wantField(w.crdID(), crdFields+".colour.type", "string")
	w.uninstall()
	wantSame()
}

func TestABadChartUpgradesNoCRD(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, withCRD(w.crd()))
	w.ask(shop, withCRD(w.crd(crdVersion("v1", true, "size", "colour")), `{{ fail "no" }}`))
	w.AwaitStalled(shop, "RenderFailed")
	w.wantField(w.crdID(), crdFields+".colour", "")
}

func TestAnAccountThatMayNotTouchCRDsUsesThoseThatAreThere(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.create(append(account(), w.crd(), w.widget("probe", ""))...)
	w.deploy(shop, withCRD(w.crd(), w.widget("one", "")), asDeployer)
	w.read("Widget/one")
}

func TestAChartsWebhookComesAfterTheCustomResourcesThatHelm3PutsFirst(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const webhook = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: "{{ .Release.Namespace }}"} }`
	asGadget := strings.NewReplacer("Widget", "Gadget", "widgets", "gadgets")
	w.deploy(shop, chart(webhook, asGadget.Replace(w.crd()), asGadget.Replace(w.widget("one", ""))))
	var order []string
	for _, write := range w.controller.Proxy.Requests(proxy.Writes) {
		if write.Resource == "gadgets" || write.Resource == "validatingwebhookconfigurations" {
			order = append(order, write.Resource)
		}
	}
	w.Must(harness.Equal(strings.Join(slices.Compact(order), " "), "gadgets validatingwebhookconfigurations"))
}

func TestACRDFileThatAliasesBlowUpIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	bomb := "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a, ", 100) + "]"
	w.ask(shop, chart(service).With(chartrepo.Files{"crds/bomb.yaml": bomb}))
	w.AwaitStalled(shop, "RenderFailed", "crds/bomb.yaml", "limit")
}
