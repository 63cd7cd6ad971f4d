package render

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/windvane-dev/windvane/internal/source"
)

func shopChart(t testing.TB) *source.Chart {
	t.Helper()
	chart, err := source.LoadPath("testdata/shop")
	if err != nil {
		t.Fatal(err)
	}
	return chart
}

func TestTemplatesSeeTheRequest(t *testing.T) {
	request := notesRequest(t, `{{ with .Release }}{{ .Name }} {{ .Namespace }} {{ .Revision }} {{ .IsUpgrade }} {{ .IsInstall }}{{ end }}`+
		` {{ .Chart.Version }} {{ with .Capabilities }}{{ .KubeVersion }} {{ .KubeVersion.Minor }} {{ .APIVersions.Has "a/v1" }}{{ end }}`+
		` {{ .Values.whole }} {{ .Values.float }} {{ .Values.bytes | b64enc }} [{{ getHostByName "localhost" }}]`)
	request.Revision, request.IsUpgrade, request.KubeVersion = 7, true, "v1.30.2-eks-1"
	request.Values = map[string]any{"whole": int64(20270102123456), "float": 20270102123456.0, "bytes": "\xff"}
	original := request.Chart
	eachRenderer(t, func(t *testing.T, renderer Renderer) {
		for _, step := range []struct{ version, api string }{{"1.0.0", "a/v1"}, {"1.0.0+abc", "a/v1"}, {"1.0.0", "b/v1"}} {
			request.Chart, request.APIVersions = original.WithVersion(step.version), []string{step.api}
			want := fmt.Sprintf("shop prod 7 true false %s v1.30.2-eks-1 30 %v 20270102123456 2.0270102123456e+13 /w== []", step.version, step.api == "a/v1")
			result := mustRender(t, renderer, request)
			if result.Notes != want || result.Metadata.Version != step.version {
				t.Errorf("got  %s (%s)\nwant %s", result.Notes, result.Metadata.Version, want)
			}
		}
	})
}

func TestBadInputIsAnErrorThatNamesItsCause(t *testing.T) {
	badName := notesRequest(t, "")
	badName.Name = "Not_Valid"
	template := func(text string) Request { return requestFor(chartOf(t, "templates/a.yaml", text), nil) }
	metadata := func(text string) Request { return requestFor(chartOf(t, "Chart.yaml", chartYAML+text), nil) }
	cases := map[string]Request{
		"app/templates/a.yaml:2":                   template("a: 1\n{{ if }}"),
		"app/templates/a.yaml:3":                   template("\n\n{{ .Values.a.b }}"),
		"app/templates/a.yaml:1:3): need a tag":    template(`{{ required "need a tag" .Values.tag }}`),
		"YAML parse error on app/templates/a.yaml": template("a: [1"),
		`function "env" not defined`:               template(`{{ env "HOME" }}`),
		"limit of 32 MiB":                          template(`{{ repeat 34000000 "#" }}`),
		"limit of 5000 lookups":                    template(`{{ range until 5001 }}{{ $_ := lookup "v1" "Pod" "" "" }}{{ end }}`),
		"kubeVersion: <1.20":                       metadata(`kubeVersion: "<1.20"`),
		"library chart":                            metadata("type: library"),
		"missing in charts/ directory: db":         metadata("dependencies: [{name: db, version: 1.0.0}]"),
		`release name "Not_Valid"`:                 badName,
	}
	eachRenderer(t, func(t *testing.T, renderer Renderer) {
		for mention, request := range cases {
			_, err := renderer.Render(t.Context(), request)
			wantError(t, err, mention)
		}
	})
}

