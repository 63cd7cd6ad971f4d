package watches

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const entry = "- group: example.com\n  version: v1\n  kind: Shop\n  chart: chart\n"

func inOperatorHome(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.Mkdir("chart", 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join("chart", "Chart.yaml"), []byte("{apiVersion: v2, name: shop, version: 1.0.0}"), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	inOperatorHome(t)
	t.Setenv("IMAGE", "shop:v2")
	clean := entry + `  watchDependentResources: no
  reconcilePeriod: 30s
  dryRunOption: server
  maxConcurrentReconciles: 3
  colour: blue
  selector:
    matchLabels: {team: a}
  overrideValues:
    tag: '{{ "$IMAGE" | splitList ":" | last }}'
    debug: yes
    replicas: 3
    empty: ""
`
	const want = "example.com/v1, Kind=Shop shop map[debug:true empty: replicas:3 tag:v2] team=a 30s 3 false true [colour]"
	for name, text := range map[string]string{
		"clean":           clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":             "\ufeff" + clean,
		"empty documents": "---\n# nothing\n---\n" + clean + "---\n",
		"capitals":        strings.Replace(clean, "kind:", "Kind:", 1),
		"a merge":         strings.Replace(clean, "version: v1", "<<: {version: v1, kind: Other}", 1),
	} {
		list, err := parse([]byte(text))
		if err != nil || len(list) != 1 {
			t.Errorf("%s: got %d entries, %v", name, len(list), err)
			continue
		}
		w := list[0]
		got := fmt.Sprintln(w.Kind, w.Chart.Helm.Name(), w.Overrides, w.Selector, w.Period, w.Workers, w.WatchDependents, w.FollowLookups, w.Unknown)
		if got != want+"\n" {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestABadFileIsRefusedWithEntryAndKey(t *testing.T) {
	inOperatorHome(t)
	for _, c := range []struct{ text, want string }{
		{"# nothing\n", "lists no kind"},
		{"kind: Shop\n", "line 1: not a list"},
		{"- Shop\n", "entry 1 (line 1)"},
		{entry + "---\n" + entry, "line 6: a second YAML document"},
		{entry + strings.Replace(entry, "v1", "v2", 1), "entry 2 (line 5): kind: Shop.example.com is in entry 1 already"},
		{entry + strings.Replace(entry, "-", " ", 1), `mapping key "group" already defined`},
		{entry + "- {kind: Other, chart: chart}", "entry 2 (line 5): version: is missing"},
		{"- {version: v1, chart: chart}", "kind: is missing"},
		{"- {version: v1, kind: Shop, charts: chart}", "chart: is missing"},
		{"- {version: example.com/v1, kind: Shop, chart: chart}", `version: "example.com/v1" is not a name`},
		{"- {version: v1, kind: Shop, chart: absent}", "chart: loading the chart"},
		{entry + "  reconcilePeriod: 30", "reconcilePeriod: must be a duration"},
		{entry + "  watchDependentResources: maybe", "watchDependentResources: must be true or false"},
		{entry + "  maxConcurrentReconciles: 0", "maxConcurrentReconciles: must be at least 1"},
		{entry + "  dryRunOption: sever", "dryRunOption: must be client or server"},
		{entry + "  selector: {team: a}", "selector: must be a label selector"},
		{entry + "  selector: {matchExpressions: [{key: a, operator: Is}]}", `selector: "Is" is not a valid`},
		{entry + "  overrideValues: {image: {tag: v1}}", "overrideValues: image: must be a string"},
		{entry + "  overrideValues: {tag: '{{ nope }}'}", "overrideValues: tag: template"},
		{entry + "  overrideValues: {hosts: 'a,b'}", `overrideValues: "hosts" cannot be set`},
	} {
		if _, err := parse([]byte(c.text)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("for\n%s\ngot %v, want %s", c.text, err, c.want)
		}
	}
}
