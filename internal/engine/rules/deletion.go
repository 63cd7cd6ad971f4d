package rules

import (
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/record"
)

// deletionRules are asked in order about a release that should go. The last always decides.
var deletionRules = []rule{
	leaveWhatIsNotOurs,
	orphanWhenAsked,
	giveUpWhenRetriesAreSpent,
	leaveNewerFormat,
	waitWhileHeld,
	waitForLiveOperation,
	endRunningOperation,
	uninstallInOrder,
}

// leaveWhatIsNotOurs: an object that never had the release uninstalls nothing, even if it was allowed to adopt.
func leaveWhatIsNotOurs(o *Observation) *Decision {
	switch {
	case o.takenByAnother() && o.Desired.IsCommand():
		return respectAnotherClaim(o)
	case len(o.History) == 0 && len(o.Desired.Memo.Inventory) == 0 && o.RecordlessUninstall == nil:
		return rest(&intent.Verdict{Condition: intent.Gone, Reason: intent.ReasonUninstalled, Message: "Nothing is installed."})
	case len(o.History) > 0 && !o.IsOurs():
		return rest(&intent.Verdict{Condition: intent.Gone, Reason: intent.ReasonOrphaned, Message: "The Helm release of this name is not this object's, and is left as it is."})
	}
	return nil
}

func orphanWhenAsked(o *Observation) *Decision {
	if o.Desired.Deletion.Orphan {
		return do(ActOrphan, nil)
	}
	return nil
}

// Uninstalling returns the uninstall that is under way, if any.
func (o *Observation) Uninstalling() *record.Revision {
	head := o.History.Head()
	if head == nil {
		return o.RecordlessUninstall
	}
	if head.Unfinished() && head.Journal.Action == record.Uninstall {
		return head
	}
	return nil
}

func waitWhileHeld(o *Observation) *Decision {
	hold := o.Desired.Deletion.Hold
	if hold == nil || o.Uninstalling() != nil {
		return nil
	}
	verdict := hold.Verdict()
	if hold.Stalled {
		o.Desired.SuggestWaysOut(verdict, false)
	}
	return rest(verdict)
}

// endRunningOperation lets a hook of an install or upgrade finish, unless the user has chosen to skip hooks.
func endRunningOperation(o *Observation) *Decision {
	unfinished := o.History.Last(func(r *record.Revision) bool { return r.Unfinished() && r != o.Uninstalling() })
	if unfinished == nil || o.Desired.OperationFor(record.Uninstall).SkipHooks {
		return nil
	}
	return o.abandonOperation(unfinished)
}

func uninstallInOrder(o *Observation) *Decision {
	uninstall := o.Uninstalling()
	if uninstall == nil {
		return do(ActBeginUninstall, nil)
	}
	journal := uninstall.Journal
	hookFailed := journal.HasHook(record.HookFailed) || journal.HasHook(record.HookUnknown)
	switch {
	case !o.OwnsOperation(uninstall):
		return do(ActTakeOver, uninstall)
	case o.RetryAsked(uninstall):
		return do(ActServeRetry, uninstall)
	case journal.Failure == nil:
		return do(ActUninstall, uninstall)
	case journal.NeedsHookCleanup():
		return do(ActCleanUpHooks, uninstall)
	case (journal.Phase == record.PreHooks || journal.Phase == record.PostHooks) && o.Desired.OperationFor(record.Uninstall).SkipHooks:
		return do(ActReopen, uninstall)
	case journal.HasHook(record.HookUnknown):
		return rest(o.Desired.SuggestWaysOut(o.failureVerdict(journal).Suggest("to run it again", o.Desired.Remedies.Retry), true))
	case !o.MayRerun(journal):
		return rest(o.Desired.SuggestWaysOut(o.ranOnceVerdict(journal, ""), true))
	case o.untilRetry(journal) <= 0, journal.Phase == record.Delete && o.KeepDataSince.After(journal.Failure.At):
		return do(ActReopen, uninstall)
	}
	return rest(o.Desired.SuggestWaysOut(o.retryingVerdict(journal, ""), hookFailed))
}
