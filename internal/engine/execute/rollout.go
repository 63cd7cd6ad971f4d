package execute

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/health"
	"github.com/windvane-dev/windvane/internal/record"
)

// assess reads the health of a revision's objects from the watches.
func (e *Executor) assess(ctx context.Context, revision *record.Revision) (health.Report, error) {
	options := health.Options{Rules: e.Desired.HealthRules, WaitForJobs: e.Desired.OperationFor(revision.Journal.Action).WaitForJobs}
	for _, entry := range revision.Journal.Inventory {
		if entry.LongRunning {
			options.LongRunning = append(options.LongRunning, entry.Ref)
		}
	}
	report, err := e.Checker.Assess(ctx, e.View, e.Desired.Release, record.Refs(revision.Journal.Inventory), options)
	e.showUnready(ctx, report)
	e.Out.ReadyObjects, e.Out.TotalObjects = report.Total-len(report.Unready), report.Total
	return report, err
}

// describeUnready names the object behind a slow rollout and, with explain, its Pod and the reason.
func (e *Executor) describeUnready(ctx context.Context, report health.Report, explain bool) health.Explanation {
	const looks = 3 // each starts a watch
	culprit, cause := report.Unready[0], health.Explanation{}
	for _, unready := range report.Unready[:min(len(report.Unready), looks)] {
		if !explain {
			break
		}
		cause = e.Checker.Explain(ctx, e.View, unready.Ref, unready.Live)
		if cause.Text != "" {
			culprit = unready
			break
		}
	}
	cause.Text = fmt.Sprintf("%s is not ready: %s", culprit.Ref, cmp.Or(cause.Text, culprit.Message))
	if others := len(report.Unready) - 1; others > 0 {
		cause.Text += fmt.Sprintf(" (nor are %d more)", others)
	}
	cause.Text += "."
	return cause
}

// awaitRollout looks at readiness first, and at the clock only then: a rollout
// that ended while nobody watched has missed no deadline.
func (e *Executor) awaitRollout(ctx context.Context, revision *record.Revision) (*intent.Verdict, error) {
	if !e.Desired.OperationFor(revision.Journal.Action).Wait {
		e.nextPhase(revision)
		return nil, nil
	}
	next, report, err := e.repairAndAssess(ctx, revision)
	if err != nil {
		return nil, err
	} else if len(report.Unready) == 0 {
		e.nextPhase(revision)
		return nil, nil
	}
	return e.awaitUnready(ctx, revision, report, next)
}

// awaitUnready fails a rollout that cannot become ready or has made no progress in time, or else says what it waits for.
func (e *Executor) awaitUnready(ctx context.Context, revision *record.Revision, report health.Report, next time.Duration) (*intent.Verdict, error) {
	operation := e.Desired.OperationFor(revision.Journal.Action)
	idle := rules.NoteProgress(&revision.Journal.Rollout, report.Progress, time.Now())
	if reason := rules.RolloutFailure(report, idle, operation.Timeout); reason != "" {
		return nil, e.failRollout(ctx, revision, reason, report)
	}
	waited := max(idle, time.Since(cmp.Or(e.head().phaseSince, e.Ledger.Head.Since)))
	cause := e.describeUnready(ctx, report, waited >= explainAfter)
	verdict := intent.NewWorking(intent.ReasonProgressing, fmt.Sprintf("Revision %d is rolling out: %s", revision.Number, cause.Text))
	e.Desired.SuggestReplacing(verdict, cause.Blocker)
	verdict.Next = next
	if waited < explainAfter {
		verdict.Sooner(explainAfter - waited)
	}
	return verdict.Sooner(operation.Timeout - idle), nil
}

func (e *Executor) failRollout(ctx context.Context, revision *record.Revision, reason string, report health.Report) error {
	journal, worst := revision.Journal, report.Unready[0]
	if reason == intent.ReasonJobFailed {
		journal.Phase = record.Apply // a retry makes it again
		return e.fail(ctx, revision, record.Failure{
			Reason: reason, Message: fmt.Sprintf("%s failed: %s.", worst.Ref, health.ExitReason(ctx, e.View, worst.Ref, worst.Live)),
			Job: worst.Ref, Repeatable: apply.NewApplied(journal.Inventory)[worst.Ref.ID()].LongRunning,
		})
	}
	cause := e.describeUnready(ctx, report, true)
	if !worst.Failed {
		cause.Text = fmt.Sprintf("the rollout made no progress for %s: %s", e.Desired.OperationFor(journal.Action).Timeout, cause.Text)
	}
	return e.fail(ctx, revision, record.Failure{Reason: reason, Message: cause.Text, InTheWay: cause.Blocker})
}

