// Package dropin is windvane-helm: Helm's own commands, of which those that change a release run on Windvane's engine.
package dropin

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	helmcmd "helm.sh/helm/v4/pkg/cmd"
	helmkube "helm.sh/helm/v4/pkg/kube"

	"github.com/windvane-dev/windvane/internal/cli"
)

// Main runs the command line, and returns the exit code.
func Main() int {
	helmkube.ManagedFieldsManager = "helm" // or Helm would take the binary's name
	root, err := newRoot(os.Args[1:])
	if err = errors.Join(err, os.Setenv("HELM_BIN", os.Args[0])); err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		return 1
	}
	err = root.Execute()
	if plugin, failed := errors.AsType[helmcmd.CommandError](err); failed {
		return plugin.ExitCode
	} else if code, ended := errors.AsType[exitCodeError](err); ended {
		return int(code)
	} else if err != nil {
		return 1
	}
	return 0
}

func newRoot(args []string) (*cobra.Command, error) {
	root, err := newHelm(os.Stdout, args)
	if err != nil {
		return nil, err
	}
	for name, operation := range newOperations() {
		takeOver(child(root, name), operation)
	}
	template := child(root, "template")
	wrap(template, allowPrograms(template).around)
	wrap(child(root, "version"), nameVersion(args))
	wrap(child(root, "list"), markUnfinishedRows(args))
	wrap(child(root, "plugin", "list"), listPluginsAsHelm3(args))
	wrap(child(root, "get", "manifest"), markUnfinishedManifest)
	if plugin, _, _ := root.Find([]string{"windvane"}); plugin.Name() != "windvane" {
		root.AddCommand(newWindvaneCommand())
	}
	return root, nil
}

// newHelm returns Helm's command line, which also takes the flags of Helm 3.
func newHelm(out io.Writer, args []string) (*cobra.Command, error) {
	root, err := helmcmd.NewRootCmd(out, args, helmcmd.SetupLogging)
	if err != nil {
		return nil, err
	}
	root.SetArgs(args)
	addHelm3Flags(root)
	wrap(child(root, "list"), listAsHelm3)
	return root, nil
}

// helmsOutput runs a command as Helm would, and returns what it prints.
func helmsOutput(args []string) ([]byte, error) {
	var out bytes.Buffer
	root, err := newHelm(&out, args)
	if err == nil {
		root.SilenceErrors = true
		err = root.Execute()
	}
	return out.Bytes(), err
}

// child returns one of Helm's built-in commands.
func child(root *cobra.Command, path ...string) *cobra.Command {
	cmd, rest, err := root.Find(path)
	if err != nil || len(rest) > 0 {
		panic(fmt.Sprintf("Helm has no command %q", path))
	}
	return cmd
}

// A wrapper runs in the place of a command of Helm's, which it may call.
type wrapper func(cmd *cobra.Command, args []string, helm func() error) error

func wrap(cmd *cobra.Command, run wrapper) {
	helm := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return run(cmd, args, func() error { return helm(cmd, args) })
	}
}

// exitCodeError ends a command that has already said why.
type exitCodeError int

func (e exitCodeError) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

// newWindvaneCommand holds the commands that messages suggest, so that this binary needs no other.
func newWindvaneCommand() *cobra.Command {
	return &cobra.Command{
		Use:                "windvane",
		Short:              "run a command of Windvane's, such as doctor, status or retry",
		DisableFlagParsing: true,
		SilenceErrors:      true,
		RunE: func(_ *cobra.Command, args []string) error {
			os.Args = append(os.Args[:1:1], args...) // that command line reads it
			if code := cli.Main(); code != 0 {
				return exitCodeError(code)
			}
			return nil
		},
	}
}
