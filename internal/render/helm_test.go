package render

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"helm.sh/helm/v4/pkg/action"
	helmchart "helm.sh/helm/v4/pkg/chart"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/loader"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/source"
)

// extraCharts lists further charts for the differential test and the benchmarks, in the form of PATH.
func extraCharts() []string { return filepath.SplitList(os.Getenv("WINDVANE_TEST_CHARTS")) }

func helmModule(t testing.TB, field string) string {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{."+field+"}}", "helm.sh/helm/v4").Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(string(out))
}

func TestHelmVersionIsThatOfTheModule(t *testing.T) {
	want := helmModule(t, "Version")
	eachRenderer(t, func(t *testing.T, renderer Renderer) {
		if got := mustRender(t, renderer, notesRequest(t, "{{ .Capabilities.HelmVersion.Version }}")).Notes; got != want {
			t.Errorf("templates see Helm %s, but %s is linked in", got, want)
		}
	})
}

// helmInstall is `helm install --dry-run=client`, with the checks that the command makes before its action.
func helmInstall(t testing.TB, path string, request Request) (*Result, error) {
	loaded, err := loader.Load(path)
	if err != nil {
		return nil, err
	}
	chart, err := helmchart.NewAccessor(loaded)
	if err != nil {
		return nil, err
	}
	if kind := chart.MetadataAsMap()["Type"]; kind != "" && kind != "application" {
		return nil, errors.New("not installable")
	}
	if err := action.CheckDependencies(loaded, chart.MetaDependencies()); err != nil {
		return nil, err
	}
	install := action.NewInstall(action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler)))
	install.DryRunStrategy = action.DryRunClient
	install.ReleaseName, install.Namespace, install.IsUpgrade = request.Name, request.Namespace, request.IsUpgrade
	if install.KubeVersion, err = common.ParseKubeVersion(request.KubeVersion); err != nil {
		t.Fatal(err)
	}
	if len(request.PostRenderers) > 0 {
		install.PostRenderer = request.PostRenderers[0]
		install.PostRenderStrategy = action.PostRenderStrategy(request.Options.PostRenderStrategy)
	}
	installed, err := install.RunWithContext(t.Context(), loaded, request.Values)
	if err != nil {
		return nil, err
	}
	r := installed.(*releasev1.Release)
	return &Result{Manifest: r.Manifest, Hooks: r.Hooks, Notes: r.Info.Notes, Metadata: r.Chart.Metadata, ChartValues: r.Chart.Values}, nil
}

