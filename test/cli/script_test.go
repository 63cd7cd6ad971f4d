// Package cli_test runs the command line on the sandbox. Each file in
// testdata/scripts is a story, with a namespace of its own.
package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/windvane-dev/windvane/test/harness"
)

var suite harness.Suite

func TestMain(m *testing.M) { os.Exit(suite.Run(m)) }

func TestScripts(t *testing.T) {
	t.Parallel()
	runScripts(t, "testdata/scripts/*.txtar", func(*story, *testscript.Env) {})
}

// runScripts runs each file that matches as a story. prepare adds to its usual setting.
func runScripts(t *testing.T, pattern string, prepare func(*story, *testscript.Env)) {
	t.Helper()
	files, err := filepath.Glob(pattern)
	if err != nil || len(files) == 0 {
		t.Fatalf("no scripts: %v", err)
	}
	for _, file := range files {
		t.Run(strings.TrimSuffix(filepath.Base(file), ".txtar"), func(t *testing.T) {
			t.Parallel()
			s := &story{Scenario: suite.Scenario(t), background: map[string]*harness.Process{}}
			setUp := func(env *testscript.Env) error {
				defer prepare(s, env)
				return s.setUp(env)
			}
			testscript.RunT(inline{t}, testscript.Params{Files: []string{file}, Setup: setUp, Cmds: s.commands(), WorkdirRoot: t.TempDir()})
		})
	}
}

// inline runs a script in the scenario's own test, which the harness may end.
type inline struct{ *testing.T }

func (i inline) Run(_ string, script func(testscript.T)) { script(i) }
func (inline) Parallel()                                 {}
func (inline) Verbose() bool                             { return testing.Verbose() }

// story is a script's scenario.
type story struct {
	*harness.Scenario
	background map[string]*harness.Process
	// variables names the environment that the script began with.
	variables []string
}

// setUp puts windvane, helm3, helm4 and kubectl on the PATH, and the test chart in ./shop.
// $NS is the namespace, $REPO the chart repository and $ROOT the project.
func (s *story) setUp(env *testscript.Env) error {
	bin := filepath.Join(env.WorkDir, "bin")
	s.Must(os.MkdirAll(bin, 0o700))
	for name, command := range map[string]harness.Command{"windvane": s.Windvane(), "helm3": s.Helm3(), "helm4": s.Helm4(), "kubectl": s.Kubectl()} {
		s.Must(os.Symlink(command.Cmd.Path, filepath.Join(bin, name)))
	}
	root, err := filepath.Abs("../..")
	s.Must(err)
	env.Vars = s.Windvane().Cmd.Env
	env.Vars = append(env.Vars, "WORK="+env.WorkDir, "PWD="+env.WorkDir, "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"),
		"NS="+s.Namespace, "REPO="+s.Charts.URL, "ROOT="+root, "WATCH_NAMESPACE="+s.Namespace, "$=$")
	for _, variable := range env.Vars {
		name, _, _ := strings.Cut(variable, "=")
		s.variables = append(s.variables, name)
	}
	return os.CopyFS(filepath.Join(env.WorkDir, "shop"), os.DirFS("testdata/shop"))
}
