package cli_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
	"k8s.io/client-go/rest"

	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/flux/fluxsim"
	"github.com/windvane-dev/windvane/test/harness"
)

type script = testscript.TestScript

// commands are what scripts can say, beside testscript's own.
func (s *story) commands() map[string]func(*script, bool, []string) {
	commands := map[string]func(*script, bool, []string){}
	for name, run := range map[string]func(ts *script, args []string){
		// exits CODE PROGRAM ARGS...
		"exits": func(ts *script, args []string) { wantExit(ts, ts.Exec(args[1], args[2:]...), args[0]) },
		// read-only CODE PROGRAM ARGS... is exits, and fails if the program writes to the cluster.
		"read-only": s.readOnly,
		// records-only CODE PROGRAM ARGS... is exits, and fails if it writes to anything but records.
		"records-only": s.recordsOnly,
		// start NAME PROGRAM ARGS... runs it in the background.
		"start": s.start,
		// says NAME PATTERN waits for its output.
		"says": s.says,
		// ends NAME CODE waits for its end. Its output becomes stdout.
		"ends":      s.ends,
		"sigkill":   func(_ *script, args []string) { s.background[args[0]].Kill() },
		"freeze":    func(_ *script, args []string) { s.background[args[0]].Freeze() },
		"thaw":      func(_ *script, args []string) { s.background[args[0]].Thaw() },
		"interrupt": s.interrupt,

		// These name a Job or other workload.
		"hold":         func(_ *script, args []string) { s.Pods.Hold(node.Named(args[0])) },
		"finish":       func(ts *script, args []string) { s.Pods.Finish(node.Named(args[0]), int32(number(ts, args[1]))) },
		"await-starts": func(ts *script, args []string) { s.AwaitStarts(args[0], number(ts, args[1])) },
		"starts":       func(ts *script, args []string) { ts.Check(harness.Equal(s.Pods.Starts(args[0]), number(ts, args[1]))) },

		// history RELEASE STATUS...
		"history":       func(ts *script, args []string) { ts.Check(s.CheckHistory(args[0], args[1:]...)) },
		"await-history": func(_ *script, args []string) { s.AwaitHistory(args[0], args[1:]...) },
		// publish DIRECTORY VERSION
		"publish": func(ts *script, args []string) { s.Publish(args[0], args[1], s.ReadChart(ts.MkAbs(args[0]))) },
		// controller ARGS...
		"controller": func(_ *script, args []string) { s.StartController(args...) },
		// drop-in puts windvane-helm on the PATH, as helm.
		"drop-in": func(ts *script, _ []string) { ts.Check(os.Symlink(s.WindvaneHelm().Cmd.Path, ts.MkAbs("bin/helm"))) },
		// flux-crds installs stand-ins for Flux's CRDs.
		"flux-crds": func(ts *script, _ []string) {
			ts.Check(os.WriteFile(ts.MkAbs("flux-crds.yaml"), []byte(fluxsim.CRDs()), 0o600))
			ts.Check(ts.Exec("kubectl", "apply", "-f", "flux-crds.yaml"))
		},
		// act-as SERVICEACCOUNT holds for the rest of the script.
		"act-as": func(ts *script, args []string) { s.useConfig(ts, s.NewProxy(args[0]).Config()) },
		// expand FILE... replaces ${NS} and ${REPO}.
		"expand": func(ts *script, files []string) {
			for _, file := range files {
				text := strings.NewReplacer("${NS}", s.Namespace, "${REPO}", s.Charts.URL).Replace(ts.ReadFile(file))
				ts.Check(os.WriteFile(ts.MkAbs(file), []byte(text), 0o600))
			}
		},
	} {
		commands[name] = func(ts *script, negated bool, args []string) {
			if negated {
				ts.Fatalf("%s cannot be negated", name)
			}
			run(ts, args)
		}
	}
	return commands
}

func number(ts *script, text string) int {
	n, err := strconv.Atoi(text)
	ts.Check(err)
	return n
}

func wantExit(ts *script, err error, want string) {
	code := 0
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	if ts.Check(err); code != number(ts, want) {
		ts.Fatalf("exit code %d, want %s", code, want)
	}
}

func (s *story) useConfig(ts *script, config *rest.Config) {
	path := ts.MkAbs("other-kubeconfig")
	ts.Check(sandbox.WriteKubeconfig(path, config, s.Namespace))
	ts.Setenv("KUBECONFIG", path)
}

// writesOf runs a program through a proxy.
func (s *story) writesOf(ts *script, args []string) []proxy.Request {
	defer ts.Setenv("KUBECONFIG", ts.Getenv("KUBECONFIG"))
	p := s.NewProxy("")
	s.useConfig(ts, p.Config())
	wantExit(ts, ts.Exec(args[1], args[2:]...), args[0])
	if len(p.Requests(proxy.Any)) == 0 {
		ts.Fatalf("no request went through the proxy")
	}
	return append(p.Requests(proxy.Writes), p.Requests(proxy.Is("create", "leases", ""))...)
}

func (s *story) readOnly(ts *script, args []string) {
	if writes := s.writesOf(ts, args); len(writes) > 0 {
		ts.Fatalf("it wrote: %v", writes)
	}
}

func (s *story) recordsOnly(ts *script, args []string) {
	for _, write := range s.writesOf(ts, args) {
		if write.Resource != "secrets" || !strings.HasPrefix(write.Name, "sh.helm.release.v1.") {
			ts.Fatalf("it wrote: %v", write)
		}
	}
}

func (s *story) start(ts *script, args []string) {
	command := s.Program(ts.MkAbs("bin/"+args[1]), args[2:]...)
	command.Cmd.Dir, command.Cmd.Env = ts.MkAbs("."), nil
	for _, name := range s.variables {
		command.Cmd.Env = append(command.Cmd.Env, name+"="+ts.Getenv(name))
	}
	s.background[args[0]] = command.Start()
}

func (s *story) says(ts *script, args []string) {
	pattern, err := regexp.Compile(args[1])
	ts.Check(err)
	process := s.background[args[0]]
	s.Eventually(args[0]+" to say "+args[1], func() error {
		running, log := process.Running(), process.Log()
		if pattern.MatchString(log) {
			return nil
		} else if !running {
			ts.Fatalf("it has ended, and said:\n%s", log)
		}
		return fmt.Errorf("it said:\n%s", log)
	})
}

func (s *story) ends(ts *script, args []string) {
	process := s.background[args[0]]
	err := process.Wait()
	fmt.Fprint(ts.Stdout(), process.Log())
	wantExit(ts, err, args[1])
}

func (s *story) interrupt(ts *script, args []string) {
	process, err := os.FindProcess(s.background[args[0]].PID())
	ts.Check(err)
	ts.Check(process.Signal(os.Interrupt))
}
