package rules

import (
	"cmp"
	"fmt"
	"strings"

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
	if journal.Origin.Restores > 0 {
		d.Verdict = o.heldVerdict(DescribeRollback(d.Revision))
		return d
	}
	d.Verdict = intent.NewStalled(intent.ReasonRolledBack, DescribeRollback(d.Revision))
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

func (o *Observation) heldVerdict(rolledBack string) *intent.Verdict {
	return intent.NewStalled(intent.ReasonRolledBack, rolledBack+" It stays so until the chart or the values change.").Suggest("to go back to the spec", o.Desired.Remedies.Resume)
}

// keepToTheNotedHold holds a rollback whose journal does not.
func keepToTheNotedHold(o *Observation) *Decision {
	if !o.isHeldByNote() {
		return nil
	}
	head, hold := o.History.Head(), o.Desired.Hold
	verdict := o.heldVerdict(describeAskedRollback(hold.Restores, hold.Revision, AskedForBy(hold.By)))
	if head.Journal == nil || o.Unusable {
		verdict.Message = strings.Replace(verdict.Message, "\n", " Drift is not repaired meanwhile, since another tool has rewritten its record.\n", 1)
		return rest(verdict)
	}
	return &Decision{Act: ActMaintain, Revision: head, Verdict: verdict}
}

func (o *Observation) isHeldByNote() bool {
	head, hold, inputs := o.History.Head(), o.Desired.Hold, o.inputsForHold()
	if head == nil || head.Number != hold.Revision || !head.Deployed() || (o.OwnsOperation(head) && !o.Unusable) {
		return false
	}
	return hold.Inputs == "" || inputs == "" || hold.Inputs == inputs
}

// inputsForHold is empty while the inputs cannot be had.
func (o *Observation) inputsForHold() string {
	if o.Inputs.Chart == "" || o.Inputs.Config == "" {
		return ""
	}
	return intent.Digest([]byte(o.Inputs.Chart + o.Inputs.Config))
}

// HoldToNote returns the hold that the owner should have on note.
func (o *Observation) HoldToNote() intent.Hold {
	head, noted := o.History.Head(), o.Desired.Hold
	switch {
	case head == nil || head.Number < noted.Revision || o.Desired.Suspend || o.inputsForHold() == "":
		return noted // it cannot be told now
	case o.isHeldByNote():
		noted.Inputs = o.inputsForHold()
		return noted
	case o.RolledBackFromInputs() && head.Journal.Origin.Restores > 0 && !o.NeedsNewRevision():
		return intent.Hold{Revision: head.Number, Restores: head.Journal.Origin.Restores, Inputs: o.inputsForHold(), By: head.Journal.Origin.By}
	}
	return intent.Hold{}
}

// AskedForBy returns the cause of a rollback that a person has asked for.
func AskedForBy(who string) string { return cmp.Or(who, "someone") + " asked for it." }

func describeAskedRollback(restores, revision int, cause string) string {
	return fmt.Sprintf("%s%d, as revision %d, because %s", RolledBackOnRequest, restores, revision, cause)
}

// RolledBackOnRequest begins the message about a rollback that a person has asked for. A number follows it.
const RolledBackOnRequest = "Rolled back to revision "

// DescribeRollback says why a revision that is a rollback was made.
func DescribeRollback(revision *record.Revision) string {
	if to := revision.Journal.Origin.Restores; to > 0 {
		return describeAskedRollback(to, revision.Number, revision.Journal.Cause)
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
