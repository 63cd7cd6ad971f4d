package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/windvane-dev/windvane/internal/cli/operation"
	"github.com/windvane-dev/windvane/internal/cli/subject"
	"github.com/windvane-dev/windvane/internal/cli/term"
	"github.com/windvane-dev/windvane/internal/engine"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/redact"
)

const subjectHelp = `NAME is a Release, or else a Helm release. An object of another kind is KIND.GROUP/NAME.`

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
A revision that deploy left unfinished is carried on by this command, which needs no chart for it.`,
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
		return fmt.Errorf("%s is suspended, so nothing would be retried\n  to resume it: %s resume %s", object, term.Program(), object.Arguments()+c.contextFlags)
	}
	if err := object.AskRetry(ctx, c.Client); err != nil {
		return err
	}
	return f.output.print(cmd, &ending{
		Name: object.Ref.Name, Namespace: object.Ref.Namespace, State: engine.Working.String(), Reason: engine.ReasonRetrying,
		Message: "The controller has been asked to retry.",
	})
}

// carryOn retries a revision from its record alone.
func (f *retryFlags) carryOn(cmd *cobra.Command, c *connection, found *subject.Subject) error {
	head := found.History.Head()
	switch {
	case !head.Unfinished():
		return fmt.Errorf("%s: there is nothing to retry: revision %d is %s, and is no unfinished operation of Windvane's. To deploy, use windvane deploy", found.Release.Name, head.Number, head.Status)
	case head.Journal.Action == record.Uninstall:
		return fmt.Errorf("%s is being uninstalled\n  to retry, with the flags that it had: %s --retry", found.Release.Name, c.suggest("uninstall", found.Release))
	}
	desired, err := f.desired(c, found.Release)
	if err != nil {
		return err
	}
	if head.Journal.Sensitive { // an object began it, and any of its values may have come from a Secret
		stored, err := newDriver().Release(cmd.Context(), c.view(), desired, head)
		if err != nil {
			return err
		}
		desired.Secrets = redact.Leaves(stored.Config)
	}
	desired.Recorded, desired.Retry = &head.Journal.Inputs, subject.NewRetryRequest()
	desired.Obstacle = &engine.Obstacle{
		Reason: operation.ReasonOvertaken, Stalled: true, Message: fmt.Sprintf("Revision %d cannot be carried on any more: run windvane deploy.", head.Number),
	}
	end, err := c.operate(cmd, &operation.Operation{Desired: desired})
	if err != nil {
		return err
	}
	return f.output.conclude(cmd, end)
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
