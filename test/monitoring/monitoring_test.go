//go:build e2e

package monitoring

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/sandbox"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, tool string, args ...string) string {
	t.Helper()
	path, err := sandbox.Tool(tool)
	must(t, err)
	output, err := exec.CommandContext(t.Context(), path, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", tool, err, output)
	}
	return string(output)
}

// rendered decodes what an option of the chart adds.
func rendered(t *testing.T, option string, into any) {
	t.Helper()
	text := run(t, "helm4", "template", "../../charts/windvane", "--set", "image.repository=windvane,metrics."+option+"=true", "--show-only", "templates/monitoring.yaml")
	must(t, yaml.Unmarshal([]byte(text), into))
}

// testRules runs a file of promtool's tests, in which rules.json stands for the rules.
func testRules(t *testing.T, rules any, tests string) {
	t.Helper()
	text, err := json.Marshal(rules)
	must(t, err)
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata")))
	must(t, os.WriteFile(filepath.Join(dir, "rules.json"), text, 0o600))
	run(t, "promtool", "check", "rules", filepath.Join(dir, "rules.json"))
	run(t, "promtool", "test", "rules", filepath.Join(dir, tests))
}

func TestEachAlertFiresWhenItShould(t *testing.T) {
	t.Parallel()
	var object struct{ Spec json.RawMessage }
	rendered(t, "alerts", &object)
	testRules(t, object.Spec, "alerts.yaml")
}

func TestEachPanelShowsWhatItSays(t *testing.T) {
	t.Parallel()
	var configMap struct{ Data map[string]string }
	rendered(t, "dashboard", &configMap)
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	must(t, json.Unmarshal([]byte(configMap.Data["windvane.json"]), &dashboard))
	type rule struct {
		Record string `json:"record"`
		Expr   string `json:"expr"`
	}
	var rules []rule
	variables := strings.NewReplacer("$kind", ".*", "$namespace", "prod", "$__rate_interval", "5m")
	for _, panel := range dashboard.Panels {
		name, _, _ := strings.Cut(strings.ToLower(panel.Title), ",")
		for _, target := range panel.Targets {
			rules = append(rules, rule{"panel:" + strings.ReplaceAll(name, " ", "_"), variables.Replace(target.Expr)})
		}
	}
	testRules(t, map[string]any{"groups": []any{map[string]any{"name": "panels", "rules": rules}}}, "panels.yaml")
}
