package engine

import (
	"cmp"
	"context"

	"github.com/windvane-dev/windvane/internal/engine/drift"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/rules"
)

// finish turns a verdict into the step's Outcome.
func (d *Driver) finish(ctx context.Context, verdict *intent.Verdict) intent.Outcome {
	out, seen := &d.scope.Out, d.scope.Seen
	out.Memo, out.Hold = d.scope.Desired.Memo, d.scope.Desired.Hold
	if seen != nil {
		if seen.Desired.IsCommand() {
			d.ownRevision = cmp.Or(d.ownRevision, seen.OwnRevision())
			verdict = seen.CommandVerdict(verdict, d.ownRevision)
		}
		out.Observed, out.State, out.Retries = true, rules.Classify(seen), seen.RetriesLeft(verdict)
		if seen.MayTouch() {
			d.describeRecords(out)
		}
	}
	out.Verdict, out.OwnRevision = *verdict, d.ownRevision
	if out.Condition == intent.Gone {
		out.State = intent.StateGone
	}
	d.schedulePolls(out)
	d.maskOutcome(ctx, out)
	d.reportWaitingPlan(out)
	d.endStep(out)
	return *out
}

func (d *Driver) describeRecords(out *intent.Outcome) {
	seen := d.scope.Seen
	head := seen.History.Head()
	out.History, out.Current, out.Memo = seen.History, seen.IsDeployedAsDesired(), d.ledger.Memo(seen.History)
	out.Hold = seen.HoldToNote()
	out.HeadPayload, out.HeadContent = d.ledger.CachedIfCurrent(head)
	if head != nil && head.Journal != nil {
		out.HandedOver, out.Kept = drift.DescribeHandedOver(head.Journal), head.Journal.DescribeKept()
	}
}

// schedulePolls asks for another step if no watch would wake the release.
func (d *Driver) schedulePolls(out *intent.Outcome) {
	if wait := d.executor.Checker.NextLook(); wait > 0 {
		out.Sooner(wait)
	}
	switch {
	case !d.scope.View.Watcher.MustPoll():
	case out.Condition == intent.Ready || out.Condition == intent.Suspended || onlyWaitsAtGate(out):
		out.Sooner(unwatchedIdlePoll)
	default:
		out.Sooner(unwatchedPoll)
	}
}

func (d *Driver) maskOutcome(ctx context.Context, out *intent.Outcome) {
	if out.Condition == intent.Ready && len(out.Events) == 0 && len(out.Drift) == 0 {
		return // its message holds only names, and masking may have to read records
	}
	if !intent.IsAtGate(out.Reason) { // that message was masked with the plan
		out.Message = d.masker.Text(ctx, out.Message)
	}
	for i := range out.Events {
		out.Events[i].Message = d.masker.Text(ctx, out.Events[i].Message)
	}
	for i := range out.Drift {
		out.Drift[i] = d.masker.Text(ctx, out.Drift[i])
	}
}
