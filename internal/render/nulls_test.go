package render

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/Masterminds/semver/v3"
	"github.com/google/go-cmp/cmp"

	"github.com/windvane-dev/windvane/internal/sandbox"
)

const showValues = "kind: Values\nmetadata: {name: {{ .Chart.Name }}}\nvalues: {{ toJson .Values }}\n"

// familyFiles is a chart with a subchart, under an alias, that has a subchart too. Each shows its values.
func familyFiles(root, middle, leaf string) []string {
	return []string{
		"Chart.yaml", chartYAML + "dependencies: [{name: middle, alias: mid, version: 1.0.0, condition: mid.enabled}]",
		"charts/middle/Chart.yaml", "{apiVersion: v2, name: middle, version: 1.0.0, dependencies: [{name: leaf, version: 1.0.0, condition: leaf.enabled}]}",
		"charts/middle/charts/leaf/Chart.yaml", "{apiVersion: v2, name: leaf, version: 1.0.0}",
		"values.yaml", root, "charts/middle/values.yaml", middle, "charts/middle/charts/leaf/values.yaml", leaf,
		"templates/show.yaml", showValues, "charts/middle/templates/show.yaml", showValues, "charts/middle/charts/leaf/templates/show.yaml", showValues,
	}
}

// randomTable draws from few keys, so that the tables of a family meet often.
func randomTable(random *rand.Rand, depth int) map[string]any {
	table := map[string]any{}
	for _, key := range []string{"a", "b"} {
		switch kind := random.IntN(6); {
		case kind == 0:
		case kind <= 2 && depth > 0:
			table[key] = randomTable(random, depth-1)
		case kind <= 3:
			table[key] = nil
		default:
			table[key] = random.IntN(100)
		}
	}
	return table
}

func randomValues(random *rand.Rand, subcharts ...string) map[string]any {
	values := randomTable(random, 2)
	if random.IntN(2) == 0 {
		values["global"] = randomTable(random, 2)
	}
	if choices := []any{nil, nil, true, false}; random.IntN(2) == 0 {
		values["enabled"] = choices[random.IntN(len(choices))]
	}
	if len(subcharts) > 0 && random.IntN(3) > 0 {
		values[subcharts[0]] = randomValues(random, subcharts[1:]...)
	}
	return values
}

func runHelm3(t *testing.T, args ...string) string {
	t.Helper()
	helm, err := sandbox.Tool("helm3")
	if err != nil {
		t.Fatal(err)
	}
	command := exec.CommandContext(t.Context(), helm, args...)
	command.Env = sandbox.Environment(os.DevNull, t.TempDir())
	out, err := command.Output()
	if err != nil {
		t.Fatalf("helm %s: %v", args, err)
	}
	return strings.TrimSpace(string(out))
}

func TestValuesMergeAsInHelm3(t *testing.T) {
	t.Parallel()
	nulls := NullsAsHelm3
	if semver.MustParse(runHelm3(t, "version", "--template", "{{.Version}}")).GreaterThan(semver.MustParse("3.20.0")) {
		nulls = NullsAsLateHelm3
	}
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			draw := func(subcharts ...string) string {
				text, err := json.Marshal(randomValues(random, subcharts...))
				if err != nil {
					t.Fatal(err)
				}
				return string(text)
			}
			given, dir := draw("mid", "leaf"), t.TempDir()
			files := append(familyFiles(draw("mid", "leaf"), draw("leaf"), draw()), "given.yaml", given)
			if err := os.CopyFS(dir, filesOf(files...)); err != nil {
				t.Fatal(err)
			}
			request := requestFor(chartOf(t, files...), valuesOf(t, given))
			request.Nulls, request.Options.Helm3Layout = nulls, true
			got := strings.TrimSpace(mustRender(t, NewInProcess(), request).Manifest)
			if diff := cmp.Diff(runHelm3(t, "template", dir, "-f", filepath.Join(dir, "given.yaml")), got); diff != "" {
				t.Errorf("with %q (-Helm 3 +ours):\n%s", files[6:], diff)
			}
		})
	}
}

func TestAParentsNullRemovesASubchartsDefault(t *testing.T) {
	t.Parallel()
	chart := chartOf(t, familyFiles("mid: {context: {user: null}, leaf: {enabled: null}}", "context: {user: 1000, group: 2000}", "enabled: false")...)
	eachRenderer(t, func(t *testing.T, renderer Renderer) {
		for _, values := range []string{"", "mid: {other: 1}"} {
			manifest := mustRender(t, renderer, requestFor(chart, valuesOf(t, values))).Manifest
			if strings.Contains(manifest, "user") || !strings.Contains(manifest, "group") || !strings.Contains(manifest, "{name: leaf}") {
				t.Errorf("with %q, want the group without the user, and the leaf enabled:\n%s", values, manifest)
			}
		}
	})
}

func TestEachReadingOfNullsCanBeAskedFor(t *testing.T) {
	t.Parallel()
	chart := chartOf(t, "values.yaml", "a: {b: null, c: null}", "templates/NOTES.txt", "{{ toJson .Values.a }}")
	eachRenderer(t, func(t *testing.T, renderer Renderer) {
		var got []string
		for _, nulls := range ReadingsOf(chart.Helm) {
			request := requestFor(chart, valuesOf(t, "a: {b: null}"))
			request.Nulls = nulls
			got = append(got, mustRender(t, renderer, request).Notes)
		}
		if diff := cmp.Diff([]string{`{"c":null}`, `{"b":null,"c":null}`, `{"b":null}`}, got); diff != "" {
			t.Error(diff)
		}
	})
}

func TestAChartThatNeedsHelm4sNullsRenders(t *testing.T) {
	t.Parallel()
	chart := chartOf(t, "values.yaml", "class: null", "values.schema.json", `{"properties": {"class": {"type": "string"}}}`)
	eachRenderer(t, func(t *testing.T, renderer Renderer) {
		mustRender(t, renderer, requestFor(chart, nil))
		_, err := renderer.Render(t.Context(), requestFor(chart, valuesOf(t, "class: 1")))
		wantError(t, err, "'/class'")
	})
}
