package cli_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

var callers = flag.String("callers", "", "directory with helmfile, ansible-playbook, sops and age-keygen in bin/, and helm-diff and helm-secrets in plugins/")

// TestCallers has the real programs that run Helm use windvane-helm, and kills each during a migration.
func TestCallers(t *testing.T) {
	t.Parallel()
	if *callers == "" {
		t.Skip("needs -callers: see docs/windvane-helm.md")
	}
	programs, err := filepath.Glob(filepath.Join(*callers, "bin", "*"))
	if err != nil || len(programs) == 0 {
		t.Fatalf("no programs in %s: %v", *callers, err)
	}
	runScripts(t, "testdata/callers/*.txtar", func(s *story, env *testscript.Env) {
		for _, program := range programs {
			s.Must(os.Symlink(program, filepath.Join(env.WorkDir, "bin", filepath.Base(program))))
		}
		s.variables = append(s.variables, "HELM_PLUGINS", "SOPS_AGE_KEY_FILE", "LC_ALL")
		env.Vars = append(env.Vars, "HELM_PLUGINS="+filepath.Join(*callers, "plugins"), "LC_ALL=C.UTF-8")
	})
}
