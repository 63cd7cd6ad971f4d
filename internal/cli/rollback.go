package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/windvane-dev/windvane/internal/cli/progress"
	"github.com/windvane-dev/windvane/internal/cli/subject"
	"github.com/windvane-dev/windvane/internal/controller"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/frontend/command"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

type rollbackFlags struct {
	connectionFlags
	operationFlags
	output format

	own                         record.Options
	acrossMigrations, preflight bool
}

func newRollbackCommand() *cobra.Command {
	var f rollbackFlags
	cmd := &cobra.Command{
		Use:   "rollback NAME [REVISION]",
		Short: "Go back to an earlier revision",
		Long: `Go back to an earlier revision, by default the last one that was deployed before the highest.
It takes its turn with deploys. Run again after a kill, it carries the same rollback on, and goes no further back.

It refuses if an upgrade hook's Job or Pod has run since that revision, and names each, unless you add --across-migrations.

` + subjectHelp + `

If an object manages the release, its controller rolls back, with the object's own settings and rights. The release
then stays there until its chart or values change, or until windvane resume.`,
		Example: `  windvane rollback shop -n prod
  windvane rollback shop 3 -n prod --across-migrations`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: f.completeRelease,
		RunE:              f.rollback,
	}
	f.bind(cmd)
	return cmd
}

func (f *rollbackFlags) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	f.connectionFlags.bind(cmd)
	f.operationFlags.bind(flags)
	f.output.bind(cmd)
	flags.BoolVar(&f.acrossMigrations, "across-migrations", false, "go back even if an upgrade hook's Job or Pod has run since that revision")
	flags.BoolVar(&f.preflight, "preflight", true, "before a Job or Pod runs, dry-run all changes, and make none if one would be refused")
	flags.BoolVar(&f.own.Recreate, "recreate", false, "delete and recreate an object to change an immutable field, unless it may hold data")
	flags.IntVar(&f.own.MaxHistory, "history-max", 0, "how many revisions to keep; 0 keeps all")
	flags.BoolVar(&f.own.WaitForJobs, "wait-for-jobs", false, "also wait until the chart's Jobs have succeeded")
	flags.StringVar(&f.own.Description, "description", "", "the revision's description in helm history")
	bindForceAndCleanUp(flags, &f.own)
}

func (f *rollbackFlags) rollback(cmd *cobra.Command, args []string) error {
	revision := 0
	if len(args) == 2 {
		number, err := strconv.ParseUint(args[1], 10, 29)
		if err != nil {
			return fmt.Errorf("the revision is %q, and not a number that windvane history shows", args[1])
		}
		revision = int(number)
	}
	c, found, err := f.find(cmd.Context(), args[0])
	if err != nil {
		return err
	}
	var end *ending
	if found.Object != nil && !found.Object.Suspended() {
		end, err = f.askController(cmd, c, found, revision)
	} else {
		end, err = f.rollBackHere(cmd, c, args[0], found, revision)
	}
	if err != nil {
		return err
	}
	return f.output.conclude(cmd, end)
}

func (f *rollbackFlags) rollBackHere(cmd *cobra.Command, c *connection, name string, found *subject.Subject, revision int) (_ *ending, err error) {
	if len(found.History) == 0 {
		if found, err = c.findRecords(cmd.Context(), name); err != nil {
			return nil, err
		}
	}
	desired, err := f.describe(cmd.Context(), c, found.Release, found.History)
	if err != nil {
		return nil, err
	}
	end, err := c.operate(cmd, command.NewRollback(desired, revision, f.acrossMigrations), f.logs)
	if err != nil || found.Object == nil || end.State != intent.Ready.String() {
		return end, err
	}
	// The object is suspended. Whoever resumes all at once must not undo this.
	if head := end.outcome.History.Head(); head.Journal.Origin.Restores > 0 {
		hold := intent.Hold{Revision: head.Number, Restores: head.Journal.Origin.Restores, By: head.Journal.Origin.By}
		if err := found.Object.Annotate(cmd.Context(), c.Client, controller.HeldAnnotation, new(controller.FormatHold(hold))); err != nil {
			progress.From(cmd.Context()).Warn(fmt.Sprintf("Any resume of %s will undo the rollback, since its hold could not be noted: %v", found.Object, err))
		}
	}
	return end, nil
}

func (f *rollbackFlags) describe(ctx context.Context, c *connection, release kube.Release, history record.History) (*intent.Desired, error) {
	options := f.with(f.own)
	options.MaxHistory = max(options.MaxHistory, 0)
	desired, err := f.desired(release, options)
	if err != nil {
		return nil, err
	}
	desired.SkipPreflight = !f.preflight
	desired.Remedies.Recreate, desired.Remedies.SkipWait, desired.Remedies.SkipPreflight = "add --recreate", "add --wait=false", "add --preflight=false"
	return desired, subject.Locate(ctx, c.view(), desired, history)
}

