// Package cli holds the commands of the windvane binary.
package cli

import (
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/spf13/cobra"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/cli/progress"
	"github.com/windvane-dev/windvane/internal/cli/term"
)

// Main runs the command line, and returns the exit code.
func Main() int {
	log.SetOutput(io.Discard) // Helm's library prints values there
	cmd, err := execute(NewCommand(), os.Args[1:])
	if err == nil {
		return 0
	}
	stderr := term.NewStream(os.Stderr)
	if err.Error() != "" {
		fmt.Fprintln(stderr, stderr.Paint(term.Red, "Error:"), stderr.Paint(term.Plain, err.Error()))
	}
	if exit, ok := errors.AsType[*exitError](err); ok {
		return exit.code
	} else if _, ok := cmd.Annotations[findingsAnnotation]; ok {
		return 2
	}
	return 1
}

// findingsAnnotation marks a command whose exit code 1 means that it found something, so that an error is 2.
const findingsAnnotation = "findings"

// NewCommand returns the root command.
func NewCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "windvane",
		Short:         "Run Helm releases that never get stuck",
		SilenceErrors: true,
		SilenceUsage:  true,
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: term.Program()},
	}
	root.AddCommand(
		newDoctorCommand(), newDeployCommand(), newDiffCommand(), newStatusCommand(), newUninstallCommand(),
		newRetryCommand(), newSuspendCommand(), newResumeCommand(), newVersionCommand(),
		newImportCommand(), newRBACCommand(), newScaffoldCommand(),
		newApproveCommand(), newRollbackCommand(), newHistoryCommand(),
	)
	for _, cmd := range root.Commands() {
		cmd.RunE = withProgress(cmd.RunE)
	}
	root.AddCommand(newRunCommand(), newCRDsCommand())
	for _, cmd := range root.Commands() {
		cmd.Args = withUsage(cmd.Args)
	}
	return root
}

// withProgress gives a command a Display on standard error for all of its run, so that it is never silent for long.
func withProgress(run func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		display := progress.Start(cmd.Context(), term.NewStream(cmd.ErrOrStderr()))
		defer display.Close()
		cmd.SetContext(display.Into(cmd.Context()))
		return run(cmd, args)
	}
}

// withUsage makes a complaint about the number of arguments say which are meant.
func withUsage(check cobra.PositionalArgs) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if err := check(cmd, args); err != nil {
			return fmt.Errorf("%w\n  usage: %s", err, cmd.UseLine())
		}
		return nil
	}
}

func newCRDsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "crds",
		Short:   "Print the CustomResourceDefinitions",
		Example: "  windvane crds | kubectl apply --server-side -f -",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := io.WriteString(cmd.OutOrStdout(), v1alpha1.CRD)
			return err
		},
	}
}
