package movein_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/test/harness"
)

// awkwardSchema has much of what a structural schema cannot hold.
const awkwardSchema = `{
  "$ref": "#/$defs/values",
  "$defs": {
    "values": {"required": ["tag"], "additionalProperties": false, "properties": {
      "tag": {"type": "string", "pattern": "^v", "description": "The image's tag."},
      "motto": {"type": "string", "enum": ["none", "some"]},
      "limits": {"type": "object", "required": ["cpu"], "additionalProperties": {"type": ["integer", "string"]}},
      "replicas": {"type": "integer", "minimum": 0.5, "default": 3},
      "either": {"oneOf": [{"type": "string"}, {"type": "array"}]},
      "tree": {"$ref": "#/$defs/tree"},
      "named": {"type": "object", "patternProperties": {"^x-": {"type": "string"}}, "additionalProperties": false},
      "ports": {"type": "array", "uniqueItems": true, "items": {"type": "object", "required": ["port"], "properties": {"port": {"type": "integer", "maximum": 65535}}}},
      "list": {"type": "array"},
      "free": true
    }},
    "tree": {"type": "object", "properties": {"leaf": {"type": "boolean"}, "branch": {"$ref": "#/$defs/tree"}}}
  }
}`

func (s scenario) scaffold(files chartrepo.Files, flags ...string) {
	s.t.Helper()
	s.Publish("shop", "1.0.0", files)
	s.windvane(0, append([]string{"scaffold", s.ChartURL("shop", "1.0.0"), "--dir", "out", "-n", s.Namespace, "--api-version", s.Namespace + ".test/v1"}, flags...)...)
}

func TestTheScaffoldedCRDKeepsWhatTheChartTakesAndRefusesWhatItCan(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.scaffold(shop().With(chartrepo.Files{"values.schema.json": awkwardSchema}))
	s.Must(s.Sandbox.InstallCRDs(t.Context(), s.read("out/config/crd.yaml")))
	stored := func(spec string) (string, error) {
		object := s.WriteFile("object.json", `{"apiVersion": "`+s.Namespace+`.test/v1", "kind": "Shop", "metadata": {"name": "one"}, "spec": `+spec+"}")
		return s.Kubectl("create", "--dry-run=server", "-f", object, "--output=jsonpath={.spec}").Try()
	}
	for _, spec := range []string{
		`{}`, `{"limits":{"cpu":null,"memory":"2Gi"},"motto":"some","tag":"v2"}`, `{"either":["a"],"free":{"a":[1]},"list":[1,{"a":null}],"replicas":1}`,
		`{"named":{"x-a":"b"},"ports":[{"name":"web","port":80}],"tree":{"branch":{"branch":{"leaf":true}},"other":1}}`,
	} {
		if got, err := stored(spec); err != nil || got != spec {
			t.Errorf("%s became %s: %v", spec, got, err)
		}
	}
	for spec, complaint := range map[string]string{
		`{"tag": "2"}`: "spec.tag", `{"motto": "any"}`: "spec.motto", `{"tga": "v2"}`: "unknown field", `{"limits": {"cpu": true}}`: "spec.limits.cpu",
		`{"ports": [{}]}`: "spec.ports[0].port", `{"ports": [{"port": 70000}]}`: "65535", `{"tree": {"leaf": 1}}`: "spec.tree.leaf",
	} {
		if _, err := stored(spec); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%s got %v", spec, err)
		}
	}
}

func TestAScaffoldedOperatorServesWithItsOwnRights(t *testing.T) {
	t.Parallel()
	s, tenant := newScenario(t), newScenario(t)
	s.scaffold(shop(), "--set", "tag=v7")
	s.Kubectl("apply", "--server-side", "-k", "out/config").Run()
	s.Kubectl("wait", "--for=condition=Established", "-f", "out/config/crd.yaml").Run()
	operator := s.Through(s.NewProxy("shop-operator")).Windvane("run", "--watches-file=watches.yaml", "--leader-elect", "--leader-election-namespace", s.Namespace,
		"--metrics-bind-address=0", "--health-probe-bind-address=0")
	operator.Cmd.Dir = s.path("out")
	operator.Start()
	tenant.Apply(strings.Replace(s.read("out/sample.yaml"), "name: sample", "name: another", 1))
	object := harness.Kind(s.Namespace+".test/v1", "Shop")
	tenant.AwaitCondition("another", object, "Ready", "True")
	s.Must(harness.Equal(tenant.History("another")[0].Values["tag"], any("v7")))
	tenant.Delete("another", object)
	tenant.AwaitGone("another", object)
	tenant.WantHistory("another")

	// The README's command gives the rights that were written.
	command := regexp.MustCompile(`windvane (rbac .*) > (\S+)`).FindStringSubmatch(s.read("out/README.md"))
	s.WriteFile("out/all-values.yaml", "tag: v7")
	again := s.Windvane(strings.Fields(command[1])...)
	again.Cmd.Dir = s.path("out")
	s.Must(harness.Equal(again.Run(), s.read("out/"+command[2])))
}

func TestScaffoldOverwritesNothing(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.Publish("shop", "1.0.0", shop())
	chart := s.ChartURL("shop", "1.0.0")
	s.WriteFile("out/Dockerfile", "mine")
	s.wantIn(s.windvane(1, "scaffold", chart, "--dir", "out").stderr, "has Dockerfile already")
	for flag, complaint := range map[string]string{"--kind=my-kind": "--kind", "--api-version=v1": "--api-version", "--image=a b": "--image", "--module=x": "--go"} {
		s.wantIn(s.windvane(1, "scaffold", chart, "--dir", "out", flag).stderr, complaint)
	}
	entries, err := os.ReadDir(s.path("out"))
	s.Must(err)
	s.Must(harness.Equal(len(entries), 1))
	s.Must(harness.Equal(s.read("out/Dockerfile"), "mine"))
}

func TestAScaffoldedModulePassesItsOwnTest(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.scaffold(shop(), "--go")
	root, err := filepath.Abs("../..")
	s.Must(err)
	// The project's own sums stand in for `go mod tidy`, which would fetch the test dependencies of every dependency.
	sums, err := os.ReadFile(filepath.Join(root, "go.sum"))
	s.Must(err)
	s.WriteFile("out/go.sum", string(sums))
	for _, args := range [][]string{{"mod", "edit", "-replace", "github.com/windvane-dev/windvane=" + root}, {"test", "-mod=mod", "-ldflags=-s -w", "."}} {
		command := exec.CommandContext(t.Context(), "go", args...)
		command.Dir, command.Env = s.path("out"), append(os.Environ(), "KUBEBUILDER_ASSETS="+filepath.Join(root, ".tools"))
		output, err := sandbox.Output(command)
		if err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
	}
}
