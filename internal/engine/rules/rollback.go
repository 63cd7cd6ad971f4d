package rules

import (
	"fmt"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/record"
)

// serveRollbackRequest comes before whatever the head would lead to. Once the request has been refused, an object's release is looked after as before.
func serveRollbackRequest(o *Observation) *Decision {
	switch head := o.History.Head(); {
	case !o.Desired.Rollback.IsPending(o.History):
		return nil
	case o.Refusal != nil && o.Desired.IsCommand():
		return rest(o.Refusal.Verdict())
	case o.Refusal != nil:
		return nil
	case head.Unfinished() && !o.OwnsOperation(head):
		return do(ActTakeOver, head)
	case head.Unfinished() && head.Journal.HasHook(record.HookStarted) && o.RetryAsked(head):
		return do(ActServeRetry, head)
	}
	return do(ActRollBackOnRequest, nil)
}

func maintainRolledBack(o *Observation) *Decision {
	d := maintainDeployed(o)
	if d == nil {
		return nil
	}
	journal := d.Revision.Journal
	if o.Desired.IsCommand() && (journal.Origin.Restores > 0 || o.Desired.Rollback.To > 0) {
		return d // the rollback is what it was to bring about
	}
	d.Verdict = intent.NewStalled(intent.ReasonRolledBack, DescribeRollback(d.Revision))
	if journal.Origin.Restores > 0 {
		d.Verdict.Message += " It stays so until the chart or the values change."
		d.Verdict.Suggest("to go back to the spec", o.Desired.Remedies.Resume)
		return d
	}
	if wait, planned := o.untilNextTry(journal); planned && wait > 0 {
		d.Verdict.Message += " It will be tried again."
		d.Verdict.Sooner(wait)
	}
	again := o.Desired.Remedies.Retry
	if o.Desired.IsCommand() { // a command's retry has only the head's record, which holds the former inputs
		again = "run the same deploy again"
	}
	d.Verdict.Suggest("to try the same inputs again", again)
	return d
}

// RolledBackOnRequest, and then a number, begins the message about a rollback that a person has asked for.
const RolledBackOnRequest = "Rolled back to revision "

// DescribeRollback says why a revision that is a rollback was made.
func DescribeRollback(revision *record.Revision) string {
	if to := revision.Journal.Origin.Restores; to > 0 {
		return fmt.Sprintf("%s%d, as revision %d, because %s", RolledBackOnRequest, to, revision.Number, revision.Journal.Cause)
	}
	return fmt.Sprintf("Rolled back, as revision %d, because %s", revision.Number, revision.Journal.Cause)
}

// askedAfterRollback reports whether someone wants the rolled-back inputs tried again.
func (o *Observation) askedAfterRollback(rollback *record.Revision) bool {
	if o.Desired.Recorded != nil {
		return false // a command with no inputs of its own only carries the rollback on
	}
	mayRerun := rollback.Journal.Answers.Repeatable || o.Desired.IsCommand()
	return o.RetryAsked(rollback) || (mayRerun && (o.editedSince(rollback) || !o.OwnsOperation(rollback)))
}
