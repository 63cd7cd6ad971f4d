package engine

import "github.com/windvane-dev/windvane/internal/record"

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
func leaveWhatIsNotOurs(o *observation) *decision {
	switch {
	case o.takenByAnother() && o.desired.isCommand():
		return respectAnotherClaim(o)
	case len(o.history) == 0 && len(o.desired.Memo.Inventory) == 0 && o.recordless == nil:
		return rest(&Verdict{State: Gone, Reason: ReasonUninstalled, Message: "Nothing is installed."})
	case len(o.history) > 0 && !o.isOurs():
		return rest(&Verdict{State: Gone, Reason: ReasonOrphaned, Message: "The Helm release of this name is not this object's, and is left as it is."})
	}
	return nil
}

func orphanWhenAsked(o *observation) *decision {
	if o.desired.Deletion.Orphan {
		return do(actOrphan, nil)
	}
	return nil
}

// uninstalling returns the uninstall that is under way, if any.
func (o *observation) uninstalling() *record.Revision {
	head := o.history.Head()
	if head == nil {
		return o.recordless
	}
	if head.Unfinished() && head.Journal.Action == record.Uninstall {
		return head
	}
	return nil
}

func giveUpWhenRetriesAreSpent(o *observation) *decision {
	under, retries := o.uninstalling(), o.desired.Deletion.Retries
	if under != nil && retries != nil && under.Journal.Attempts > *retries {
		return do(actGiveUp, nil)
	}
	return nil
}

func waitWhileHeld(o *observation) *decision {
	hold := o.desired.Deletion.Hold
	if hold == nil || o.uninstalling() != nil {
		return nil
	}
	verdict := hold.Verdict()
	if hold.Stalled {
		o.desired.withWaysOut(verdict, false)
	}
	return rest(verdict)
}

// endRunningOperation lets a hook of an install or upgrade finish, unless the user has chosen to skip hooks.
func endRunningOperation(o *observation) *decision {
	unfinished := o.history.Last(func(r *record.Revision) bool { return r.Unfinished() && r != o.uninstalling() })
	if unfinished == nil || o.desired.OperationFor(record.Uninstall).SkipHooks {
		return nil
	}
	return o.callOff(unfinished)
}

func uninstallInOrder(o *observation) *decision {
	under := o.uninstalling()
	if under == nil {
		return do(actBeginUninstall, nil)
	}
	journal := under.Journal
	hookFailed := journal.HasHook(record.HookFailed) || journal.HasHook(record.HookUnknown)
	switch {
	case !o.holds(under):
		return do(actTakeOver, under)
	case o.retryAsked(under):
		return do(actServeRetry, under)
	case journal.Failure == nil:
		return do(actUninstall, under)
	case journal.Untidy():
		return do(actTidyHooks, under)
	case (journal.Phase == record.PreHooks || journal.Phase == record.PostHooks) && o.desired.OperationFor(record.Uninstall).SkipHooks:
		return do(actReopen, under)
	case journal.HasHook(record.HookUnknown):
		return rest(o.desired.withWaysOut(o.failureVerdict(journal).suggest("to run it again", o.desired.Remedies.Retry), true))
	case !o.desired.MayRerun(journal):
		return rest(o.desired.withWaysOut(o.ranOnceVerdict(journal, ""), true))
	case o.untilRetry(journal) <= 0, journal.Phase == record.Delete && o.sparedSince.After(journal.Failure.At):
		return do(actReopen, under)
	}
	return rest(o.desired.withWaysOut(o.retryingVerdict(journal, ""), hookFailed))
}

// withWaysOut adds the choices that end a blocked deletion.
func (d *Desired) withWaysOut(v *Verdict, byHook bool) *Verdict {
	if byHook {
		v.suggest("to skip the hooks", d.Remedies.SkipDeleteHooks)
	}
	return v.suggest("to give up and leave the rest", d.Remedies.GiveUp)
}