// watchFailedRollout resumes the operation as soon as a rollout that timed out is ready. otherwise says what follows until then.
func (e *Executor) watchFailedRollout(ctx context.Context, revision *record.Revision, otherwise *intent.Verdict) (*intent.Verdict, error) {
	next, report, err := e.repairAndAssess(ctx, revision)
	switch {
	case err != nil:
		return nil, e.Ledger.NoteUnusable(err)
	case len(report.Unready) == 0:
		return nil, e.reopen(ctx, revision)
	}
	cause := e.describeUnready(ctx, report, true)
	verdict := intent.NewStalled(intent.ReasonRolloutFailed, fmt.Sprintf("The rollout of revision %d is not progressing: %s %s", revision.Number, cause.Text, otherwise.Message))
	e.Desired.SuggestReplacing(verdict, cause.Blocker)
	if revision.Journal.PostJobs {
		verdict.Suggest("if the Pods wait for a post-install or post-upgrade Job", e.Desired.Remedies.SkipWait)
	}
	verdict.Next = otherwise.Next
	if next > 0 {
		verdict.Sooner(next)
	}
	return verdict, nil
}

// repairAndAssess repairs drift, assesses health and frees blocked StatefulSets. next, if set, is when a repair that is held back is due.
func (e *Executor) repairAndAssess(ctx context.Context, revision *record.Revision) (next time.Duration, report health.Report, err error) {
	err = e.Ledger.RebuildInventory(ctx, revision)
	if err == nil {
		err = e.markLongRunningPods(ctx, revision)
	}
	if err == nil {
		next, err = e.Repairer.FindAndRepair(ctx, revision)
	}
	if err == nil {
		report, err = e.assess(ctx, revision)
	}
	if err == nil && !e.Desired.Suspend {
		e.unblockStatefulSets(ctx, report)
	}
	return next, report, err
}

func (e *Executor) unblockStatefulSets(ctx context.Context, report health.Report) {
	for _, pod := range e.Checker.Unblock(ctx, e.View, report) {
		e.Tell(intent.ReasonPodReplaced, fmt.Sprintf("Deleted the outdated %s, which had no container running and blocked its StatefulSet.", pod))
	}
}

// maintain keeps a deployed revision as it should be, and says how it is.
// instead, if set, stands in for Ready.
func (e *Executor) maintain(ctx context.Context, revision *record.Revision, instead *intent.Verdict) (*intent.Verdict, error) {
	journal := revision.Journal
	verdict := &intent.Verdict{Condition: intent.Ready, Reason: intent.ReasonDeployed, Message: fmt.Sprintf("Revision %d of %s %s is deployed.", revision.Number, journal.Chart.Name, journal.Chart.Version)}
	var next time.Duration
	var report health.Report
	var err error
	if !e.Desired.IgnoreHealth || e.Desired.Drift != intent.IgnoreDrift {
		next, report, err = e.repairAndAssess(ctx, revision)
	}
	switch {
	case err != nil:
		return nil, e.Ledger.NoteUnusable(err)
	case instead != nil:
		verdict = instead
	case len(report.Unready) == 0 || e.Desired.IgnoreHealth:
		e.head().unhealthy = record.Rollout{}
	default:
		verdict = e.unhealthyVerdict(ctx, revision, report)
	}
	if e.Desired.Suspend {
		verdict.Message += " The release is suspended."
		return verdict, nil
	}
	if next > 0 {
		verdict.Sooner(next)
	}
	if look := e.Planner.NextLook(instead == nil); look > 0 {
		verdict.Sooner(look)
	}
	return verdict, nil
}

func (e *Executor) unhealthyVerdict(ctx context.Context, revision *record.Revision, report health.Report) *intent.Verdict {
	idle, timeout := rules.NoteProgress(&e.head().unhealthy, report.Progress, time.Now()), e.Desired.OperationFor(revision.Journal.Action).Timeout
	// A stalled release is not looked at again by the clock, so it is explained now.
	stalls := idle >= timeout || report.Unready[0].Failed
	cause := e.describeUnready(ctx, report, stalls || idle >= explainAfter/2)
	verdict := e.Desired.SuggestReplacing(intent.NewWorking(intent.ReasonUnhealthy, fmt.Sprintf("Revision %d is deployed, but %s", revision.Number, cause.Text)), cause.Blocker)
	switch {
	case stalls:
		verdict.Condition = intent.Stalled
		return verdict
	case idle < explainAfter/2:
		verdict.Sooner(explainAfter/2 - idle)
	}
	return verdict.Sooner(timeout - idle)
}
