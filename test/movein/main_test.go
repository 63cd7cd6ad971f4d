// Package movein_test holds the commands that bring a cluster or a chart to Windvane: import, rbac and scaffold.
package movein_test

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/windvane-dev/windvane/test/harness"
)

var suite harness.Suite

func TestMain(m *testing.M) { os.Exit(suite.Run(m)) }

type scenario struct {
	*harness.Scenario
	t *testing.T
}

func newScenario(t *testing.T) scenario {
	t.Helper()
	return scenario{suite.Scenario(t), t}
}

// printed is what a command wrote.
type printed struct{ stdout, stderr string }

// windvane runs the binary, which must end with the given code.
func (s scenario) windvane(code int, args ...string) printed {
	s.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := s.Windvane(args...).Cmd
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	err := cmd.Run()
	if _, ended := errors.AsType[*exec.ExitError](err); (err != nil && !ended) || cmd.ProcessState.ExitCode() != code {
		s.t.Fatalf("windvane %s: %v, and not the code %d:\n%s%s", strings.Join(args, " "), err, code, &stdout, &stderr)
	}
	return printed{stdout.String(), stderr.String()}
}

// path is that of a file where the scenario's commands run.
func (s scenario) path(name string) string { return filepath.Join(s.Windvane().Cmd.Dir, name) }

func (s scenario) read(name string) string {
	s.t.Helper()
	text, err := os.ReadFile(s.path(name))
	s.Must(err)
	return string(text)
}

// kubectlApply applies client-side, which is the way that drops nulls.
func (s scenario) kubectlApply(manifest string) {
	s.t.Helper()
	s.Kubectl("apply", "-f", s.WriteFile("applied.yaml", manifest)).Run()
}

func (s scenario) wantIn(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func (s scenario) wantNotIn(text string, parts ...string) {
	s.t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			s.t.Errorf("%q is in:\n%s", part, text)
		}
	}
}
