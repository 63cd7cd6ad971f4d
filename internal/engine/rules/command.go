package rules

import (
	"fmt"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/record"
)

// A command makes one revision and then ends, where an object's controller would go on.

// Overtaken is the obstacle that keeps a command from making a second revision. A controller undoes
// a `helm rollback` that overtakes it; a pipeline must not.
func Overtaken(own int) *intent.Obstacle {
	return &intent.Obstacle{
		Reason: intent.ReasonOvertaken, Stalled: true,
		Message: fmt.Sprintf("Revision %d was overtaken: another tool changed the release's history meanwhile.", own),
	}
}

// OwnRevision returns the number of the one revision that a command has made or taken over, or 0.
func (o *Observation) OwnRevision() int {
	head := o.History.Head()
	isOwn := o.IsDeployedAsDesired() || (o.BeganFromInputs(head) && o.Comparison != ComparisonDiffers)
	if !isOwn || o.Desired.Deletion != nil || !o.MayTouch() {
		return 0
	}
	return head.Number
}

// CommandVerdict returns what a command says in the place of verdict. own is the number of its revision, or 0.
func (o *Observation) CommandVerdict(verdict *intent.Verdict, own int) *intent.Verdict {
	head := o.History.Head()
	switch {
	case head == nil || !o.MayTouch():
	case own > 0 && head.Number > own && !o.BeganFromInputs(head):
		return Overtaken(own).Verdict()
	case verdict.Condition == intent.Stalled && verdict.Reason != intent.ReasonCancelled && o.Desired.Operation.OnFailure == intent.RollBack && o.BeganFromInputs(head):
		o.explainMissingRollback(verdict, head)
	}
	return verdict
}

// explainMissingRollback is for a command that was to roll back, and ends with its own revision unfinished.
func (o *Observation) explainMissingRollback(verdict *intent.Verdict, head *record.Revision) {
	switch {
	case !head.Unfinished() || head.Journal.Action == record.Rollback:
	case o.History.LastDeployed() == nil:
		verdict.Message += "\n  Unlike Helm, Windvane never uninstalls after a failure: that could delete data. To do so, use windvane uninstall."
	case head.Journal.Failure == nil || head.Journal.HasHook(record.HookUnknown):
		verdict.Message += "\n  It is not rolled back while a hook's outcome is not known."
	case HasMigrated(head.Journal):
		verdict.Suggest("to roll back although a hook has run", o.Desired.Remedies.RollBackMigrated)
	}
}
