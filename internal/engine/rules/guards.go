package rules

import (
	"fmt"
	"time"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/record"
)

func leaveNewerFormat(o *Observation) *Decision {
	newer := NewerRecord(o.History)
	if newer == nil {
		return nil
	}
	return rest(intent.NewStalled(intent.ReasonNewerFormat, fmt.Sprintf("Revision %d cannot be touched: %v. Run the newer Windvane again.", newer.Number, newer.Newer)))
}

// restWhileSuspended leaves no pending record and otherwise writes nothing. It goes on telling whether what is deployed is healthy.
func restWhileSuspended(o *Observation) *Decision {
	switch head := o.History.Head(); {
	case !o.Desired.Suspend:
		return nil
	case o.IsOurs() && o.IsDeployedAsDesired():
		return do(ActMaintain, head)
	case o.IsOurs() && head != nil && head.Busy() && o.OwnsOperation(head):
		return do(ActUnlock, head)
	}
	return rest(&intent.Verdict{Condition: intent.Suspended, Reason: intent.ReasonSuspended, Message: "The release is suspended."})
}

// claimPoll finds a claimant that has gone without clearing its claim.
const claimPoll = 15 * time.Second

func respectAnotherClaim(o *Observation) *Decision {
	if !o.takenByAnother() {
		return nil
	}
	owner, remedy := "the object that its record's ownerReference names", ""
	if claim := o.History.Claim(); !claim.IsZero() {
		owner = claim.String()
	}
	if o.Claimant == ClaimantUnseen {
		remedy = o.Desired.InItsCluster(record.UnclaimCommand(o.Desired.Storage()))
	}
	return rest(intent.NewStalled(intent.ReasonClaimed, fmt.Sprintf("Helm release %s is managed by %s.", o.Desired.Release, owner)).
		Suggest("if that no longer exists", remedy).Sooner(claimPoll))
}

func adoptOnlyWhenAsked(o *Observation) *Decision {
	switch {
	case o.MayTouch():
		return nil
	case o.Desired.Adopt.Release && o.Obstacle != nil:
		return rest(o.Obstacle.Verdict())
	case o.Desired.Adopt.Release:
		return rest(intent.NewStalled(intent.ReasonReleaseExists, fmt.Sprintf("Helm release %s already exists, and is of another chart, %q.", o.Desired.Release, o.HeadChart)))
	}
	return rest(intent.NewStalled(intent.ReasonReleaseExists, fmt.Sprintf("Helm release %s already exists.", o.Desired.Release)).
		Suggest("to take it over", o.Desired.Remedies.Adopt))
}

// yieldToHigherRevision: `helm rollback` does not look for a pending operation before it adds a revision.
func yieldToHigherRevision(o *Observation) *Decision {
	overtaken := o.History.Last(func(r *record.Revision) bool { return r != o.History.Head() && r.Unfinished() && r.Busy() })
	if overtaken == nil {
		return nil
	}
	return do(ActYield, overtaken)
}

func waitForLiveOperation(o *Observation) *Decision {
	if !o.OtherOperation.Live {
		return nil
	}
	head := o.History.Head()
	verdict := intent.NewWorking(intent.ReasonOtherOperation, fmt.Sprintf("Waiting for revision %d, which is %s: %s.", head.Number, head.Status, o.OtherOperation.Why))
	if hook := o.OtherOperation.Overdue; hook != nil {
		verdict.Condition = intent.Stalled
		verdict.Suggest("see", o.Desired.Kubectl("logs", *hook)).Suggest("if it will never end", o.Desired.Kubectl("delete", *hook))
	}
	return rest(verdict.Sooner(o.OtherOperation.Recheck))
}

func closeStaleOperation(o *Observation) *Decision {
	if StateOf(o.History) == intent.StateForeignOperation {
		return do(ActCloseStale, o.History.Head())
	}
	return nil
}

// catchUpWithNewerInputs keeps a process whose caches lag from undoing the work of one whose caches do not.
func catchUpWithNewerInputs(o *Observation) *Decision {
	head := o.History.Head()
	if head == nil || !o.OwnsOperation(head) || o.BuiltFromInputs(head) {
		return nil
	}
	waiting := intent.NewWorking(intent.ReasonProgressing, fmt.Sprintf("Revision %d may stem from newer inputs than this process has seen.", head.Number))
	switch generation := head.Journal.Holder.Generation; {
	case generation > o.Desired.Holder.Generation && !o.OwnerIsCurrent:
		return rest(waiting.Sooner(InputLag))
	case generation == o.Desired.Holder.Generation && o.CacheLagGrace > 0:
		return rest(waiting.Sooner(o.CacheLagGrace))
	}
	return nil
}

// finishCommit supersedes the former revision. A commit marks the new one deployed first, so a crash
// in between leaves two that are deployed. Helm copes with two, but could not upgrade from none.
func finishCommit(o *Observation) *Decision {
	newest := o.History.LastDeployed()
	if older := o.History.Last(func(r *record.Revision) bool { return r.Deployed() && r != newest }); older != nil {
		return do(ActSupersede, older)
	}
	return nil
}

// abandonOvertakenRevisions also ends an uninstall of a release that is wanted after all: nothing more is deleted.
func abandonOvertakenRevisions(o *Observation) *Decision {
	overtaken := o.History.Last(func(r *record.Revision) bool {
		return r.Unfinished() && (r != o.History.Head() || r.Journal.Action == record.Uninstall)
	})
	if overtaken == nil {
		return nil
	}
	return o.abandonOperation(overtaken)
}

// abandonOperation abandons an operation. That waits for its running hook, which only a request to retry can end.
func (o *Observation) abandonOperation(revision *record.Revision) *Decision {
	if revision.Journal.HasHook(record.HookStarted) && o.RetryAsked(revision) && (o.OwnsOperation(revision) || o.Desired.IsCommand()) {
		return do(ActServeRetry, revision)
	}
	return do(ActAbandon, revision)
}
