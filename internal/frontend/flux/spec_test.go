package flux

import (
	"errors"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

func withSpec(t *testing.T, spec string) *helmv2.HelmRelease {
	t.Helper()
	hr := &helmv2.HelmRelease{Spec: helmv2.HelmReleaseSpec{ChartRef: &helmv2.CrossNamespaceSourceReference{}}}
	if err := yaml.UnmarshalStrict([]byte(spec), &hr.Spec); err != nil {
		t.Fatal(err)
	}
	return hr
}

func TestFailuresAreAnsweredAsTheSpecAsks(t *testing.T) {
	type answer struct {
		Mode    intent.FailureMode
		Retries int
		Every   time.Duration
	}
	for _, c := range []struct {
		spec             string
		retryByDefault   bool
		install, upgrade answer
	}{
		{"{}", false, answer{Mode: intent.HaltButWatch}, answer{Mode: intent.HaltButWatch}},
		{"{install: {remediation: {retries: 3}}, upgrade: {remediation: {retries: 2}}}", false, answer{intent.HaltButWatch, 3, 0}, answer{intent.RollBack, 2, 0}},
		{"{install: {remediation: {retries: -1}}, upgrade: {remediation: {retries: 2, remediateLastFailure: false}}}", false, answer{}, answer{intent.HaltButWatch, 2, 0}},
		{"{install: {remediation: {remediateLastFailure: true}}, upgrade: {remediation: {retries: 1, strategy: uninstall}}}", false, answer{Mode: intent.HaltButWatch}, answer{intent.HaltButWatch, 1, 0}},
		{"{upgrade: {strategy: {name: RemediateOnFailure}, remediation: {remediateLastFailure: true}}}", true, answer{Every: 5 * time.Minute}, answer{Mode: intent.RollBack}},
	} {
		var desired intent.Desired
		if err := (Options{Gates: Gates{DefaultToRetryOnFailure: c.retryByDefault}}).describe(withSpec(t, c.spec), &desired); err != nil {
			t.Fatal(err)
		}
		for action, want := range map[record.Action]answer{record.Install: c.install, record.Upgrade: c.upgrade} {
			if o := desired.OperationFor(action); (answer{o.OnFailure, o.Retries, o.RetryEvery}) != want {
				t.Errorf("%s: the %s is %+v, want %+v", c.spec, action, o, want)
			}
		}
	}
}

func TestWhatIsNotHonouredIsNamed(t *testing.T) {
	for spec, want := range map[string]string{
		"{upgrade: {cleanupOnFail: true, remediation: {retries: 1}}, waitStrategy: {name: poller}}": "",
		"upgrade: {cleanupOnFail: true}":                                       "spec.upgrade.cleanupOnFail",
		"upgrade: {force: true, remediation: {strategy: uninstall}}":           "spec.upgrade.remediation.strategy spec.upgrade.force",
		"{install: {serverSideApply: false}, waitStrategy: {name: legacy}}":    "spec.waitStrategy spec.install.serverSideApply",
		"upgrade: {chartNameChangeStrategy: Reinstall, serverSideApply: auto}": "spec.upgrade.chartNameChangeStrategy",
	} {
		var paths []string
		for _, field := range (Options{}).unhonoured(withSpec(t, spec)) {
			paths = append(paths, strings.Fields(field)[0])
		}
		if got := strings.Join(paths, " "); got != want {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}

// A new version of Flux's API must not bring a field that nobody has thought about.
func TestEveryFieldOfTheSpecIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../../docs/flux.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(page), "## The spec")
	var documented []string
	for row := range strings.Lines(table) {
		if fields, _, ok := strings.Cut(strings.TrimPrefix(row, "| `"), "` |"); ok {
			documented = append(documented, strings.Split(fields, "`, `")...)
		}
	}
	var check func(prefix string, of reflect.Type)
	check = func(prefix string, of reflect.Type) {
		for field := range of.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			switch path := prefix + name; {
			case slices.Contains(documented, path):
			case slices.ContainsFunc(documented, func(d string) bool { return strings.HasPrefix(d, path+".") }):
				check(path+".", field.Type.Elem())
			default:
				t.Errorf("spec.%s is not in the table", path)
			}
		}
	}
	check("", reflect.TypeFor[helmv2.HelmReleaseSpec]())
}

func TestAFleetTranslates(t *testing.T) {
	path := os.Getenv("WINDVANE_FLUX_FLEET")
	if path == "" {
		t.Skip("needs WINDVANE_FLUX_FLEET")
	}
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	count := 0
	for decoder := utilyaml.NewYAMLToJSONDecoder(strings.NewReader(string(text))); ; {
		var object unstructured.Unstructured
		if err := decoder.Decode(&object.Object); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		} else if object.GetKind() != helmv2.HelmReleaseKind {
			continue
		}
		count++
		var hr helmv2.HelmRelease
		err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object.Object, &hr, true)
		if err := errors.Join(err, Options{}.describe(&hr, &intent.Desired{})); err != nil {
			t.Errorf("%s: %v", object.GetName(), err)
		} else if fields := (Options{}).unhonoured(&hr); len(fields) > 0 {
			t.Errorf("%s: %s", hr.Name, unhonouredMessage(fields))
		}
	}
	if t.Logf("%d HelmReleases", count); count == 0 {
		t.Fail()
	}
}

func TestTheInventoryIsReadBack(t *testing.T) {
	refs := []kube.Ref{
		{Version: "v1", Kind: "Service", Namespace: "a", Name: "web"},
		{Group: "rbac.authorization.k8s.io", Version: "v1", Kind: "ClusterRole", Name: "system:read_all"},
	}
	status := helmv2.HelmReleaseStatus{Inventory: inventoryOf(refs)}
	if id := status.Inventory.Entries[1].ID; id != "_system__read_all_rbac.authorization.k8s.io_ClusterRole" {
		t.Errorf("the ID is %s", id)
	}
	status.Inventory.Entries = append(status.Inventory.Entries, helmv2.ResourceRef{ID: "a_b"})
	if diff := cmp.Diff(refs, memoOf(&status).Inventory); diff != "" {
		t.Error(diff)
	}
}