func TestLookup(t *testing.T) {
	request := notesRequest(t, `{{ $found := lookup "v1" "Secret" "prod" "db" }}{{ $found.generation }} {{ len $found }}`)
	eachRenderer(t, func(t *testing.T, renderer Renderer) {
		request.Lookup = func(_ context.Context, apiVersion, kind, namespace, name string) (map[string]any, error) {
			if got := (lookupCall{apiVersion, kind, namespace, name}); got != (lookupCall{"v1", "Secret", "prod", "db"}) {
				t.Errorf("looked up %v", got)
			}
			return map[string]any{"generation": int64(30000000)}, nil
		}
		if got := mustRender(t, renderer, request).Notes; got != "30000000 1" {
			t.Errorf("with an object, got %q", got)
		}

		refusal := &os.PathError{Op: "get", Err: os.ErrPermission}
		request.Lookup = func(context.Context, string, string, string, string) (map[string]any, error) { return nil, refusal }
		_, err := renderer.Render(t.Context(), request)
		_, blamesChart := errors.AsType[*Error](err)
		if found, _ := errors.AsType[*os.PathError](err); found != refusal || blamesChart {
			t.Errorf("a failed lookup gave %#v", err)
		}

		request.Lookup = nil
		if got := mustRender(t, renderer, request).Notes; got != " 0" {
			t.Errorf("with no Lookup, got %q", got)
		}
	})
}

// The chart's templates write to .Values.
func TestConcurrentRendersLeaveTheirInputsAlone(t *testing.T) {
	const text = "{sessions: {enabled: true}, tags: {extras: true}, global: {nested: {b: 2}}}"
	chart, values := shopChart(t), valuesOf(t, text)
	eachRenderer(t, func(t *testing.T, renderer Renderer) {
		want := mustRender(t, renderer, requestFor(chart, values)).Manifest
		var group sync.WaitGroup
		for range 20 {
			group.Go(func() {
				if got, err := renderer.Render(t.Context(), requestFor(chart, values)); err != nil || got.Manifest != want {
					t.Errorf("a render differs from the first; error: %v", err)
				}
			})
		}
		group.Wait()
	})
	fresh := shopChart(t).Helm
	if diff := cmp.Diff([]any{valuesOf(t, text), fresh.Values, fresh.Metadata}, []any{values, chart.Helm.Values, chart.Helm.Metadata}); diff != "" {
		t.Errorf("inputs changed:\n%s", diff)
	}
}

func TestSubNotes(t *testing.T) {
	request := requestFor(shopChart(t), nil)
	request.Options.SubNotes = true
	if got, want := mustRender(t, NewInProcess(), request).Notes, "shop installed with [cache]\n\nThe cache is called cache.\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestCRDsAreThoseOfEnabledCharts(t *testing.T) {
	chart := shopChart(t)
	for text, want := range map[string]string{
		"":                                   "widgets.yaml caches.yaml",
		"cache: {enabled: false}":            "widgets.yaml",
		"cache: {exporter: {enabled: true}}": "widgets.yaml caches.yaml probes.yaml",
	} {
		files, err := CRDs(chart, valuesOf(t, text))
		var names []string
		for _, file := range files {
			names = append(names, filepath.Base(file.Name))
		}
		if got := strings.Join(names, " "); err != nil || got != want {
			t.Errorf("values %q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestFindingCRDsLogsNoValue(t *testing.T) {
	var logged strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	_, err := CRDs(shopChart(t), valuesOf(t, "{global: {db: {login: 1}}, cache: {global: {db: {login: {password: hunter2}}}}}"))
	if text := logged.String(); err != nil || !strings.Contains(text, "db.login") || strings.Contains(text, "hunter2") {
		t.Errorf("error: %v; log: %s", err, text)
	}
}

func TestNestedAliasesThatMultiplyAreRefused(t *testing.T) {
	var files []string
	dir, declared := "", "dependencies:\n"
	for i := range 100 {
		declared += fmt.Sprintf("- {name: app, version: 1.0.0, alias: a%d}\n", i)
	}
	for range 5 {
		files, dir = append(files, dir+"Chart.yaml", chartYAML+declared), dir+"charts/app/"
	}
	_, err := CRDs(chartOf(t, append(files, dir+"Chart.yaml", chartYAML, dir+"crds/a.yaml", "")...), nil)
	wantError(t, err, "limit of 2000000 values")
}
