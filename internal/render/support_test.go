package render

import (
	"errors"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/windvane-dev/windvane/internal/source"
)

func TestMain(m *testing.M) {
	ServeChild()
	os.Exit(m.Run())
}

const chartYAML = "apiVersion: v2\nname: app\nversion: 1.0.0\n"

// chartOf loads a chart from file names and contents, in turn. Chart.yaml may be left out.
func chartOf(t testing.TB, namesAndContents ...string) *source.Chart {
	t.Helper()
	chart, err := source.LoadFS(filesOf(namesAndContents...))
	if err != nil {
		t.Fatal(err)
	}
	return chart
}

func filesOf(namesAndContents ...string) fstest.MapFS {
	files := fstest.MapFS{"Chart.yaml": {Data: []byte(chartYAML)}}
	for i := 0; i < len(namesAndContents); i += 2 {
		files[namesAndContents[i]] = &fstest.MapFile{Data: []byte(namesAndContents[i+1])}
	}
	return files
}

func requestFor(chart *source.Chart, values map[string]any) Request {
	return Request{Chart: chart, Values: values, Name: "shop", Namespace: "prod", Revision: 1, KubeVersion: "v1.34.3"}
}

// notesRequest renders one template as the chart's notes, which need not be YAML.
func notesRequest(t testing.TB, template string) Request {
	return requestFor(chartOf(t, "templates/NOTES.txt", template), nil)
}

func valuesOf(t testing.TB, text string) map[string]any {
	t.Helper()
	values, err := ParseValues([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return values
}

func isolated(t testing.TB, options IsolatedOptions) *Isolated {
	renderer := NewIsolated(options)
	t.Cleanup(renderer.Close)
	return renderer
}

func bothRenderers(t testing.TB) map[string]Renderer {
	return map[string]Renderer{"in process": NewInProcess(), "isolated": isolated(t, IsolatedOptions{})}
}

func eachRenderer(t *testing.T, test func(*testing.T, Renderer)) {
	for name, renderer := range bothRenderers(t) {
		t.Run(name, func(t *testing.T) { test(t, renderer) })
	}
}

func mustRender(t testing.TB, renderer Renderer, request Request) *Result {
	t.Helper()
	result, err := renderer.Render(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// wantError checks that err blames the chart or values, and mentions each of the texts.
func wantError(t testing.TB, err error, mentions ...string) {
	t.Helper()
	fault, ok := errors.AsType[*Error](err)
	if !ok {
		t.Fatalf("got %v, want an *Error that mentions %q", err, mentions)
	}
	for _, text := range mentions {
		if !strings.Contains(fault.Message, text) {
			t.Errorf("the error does not mention %q: %v", text, err)
		}
	}
}
