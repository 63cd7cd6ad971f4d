package harness

import (
	"context"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/internal/sandbox/process"
)

const (
	logLinesShown = 150
	// raceLog, with a process ID added, is where the race detector reports, in the scenario's home.
	raceLog = "race"
)

// Command is a program that is ready to run in the scenario's namespace, with a private home.
type Command struct {
	// Cmd may be given input or more environment before it runs.
	Cmd      *exec.Cmd
	scenario *Scenario
}

// Helm3 prepares a run of the Helm 3 CLI.
func (s *Scenario) Helm3(args ...string) Command { return s.tool("helm3", args) }

// Helm4 prepares a run of the Helm 4 CLI.
func (s *Scenario) Helm4(args ...string) Command { return s.tool("helm4", args) }

// Kubectl prepares a run of kubectl.
func (s *Scenario) Kubectl(args ...string) Command { return s.tool("kubectl", args) }

// Windvane prepares a run of the windvane binary.
func (s *Scenario) Windvane(args ...string) Command { return s.Program(s.suite.binary, args...) }

// WindvaneHelm prepares a run of the windvane-helm binary.
func (s *Scenario) WindvaneHelm(args ...string) Command {
	path, err := s.suite.helmBinary()
	s.Must(err)
	return s.Program(path, args...)
}

func (s *Scenario) tool(name string, args []string) Command {
	path, err := sandbox.Tool(name)
	s.Must(err)
	return s.Program(path, args...)
}

// Program prepares a run of any program, given by its path.
func (s *Scenario) Program(path string, args ...string) Command {
	// The test's context ends before its clean-up, which must still find a background process alive.
	cmd := exec.CommandContext(context.WithoutCancel(s.t.Context()), path, args...)
	cmd.Dir = s.home
	// A program built with -race would otherwise sleep for a second before it exits.
	cmd.Env = append(sandbox.Environment(s.kubeconfig, s.home), "GORACE=atexit_sleep_ms=0 log_path='"+filepath.Join(s.home, raceLog)+"'")
	return Command{Cmd: cmd, scenario: s}
}

// wantNoRace fails the test if a program that was built with -race has found one. Its exit code would not tell,
// since most are killed.
func (s *Scenario) wantNoRace() {
	home := os.DirFS(s.home)
	names, err := fs.Glob(home, raceLog+".*")
	s.Must(err)
	for _, name := range names {
		report, err := fs.ReadFile(home, name)
		s.Must(err)
		s.t.Errorf("%s:\n%s", name, report)
	}
}

// Run returns the standard output of a command that must succeed.
func (c Command) Run() string {
	c.scenario.t.Helper()
	output, err := c.Try()
	c.scenario.Must(err)
	return output
}

// Try returns the command's standard output. If it fails, the error holds its standard error
// and wraps an *exec.ExitError.
func (c Command) Try() (string, error) {
	ctx, cancel := context.WithTimeout(c.scenario.t.Context(), c.scenario.Patience)
	defer cancel()
	bounded := exec.CommandContext(ctx, c.Cmd.Path, c.Cmd.Args[1:]...)
	bounded.Dir, bounded.Env, bounded.Stdin = c.Cmd.Dir, c.Cmd.Env, c.Cmd.Stdin
	return sandbox.Output(bounded)
}

// Start runs the command in the background until the test ends, and shows its output if the test fails.
func (c Command) Start() *Process {
	t := c.scenario.t
	t.Helper()
	p, err := process.Start(c.Cmd, filepath.Join(t.TempDir(), "output.log"))
	c.scenario.Must(err)
	t.Cleanup(func() {
		if err := p.Kill(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Logf("output of %s:\n%s", strings.Join(c.Cmd.Args, " "), p.Tail(logLinesShown))
		}
	})
	return &Process{process: p, scenario: c.scenario}
}

// Process is a command that runs in the background.
type Process struct {
	process  *process.Process
	scenario *Scenario
	// mayEnd is set once the test has asked for the end, or waited for it.
	mayEnd bool
}

// Kill sends SIGKILL to the process and its children, and waits for its end.
func (p *Process) Kill() {
	p.scenario.t.Helper()
	p.mayEnd = true
	p.scenario.Must(p.process.Kill())
}

// Terminate sends SIGTERM and waits for the end, which must be exit code 0.
func (p *Process) Terminate() {
	p.scenario.t.Helper()
	p.scenario.Must(p.process.Terminate())
	p.scenario.Must(p.Wait())
}

// Freeze sends SIGSTOP.
func (p *Process) Freeze() {
	p.scenario.t.Helper()
	p.scenario.Must(p.process.Freeze())
}

// Thaw sends SIGCONT.
func (p *Process) Thaw() {
	p.scenario.t.Helper()
	p.scenario.Must(p.process.Thaw())
}

// Wait waits for the process to end. It returns nil if the exit code was 0.
func (p *Process) Wait() error {
	p.scenario.t.Helper()
	p.mayEnd = true
	select {
	case <-p.process.Done():
	case <-time.After(p.scenario.Patience):
		p.scenario.t.Fatalf("process %d still runs after %s", p.PID(), p.scenario.Patience)
	}
	return p.process.Wait()
}

// PID returns the ID of the process.
func (p *Process) PID() int { return p.process.PID() }

// Running reports whether the process has yet to end.
func (p *Process) Running() bool { return p.process.Running() }

// Log returns the standard output and standard error so far.
func (p *Process) Log() string { return p.process.Log() }
