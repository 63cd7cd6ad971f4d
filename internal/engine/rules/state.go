package rules

import (
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/record"
)

// StateOf returns the state that a release's records alone show.
func StateOf(history record.History) intent.State {
	head := history.Installed().Head()
	switch {
	case head == nil:
		return intent.StateAbsent
	case head.Unfinished():
		return stateOfOperation(head)
	case head.Busy():
		return intent.StateForeignOperation
	case !head.Deployed():
		return intent.StateAbandoned
	case head.Journal != nil && head.Journal.Action == record.Rollback:
		return intent.StateRolledBack
	}
	return intent.StateDeployed
}

func stateOfOperation(head *record.Revision) intent.State {
	switch journal := head.Journal; {
	case journal.Action == record.Uninstall:
		return intent.StateUninstalling
	case journal.HasHook(record.HookUnknown):
		return intent.StateHookUnknown
	case head.Busy():
		return intent.StateRunning
	case journal.Failure == nil:
		return intent.StateInterrupted
	}
	return intent.StateFailed
}

// Classify returns the state of a release, from its records and from what the front end wants.
func Classify(o *Observation) intent.State {
	wanted := o.Desired.Deletion == nil
	switch recorded := StateOf(o.History); {
	case NewerRecord(o.History) != nil:
		return intent.StateNewerFormat
	case wanted && o.Desired.Suspend:
		return intent.StateSuspended
	case !o.MayTouch():
		return intent.StateOwnedByAnother
	case o.OtherOperation.Live:
		return intent.StateForeignOperation
	case o.RecordlessUninstall != nil:
		return intent.StateUninstalling
	case wanted && o.isHeldByNote():
		return intent.StateRolledBack
	case wanted && recorded != intent.StateRunning && recorded != intent.StateHookUnknown && o.NeedsNewRevision():
		return intent.StatePlanned
	default:
		return recorded
	}
}

// NewerRecord returns a revision in effect that a later Windvane has written, or nil.
func NewerRecord(history record.History) *record.Revision {
	return history.InEffect().Last(func(r *record.Revision) bool { return r.Newer != nil })
}