// askController puts the request on the object, or joins the one that is there.
func (f *rollbackFlags) askController(cmd *cobra.Command, c *connection, found *subject.Subject, revision int) (*ending, error) {
	ctx, object := cmd.Context(), found.Object
	for _, name := range []string{"no-hooks", "preflight", "recreate", "history-max", "stale-pending-after", "logs", "wait-for-jobs", "description", "force", "force-replace", "cleanup-on-fail"} {
		if cmd.Flags().Changed(name) {
			return nil, fmt.Errorf("--%s cannot apply, since the controller of %s rolls back with the object's settings. Change those, or suspend it first", name, object)
		}
	}
	request, underWay, err := rollbackRequest(found, revision)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", object.Ref.Name, err)
	}
	if !underWay {
		request.AcrossMigrations = f.acrossMigrations
		if request.By, err = subject.WhoAmI(ctx, c.Client); err == nil {
			err = object.Annotate(ctx, c.Client, controller.RollbackAnnotation, new(controller.FormatRollback(request)))
		}
		if err != nil {
			return nil, err
		}
	}
	end := &ending{Name: object.Ref.Name, Namespace: object.Ref.Namespace, State: intent.Working.String(), Reason: intent.ReasonProgressing}
	if !f.wait {
		end.Message = fmt.Sprintf("The controller has been asked to roll back to revision %d.", request.To)
		return end, nil
	}
	return end, f.awaitController(ctx, c, object, request, end)
}

// rollbackRequest says what to ask for. underWay says that the controller has begun or finished just that already.
func rollbackRequest(found *subject.Subject, revision int) (request intent.RollbackRequest, underWay bool, err error) {
	if head := found.History.Head(); head != nil {
		request.From = head.Number
		request.To, underWay, err = command.RollbackTarget(found.History, revision)
		// Once its hold has ended, as when a plan waits, that rollback has to be asked for anew.
		return request, underWay && (head.Unfinished() || found.Object.Reason() == intent.ReasonRolledBack || found.Object.RollbackRequest().To > 0), err
	}
	// The records are in another cluster, or may not be read.
	request.To = revision
	request.From, _, _ = found.Object.ReportedRevision()
	if request.From == 0 {
		return request, false, fmt.Errorf("neither the records nor the status of %s tell its highest revision", found.Object)
	} else if revision == 0 {
		return request, false, fmt.Errorf("name the revision: the records of %s, whose highest is %d, cannot be read from here", found.Object, request.From)
	}
	asked := found.Object.RollbackRequest()
	return request, (asked.To == revision && asked.From < request.From) || strings.HasPrefix(found.Object.Message(), rolledBackTo(revision)), nil
}

func rolledBackTo(revision int) string { return fmt.Sprint(rules.RolledBackOnRequest, revision, ",") }

// awaitController polls the object until the controller has refused the request, or has taken it off and so has reported on it.
func (f *rollbackFlags) awaitController(ctx context.Context, c *connection, object *subject.Object, request intent.RollbackRequest, end *ending) error {
	const lookEvery = 200 * time.Millisecond
	resume := c.aim.Command("windvane resume " + object.Arguments())
	for changed, shown := time.Now(), ""; ; {
		now, err := subject.Read(ctx, c.Client, object.Ref)
		if now == nil {
			return cmp.Or(err, fmt.Errorf("%s has been deleted", object))
		}
		message := now.Message()
		end.Revision, _, _ = now.ReportedRevision()
		switch answered := now.RollbackRequest().To == 0 && message != ""; {
		case strings.HasPrefix(message, request.Refused()):
			message, _, _ = strings.Cut(message, "\n  to withdraw")
			end.State, end.Reason, end.Message = intent.Stalled.String(), intent.ReasonRollbackRefused, c.aim.Within(message)
			return now.Annotate(ctx, c.Client, controller.RollbackAnnotation, nil)
		case answered && (strings.HasPrefix(message, rolledBackTo(request.To)) || (request.To == request.From && now.Reason() == intent.ReasonRolledBack)):
			end.State, end.Reason, end.Message = intent.Ready.String(), intent.ReasonRolledBack, c.aim.Within(message)
			return nil
		case answered && (now.Reason() != "" || intent.WaitingDigest(message) != ""):
			end.State, end.Reason, end.Message = intent.Stalled.String(), cmp.Or(now.Reason(), intent.ReasonOvertaken), "The release does not stay at that revision. "+c.aim.Within(message)
			return nil
		case message != shown:
			changed, shown = time.Now(), message
			progress.From(ctx).Status("", message)
		case time.Since(changed) >= f.timeout:
			return fmt.Errorf("%s has not reported on the request for %s. It still stands\n  to withdraw it: %s", object, f.timeout, resume)
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%s: interrupted. The controller goes on with the rollback", object.Ref.Name)
		case <-time.After(lookEvery):
		}
	}
}
