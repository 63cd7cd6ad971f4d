package sandbox

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// Command prepares a program, given by its path, to run as the administrator.
func (s *Sandbox) Command(ctx context.Context, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = Environment(s.Kubeconfig, s.Dir)
	return cmd
}

// Kubectl runs kubectl as the administrator with the given input, and returns its output.
func (s *Sandbox) Kubectl(ctx context.Context, input string, args ...string) (string, error) {
	kubectl, err := Tool("kubectl")
	if err != nil {
		return "", err
	}
	cmd := s.Command(ctx, kubectl, args...)
	cmd.Stdin = strings.NewReader(input)
	return Output(cmd)
}

// InstallCRDs applies a manifest of CustomResourceDefinitions and waits until they are served.
func (s *Sandbox) InstallCRDs(ctx context.Context, manifest string) error {
	if _, err := s.Kubectl(ctx, manifest, "apply", "--server-side", "--filename=-"); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	// kubectl wait fails at once on a CRD that has no conditions yet.
	return Poll(ctx, func(ctx context.Context) error {
		_, err := s.Kubectl(ctx, manifest, "wait", "--for=condition=Established", "--filename=-")
		return err
	})
}

// InstallWindvaneCRDs installs what the windvane binary at the given path prints for `windvane crds`.
func (s *Sandbox) InstallWindvaneCRDs(ctx context.Context, binary string) error {
	manifest, err := Output(s.Command(ctx, binary, "crds"))
	if err != nil {
		return err
	}
	return s.InstallCRDs(ctx, manifest)
}

// Output runs cmd and returns its standard output. An error names the command and holds its standard error.
func Output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", filepath.Base(cmd.Path), strings.Join(cmd.Args[1:], " "), err, &stderr)
	}
	return string(stdout), err
}

// ControllerArgs returns the arguments of a `windvane run` that opens no port, followed by extra.
func ControllerArgs(extra ...string) []string {
	return append([]string{"run", "--metrics-bind-address=0", "--health-probe-bind-address=0"}, extra...)
}
