package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/windvane-dev/windvane/internal/cli/progress"
	"github.com/windvane-dev/windvane/internal/cli/status"
	"github.com/windvane-dev/windvane/internal/cli/subject"
	"github.com/windvane-dev/windvane/internal/engine"
	"github.com/windvane-dev/windvane/internal/render"
)

type statusFlags struct {
	connectionFlags
	output                     format
	all, wait                  bool
	timeout, stalePendingAfter time.Duration
}

func newStatusCommand() *cobra.Command {
	var f statusFlags
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show how releases stand, or wait for one",
		Long: `Show a table of releases, or one release's phase, history, unhealthy objects and next step.

` + subjectHelp + `

--wait ends on the outcome of the object's present generation, Secrets and ConfigMaps or, with no
object, of the highest revision. The exit code is 0 if that was deployed, 1 if it failed, 3 if
something newer overtook it, and 4 if --timeout passed.`,
		Example: `  windvane status -A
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
	return cmd
}

func (f *statusFlags) status(cmd *cobra.Command, args []string) error {
	if len(args) == 0 && f.wait {
		return errors.New("--wait needs the name of a release")
	} else if len(args) > 0 && f.all {
		return errors.New("one release needs its namespace, not --all-namespaces")
	}
	ctx := cmd.Context()
	c, err := f.connect(ctx)
	if err != nil {
		return err
	}
	reader := &status.Reader{Engine: engine.New(render.Interruptible(render.NewInProcess())), View: c.view(), Aim: c.aim, StalePendingAfter: f.stalePendingAfter}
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

func (f *statusFlags) list(cmd *cobra.Command, reader *status.Reader, namespace string) error {
	where := " in namespace " + namespace
	if f.all {
		namespace, where = "", ""
	}
	table, err := reader.List(cmd.Context(), namespace)
	if err != nil {
		return err
	}
	if len(table.Releases) == 0 && f.output == formatText {
		cmd.PrintErrln("There are no releases" + where + ".")
	}
	return f.output.print(cmd, table)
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