// recordLines spells a result as a record would store it.
func recordLines(t testing.TB, result *Result) []string {
	text, err := json.MarshalIndent(result, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	return regexp.MustCompile(`\\n|\n`).Split(string(text), -1)
}

// compareWithHelm reports whether Helm rendered the chart. A line that differs between two of Helm's own renders
// holds something random, and is not compared.
func compareWithHelm(t *testing.T, renderers map[string]Renderer, path string, request Request) bool {
	want, helmErr := helmInstall(t, path, request)
	chart, loadErr := source.LoadPath(path)
	request.Chart, request.Nulls = chart, NullsAsHelm4
	for name, renderer := range renderers {
		got, err := (*Result)(nil), loadErr
		if err == nil {
			got, err = renderer.Render(t.Context(), request)
		}
		if (err == nil) != (helmErr == nil) {
			t.Fatalf("%s: got error %v; Helm's is %v", name, err, helmErr)
		}
		if err != nil {
			if !source.IsPermanent(err) {
				wantError(t, err)
			}
			continue
		}
		gotLines, wantLines := recordLines(t, got), recordLines(t, want)
		if !slices.Equal(gotLines, wantLines) {
			again, err := helmInstall(t, path, request)
			if err != nil {
				t.Fatal(err)
			}
			for i, line := range recordLines(t, again) {
				if i < min(len(gotLines), len(wantLines)) && line != wantLines[i] {
					gotLines[i] = wantLines[i]
				}
			}
		}
		if diff := cmp.Diff(wantLines, gotLines); diff != "" {
			t.Errorf("%s differs from Helm (-Helm +ours):\n%s", name, diff)
		}
	}
	return helmErr == nil
}

// valuesFilesOf returns no values, and then those that a chart brings as examples or for its own CI.
func valuesFilesOf(t testing.TB, chart string) map[string]map[string]any {
	all := map[string]map[string]any{"defaults": nil}
	for _, pattern := range []string{"ci/*.yaml", "values-*.yaml", "*_values.yaml", "extra-values.yaml"} {
		names, err := filepath.Glob(filepath.Join(chart, pattern))
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range names {
			text, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			all[filepath.Base(name)] = valuesOf(t, string(text))
		}
	}
	return all
}

func TestRendersAsHelmDoes(t *testing.T) {
	charts, module := extraCharts(), helmModule(t, "Dir")
	for _, dir := range []string{"pkg/cmd/testdata/testcharts", "pkg/action/testdata/charts"} {
		found, err := filepath.Glob(filepath.Join(module, dir, "*"))
		if err != nil || len(found) == 0 {
			t.Fatalf("no charts in %s: %v", dir, err)
		}
		charts = append(charts, found...)
	}
	renderers, rendered, refused := bothRenderers(t), 0, 0
	for _, path := range append(charts, "testdata/shop") {
		for name, values := range valuesFilesOf(t, path) {
			t.Run(filepath.Base(path)+"/"+name, func(t *testing.T) {
				if compareWithHelm(t, renderers, path, requestFor(nil, values)) {
					rendered++
				} else {
					refused++
				}
			})
		}
	}
	t.Logf("%d rendered alike, %d refused by both", rendered, refused)
	if rendered <= refused {
		t.Errorf("Helm rendered only %d charts and refused %d", rendered, refused)
	}
}

// One renderer serves all of these in turn, so what it keeps from one render must not show in the next.
func TestDependenciesAreProcessedAsHelmDoes(t *testing.T) {
	renderers := bothRenderers(t)
	for range 2 {
		for _, text := range []string{
			"", "cache: {enabled: false}", "sessions: {enabled: true}", "tags: {extras: false}", "tags: {extras: true}",
			"sessions: {enabled: true, size: 9, exporter: {enabled: true}}", "cache: {exporter: {enabled: true, port: 1}}",
			"cache: null", "cache: 5", "cache: {size: null}", "cache: {enabled: null}", "cache: {enabled: maybe}",
			"global: {region: south, nested: {a: null}}", "imported: {port: 1}", "labels: null", "replicas: many",
			"cache: {size: big}", "tags: null", "tags: {extras: null}", "cache: {exporter: null}", "cache: {exporter: 1}",
			"global: {exporters: true}", "global: null", "global: 5", "cache: {global: {exporters: true}}",
		} {
			t.Run(text, func(t *testing.T) {
				request := requestFor(nil, valuesOf(t, text))
				request.IsUpgrade = len(text)%2 == 1
				compareWithHelm(t, renderers, "testdata/shop", request)
			})
		}
	}
}

type postRenderFunc func(*bytes.Buffer) (*bytes.Buffer, error)

func (f postRenderFunc) Run(in *bytes.Buffer) (*bytes.Buffer, error) { return f(in) }

func TestPostRendersAsHelmDoes(t *testing.T) {
	rewrite := postRenderFunc(func(in *bytes.Buffer) (*bytes.Buffer, error) {
		added := "---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: added\n"
		return bytes.NewBufferString(strings.ReplaceAll(in.String(), "example/shop", "mirror/shop") + added), nil
	})
	for _, strategy := range []string{"", StrategyCombined, StrategySeparate, StrategyNoHooks, "unknown"} {
		t.Run(strategy, func(t *testing.T) {
			request := requestFor(nil, nil)
			request.PostRenderers, request.Options.PostRenderStrategy = []PostRenderer{rewrite}, strategy
			rendered := compareWithHelm(t, map[string]Renderer{"in process": NewInProcess()}, "testdata/shop", request)
			if rendered == (strategy == "unknown") {
				t.Errorf("rendered: %v", rendered)
			}
		})
	}
}
