package docs_test

import (
	"encoding/json"
	"go/parser"
	"go/token"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/render"
	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/test/harness"
)

func TestEveryCommandAndFlagExists(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	targets := read(t, filepath.Join(root, "Makefile")).find(`(?m)^([a-z0-9-]+):`)
	help := map[string]string{}
	for _, p := range pages(t) {
		const start, words = "(?m)(?:^ *(?:\\$ )?|`|&& )", " ([a-z][^`\n|&#]*)"
		for _, command := range p.find(start + "windvane" + words) {
			args := strings.Fields(command)
			if help[args[0]] == "" {
				help[args[0]] = s.Windvane(args[0], "--help").Run()
			}
			for _, arg := range args[1:] {
				flag, _, _ := strings.Cut(arg, "=")
				if strings.HasPrefix(flag, "-") && len(flag) > 1 && !strings.Contains(help[args[0]], " "+flag) {
					t.Errorf("%s: windvane %s has no flag %s", p.path, args[0], flag)
				}
			}
		}
		for _, command := range slices.Concat(p.find("(?m)^(?:    )?make ([a-z0-9-]+)(?:$| +[A-Z#])"), p.find("`make ([a-z0-9-]+)")) {
			if !slices.Contains(targets, command) {
				t.Errorf("%s: there is no make %s", p.path, command)
			}
		}
	}
}

func TestEveryYAMLExampleIsAccepted(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	for _, p := range pages(t) {
		for _, block := range p.blocks("yaml") {
			if err := checkYAML(s, filepath.Base(p.path), block); err != nil {
				t.Errorf("%s: %v, in:\n%s", p.path, err, block)
			}
		}
	}
}

// checkYAML gives an example to whatever reads its kind of YAML.
func checkYAML(s *harness.Scenario, pageName, block string) error {
	if strings.HasPrefix(block, "- apiGroups:") {
		block = "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: example}\nrules:\n" + block
	}
	var fields map[string]any
	if err := yaml.UnmarshalStrict([]byte(block), &fields); err != nil {
		return err
	}
	switch {
	case fields["kind"] != nil:
	case pageName == "flux.md":
		var kustomization render.Kustomize
		return yaml.UnmarshalStrict([]byte(block), &kustomization)
	case fields["rbac"] != nil:
		chart, err := filepath.Abs(filepath.Join(root, "charts/windvane"))
		s.Must(err)
		_, err = s.Helm4("template", chart, "--set", "image.repository=windvane", "-f", s.WriteFile("values.yaml", block)).Try()
		return err
	default: // part of a Release's spec
		if fields["chart"] == nil && fields["chartRef"] == nil {
			fields["chart"] = map[string]string{"repo": "https://charts.example.com", "name": "shop"}
		}
		spec, err := json.Marshal(fields)
		s.Must(err)
		block = `{"apiVersion": "windvane.dev/v1alpha1", "kind": "Release", "metadata": {"name": "shop"}, "spec": ` + string(spec) + "}"
	}
	block = strings.NewReplacer("sha256:...", "sha256:"+strings.Repeat("0", 64), "windvane-system", "default").Replace(block)
	_, err := s.Kubectl("create", "--dry-run=server", "--validate=strict", "-f", s.WriteFile("example.yaml", block)).Try()
	return err
}

func TestEveryGoExampleParsesAndEveryProgramCompiles(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	// A program is laid over an example that has a chart to embed.
	example, err := filepath.Abs(filepath.Join(root, "examples/django-operator"))
	s.Must(err)
	parses := func(source string) bool {
		_, err := parser.ParseFile(token.NewFileSet(), "", source, 0)
		return err == nil
	}
	for _, p := range pages(t) {
		for _, block := range p.blocks("go") {
			if !strings.HasPrefix(block, "package main") {
				if !slices.ContainsFunc([]string{block, "func _() {\n" + block + "}", "var _ = T{\n" + block + "}"}, func(body string) bool { return parses("package p\n" + body) }) {
					t.Errorf("%s: this is not Go:\n%s", p.path, block)
				}
				continue
			}
			overlay, err := json.Marshal(map[string]map[string]string{"Replace": {filepath.Join(example, "main.go"): s.WriteFile("main.go", block)}})
			s.Must(err)
			_, err = sandbox.Output(exec.CommandContext(t.Context(), "go", "list", "-C", example, "-export", "-overlay", s.WriteFile("overlay.json", string(overlay))))
			s.Must(err)
		}
	}
}
