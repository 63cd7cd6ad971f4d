package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/windvane-dev/windvane/internal/cli/subject"
	"github.com/windvane-dev/windvane/internal/cli/suggest"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/frontend/command"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/redact"
)

const subjectHelp = `NAME is a Release, a Helm release, or else a HelmRelease of Flux. To say which, write wvr/NAME, helm/NAME
or hr/NAME. An object of another kind is KIND/NAME or KIND.GROUP/NAME.`

type retryFlags struct {
	connectionFlags
	operationFlags
	output format
}

func newRetryCommand() *cobra.Command {
	var f retryFlags
	cmd := &cobra.Command{
		Use:   "retry NAME",
		Short: "Retry a stalled operation now",
		Long: `Retry a stalled operation now, from the step that failed. This is the one thing that runs a hook
again whose outcome is unknown, and that deletes one which has outlasted the timeout.

` + subjectHelp + `

If an object manages the release, its controller is asked, and status --wait tells the outcome.
A revision that deploy left unfinished is carried on by this command, which needs no chart for it.
It keeps the flags of that deploy, except for those that are given here.`,
		Example: `  windvane retry shop -n prod && windvane status shop -n prod --wait
  windvane retry nginx.example.com/edge -n prod`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: f.completeRelease,
		RunE:              func(cmd *cobra.Command, args []string) error { return f.retry(cmd, args[0]) },
	}
	f.connectionFlags.bind(cmd)
	f.operationFlags.bind(cmd.Flags())
	f.output.bind(cmd)
	return cmd
}

func (f *retryFlags) retry(cmd *cobra.Command, name string) error {
	ctx := cmd.Context()
	c, found, err := f.find(ctx, name)
	if err != nil {
		return err
	}
	object, head := found.Object, found.History.Head()
	byCommand := head != nil && head.Unfinished() && head.Journal.Holder.Name != ""
	switch {
	case object == nil || (object.Suspended() && byCommand):
		return f.carryOn(cmd, c, found)
	case object.Suspended():
		return fmt.Errorf("%s is suspended, so nothing would be retried\n  to resume it: %s", object, c.aim.Command("windvane resume "+object.Arguments()))
	}
	if err := object.AskRetry(ctx, c.Client); err != nil {
		return err
	}
	return f.output.print(cmd, &ending{
		Name: object.Ref.Name, Namespace: object.Ref.Namespace, State: intent.Working.String(), Reason: intent.ReasonRetrying,
		Message: "The controller has been asked to retry.",
	})
}

// carryOn retries a revision from its record alone.
func (f *retryFlags) carryOn(cmd *cobra.Command, c *connection, found *subject.Subject) error {
	head := found.History.Head()
	switch {
	case head.Busy() && head.Journal == nil:
		return fmt.Errorf("%s: revision %d is %s, and only the tool that began it can finish it\n  if its process is dead: %s",
			found.Release.Name, head.Number, head.Status, c.aim.Command(suggest.About("doctor", found.Release)))
	case !head.Unfinished():
		return fmt.Errorf("%s: there is nothing to retry: revision %d is %s, and is no unfinished operation of Windvane's. To deploy, use windvane deploy", found.Release.Name, head.Number, head.Status)
	case head.Journal.Action == record.Uninstall:
		purpose, options := "to retry", head.Journal.Holder.Options
		if options == nil { // an object began it
			purpose, options = "to retry, with --keep-data if its data is to stay", f.options()
		}
		return fmt.Errorf("%s is being uninstalled\n  %s: %s", found.Release.Name, purpose, c.aim.Command(suggest.Uninstall(found.Release, options)+" --retry"))
	}
	desired, err := f.desired(found.Release, f.over(head.Journal.Holder.Options, cmd.Flags()))
	if err != nil {
		return err
	}
	if err := subject.Locate(cmd.Context(), c.view(), desired, found.History); err != nil {
		return err
	}
	if head.Journal.Sensitive { // an object began it, and any of its values may have come from a Secret
		stored, err := record.Store{View: c.view(), Release: desired.Storage()}.ReadWhole(cmd.Context(), head)
		if err != nil {
			return err
		}
		desired.Secrets = redact.Leaves(stored.Config)
	}
	desired.Recorded, desired.Retry = &head.Journal.Inputs, subject.NewRetryRequest()
	desired.Obstacle = &intent.Obstacle{
		Reason: intent.ReasonOvertaken, Stalled: true, Message: fmt.Sprintf("Revision %d cannot be carried on any more: run windvane deploy.", head.Number),
	}
	end, err := c.operate(cmd, &command.Operation{Desired: desired}, f.logs)
	if err != nil {
		return err
	}
	return f.output.conclude(cmd, end)
}

// over returns the options of the command that is retried, with the flags that this one was given.
func (f *retryFlags) over(recorded *record.Options, flags *pflag.FlagSet) *record.Options {
	given := f.options()
	if recorded == nil {
		return given
	}
	options := *recorded
	if flags.Changed("timeout") {
		options.Timeout = given.Timeout
	}
	if flags.Changed("wait") {
		options.NoWait = given.NoWait
	}
	if flags.Changed("no-hooks") {
		options.NoHooks = given.NoHooks
	}
	return &options
}

func (f *connectionFlags) find(ctx context.Context, name string) (*connection, *subject.Subject, error) {
	c, err := f.connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	found, err := subject.Find(ctx, c.Client, c.namespace, name)
	return c, found, err
}

// completeRelease offers the namespace's Helm releases as the first argument.
func (f *connectionFlags) completeRelease(cmd *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	c, err := f.connect(cmd.Context())
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	releases, err := subject.Releases(cmd.Context(), c.Client, kube.Release{Namespace: c.namespace})
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	for _, found := range releases {
		names = append(names, found.Release.Name)
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
