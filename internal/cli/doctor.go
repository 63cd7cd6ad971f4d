package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/windvane-dev/windvane/internal/cli/doctor"
	"github.com/windvane-dev/windvane/internal/cli/subject"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
)

type doctorFlags struct {
	connectionFlags
	policy   intent.Policy
	backup   doctor.Backup
	output   format
	all, fix bool
}

func newDoctorCommand() *cobra.Command {
	const runaway = 100
	var f doctorFlags
	cmd := &cobra.Command{
		Use:   "doctor [RELEASE]",
		Short: "Find, and repair, Helm releases that are stuck",
		Long: `Examine the records of Helm releases, whoever made them. Nothing is changed without --fix.

--fix repairs records only, after saving them to a private file. It rolls nothing back, runs no
hook, touches no workload, and leaves a release alone while an operation on it is live.

The exit code is 0 with no findings, 1 with findings, and 2 after an error.
With --fix it is 1 only if something is left that makes helm upgrade fail, so it can
precede helm upgrade --install also when the release does not exist yet.`,
		Example: `  windvane doctor -A

  # "another operation is in progress", and you know that the Helm process is dead
  windvane doctor shop -n prod --fix --stale-pending-after 0`,
		Args:              cobra.MaximumNArgs(1),
		Annotations:       map[string]string{findingsAnnotation: ""},
		ValidArgsFunction: f.completeRelease,
		RunE:              f.doctor,
	}
	flags := cmd.Flags()
	f.bind(cmd)
	f.output.bind(cmd)
	bindStalePendingAfter(flags, &f.policy.StalePendingAfter)
	flags.BoolVarP(&f.all, "all-namespaces", "A", false, "examine the releases of every namespace")
	flags.BoolVar(&f.fix, "fix", false, "repair the records")
	flags.StringVar(&f.backup.File, "backup", "", "new file to save the records in before they are changed; by default one in ~/.local/state/windvane")
	flags.IntVar(&f.policy.MaxHistory, "history-max", runaway, "how many stored revisions are not too many; 0 for any number")
	return cmd
}

func (f *doctorFlags) doctor(cmd *cobra.Command, args []string) (err error) {
	ctx := cmd.Context()
	c, err := f.connect(ctx)
	if err != nil {
		return err
	}
	scope := kube.Release{Namespace: c.namespace}
	if len(args) > 0 {
		if scope, err = c.release(args[0]); err != nil {
			return err
		}
	}
	where := "namespace " + scope.Namespace
	if f.all {
		scope.Namespace, where = "", "any namespace"
	}
	d := &doctor.Doctor{View: c.view(), Policy: f.policy}
	report, err := d.Examine(ctx, scope)
	if err != nil {
		return err
	} else if report.Examined == 0 && scope.Name != "" && !f.fix { // with --fix it may be about to be installed
		return fmt.Errorf("release %q %w in %s", scope.Name, subject.ErrNotFound, where)
	}
	report.Aim = c.aim
	if f.fix {
		err = errors.Join(d.Fix(ctx, report, &f.backup), f.backup.Close())
	}
	err = errors.Join(err, f.output.print(cmd, report))
	if err != nil || report.ExitCode() == 0 {
		return err
	}
	return &exitError{code: report.ExitCode()}
}
