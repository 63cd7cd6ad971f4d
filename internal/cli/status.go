package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/windvane-dev/windvane/internal/cli/progress"
	"github.com/windvane-dev/windvane/internal/cli/status"
	"github.com/windvane-dev/windvane/internal/cli/subject"
)

type statusFlags struct {
	connectionFlags
	output                     format
	all, wait                  bool
	timeout, stalePendingAfter time.Duration

	// forTable are the flags that mean nothing for one release.
	forTable        *pflag.FlagSet
	selector        string
	states, kinds   []string
	watch, exitCode bool
}

func newStatusCommand() *cobra.Command {
	f := statusFlags{forTable: pflag.NewFlagSet("", pflag.ContinueOnError)}
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show how releases stand, or wait for one",
		Long: `Show a table of releases, or one release's phase, history, unhealthy objects and next step.

The table has each object that manages a release, and each release that none manages, the broken first.
With --exit-code it ends with 0 if all is well, 1 if a release is Stalled or Unknown, 4 if none is but
one is Working or Waiting, and 2 after an error.

` + subjectHelp + `

--wait ends on the outcome of the object's present generation, Secrets and ConfigMaps or, with no
object, of the highest revision. The exit code is 0 if that was deployed, 1 if it failed, 3 if
something newer overtook it, and 4 if --timeout passed.`,
		Example: `  windvane status -A
  windvane status -A -l team=shop --state stalled,working --watch
  kubectl apply -f release.yaml && windvane status shop --wait`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: f.completeRelease,
		RunE:              f.status,
	}
	flags := cmd.Flags()
	f.bind(cmd)
	f.output.bind(cmd)
	bindStalePendingAfter(flags, &f.stalePendingAfter)
	flags.BoolVarP(&f.all, "all-namespaces", "A", false, "list the releases of every namespace")
	flags.BoolVar(&f.wait, "wait", false, "wait for the release's outcome")
	flags.DurationVar(&f.timeout, "timeout", 0, "how long to wait; by default until there is an outcome")
	f.forTable.StringVarP(&f.selector, "selector", "l", "", "list only the objects, and the releases with no object, whose labels match")
	f.forTable.StringSliceVar(&f.states, "state", nil, "list only those in these states: stalled, unknown, waiting, working, suspended, ready, deployed or uninstalled")
	f.forTable.StringSliceVar(&f.kinds, "kind", nil, "also list an operator's own kind, as KIND[.GROUP], if no record that you may read leads to it")
	f.forTable.BoolVarP(&f.watch, "watch", "w", false, "after the table, print each row that changes")
	f.forTable.BoolVar(&f.exitCode, "exit-code", false, "say by the exit code whether the listed releases are well")
	flags.AddFlagSet(f.forTable)
	cmd.MarkFlagsMutuallyExclusive("watch", "exit-code")
	return cmd
}

func (f *statusFlags) status(cmd *cobra.Command, args []string) error {
	if len(args) == 0 && f.wait {
		return errors.New("--wait needs the name of a release")
	} else if len(args) > 0 && f.all {
		return errors.New("one release needs its namespace, not --all-namespaces")
	} else if names := given(f.forTable); len(args) > 0 && len(names) > 0 {
		return fmt.Errorf("%s is for the table, and takes no NAME", names[0])
	}
	if f.exitCode {
		cmd.Annotations = map[string]string{findingsAnnotation: ""}
	}
	ctx := cmd.Context()
	c, err := f.connect(ctx)
	if err != nil {
		return err
	}
	reader := &status.Reader{Engine: newEngine(), View: c.view(), Aim: c.aim, StalePendingAfter: f.stalePendingAfter}
	if len(args) == 0 {
		return f.list(cmd, reader, c.namespace)
	}
	found, err := subject.Find(ctx, c.Client, c.namespace, args[0])
	if err != nil {
		return err
	} else if f.wait {
		return f.await(cmd, reader, found)
	}
	s, err := reader.Describe(ctx, found)
	if err != nil {
		return err
	}
	return f.output.print(cmd, s)
}

func (f *statusFlags) list(cmd *cobra.Command, reader *status.Reader, namespace string) (err error) {
	lister, where := &status.Lister{Reader: reader, Namespace: namespace, Kinds: f.kinds}, " in namespace "+namespace
	if f.all {
		lister.Namespace, where = "", ""
	}
	if f.selector != "" || len(f.states) > 0 {
		where += " that match"
	}
	if lister.Selector, err = labels.Parse(f.selector); err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	if lister.States, err = status.ParseStates(f.states); err != nil {
		return fmt.Errorf("--state: %w", err)
	}
	display := progress.From(cmd.Context())
	show := func(table *status.Table) error {
		for _, warning := range table.Warnings {
			display.Warn(warning)
		}
		if len(table.Releases) == 0 && f.output == formatText {
			cmd.PrintErrln("There are no releases" + where + ".")
		} else if f.watch && f.output == formatYAML {
			_ = say(cmd, "---") // printing the table fails too
		}
		return f.output.print(cmd, table)
	}
	if f.watch {
		return lister.Watch(cmd.Context(), show, display.Warn)
	}
	table, err := lister.List(cmd.Context())
	if err == nil {
		err = show(table)
	}
	if err != nil || !f.exitCode {
		return err
	}
	if broken, working := table.Count(); broken > 0 {
		return &exitError{code: 1}
	} else if working > 0 {
		return &exitError{code: 4}
	}
	return nil
}

func (f *statusFlags) await(cmd *cobra.Command, reader *status.Reader, found *subject.Subject) error {
	display := progress.From(cmd.Context())
	s, err := reader.Wait(cmd.Context(), found, f.timeout, func(s *status.Status) { display.Status(s.Phase, s.Message) })
	if err != nil {
		return err
	}
	if err := f.output.print(cmd, s); err != nil || s.Outcome == status.Deployed {
		return err
	}
	code := map[status.Outcome]int{status.Failed: 1, status.Overtaken: 3, status.TimedOut: 4}[s.Outcome]
	return &exitError{code, fmt.Errorf("%s: %s", s.Name, s.Outcome)}
}
