package engine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/windvane-dev/windvane/internal/record"
)

// decision is what to do next, and to which revision.
type decision struct {
	act      act
	revision *record.Revision
	// verdict is the step's verdict if there is nothing to do, or nothing comes of the act.
	verdict *Verdict
	// obstacle is reported in the place of whatever the act comes to.
	obstacle *Obstacle
}

// A rule looks at an observation, and decides or passes. Rules do no I/O.
type rule func(*observation) *decision

// wantedRules are asked in order about a release that should exist. None of them deletes a workload.
var wantedRules = []rule{
	leaveNewerFormat,
	restWhileSuspended,
	respectAnotherClaim,
	adoptOnlyWhenAsked,
	yieldToHigherRevision,
	waitForLiveOperation,
	closeStaleOperation,
	catchUpWithNewerInputs,
	finishCommit,
	abandonOvertakenRevisions,
	compareWithFreshRender,
	takeOverDeadHolder,
	serveRetryRequest,
	stallOnUnknownHook,
	stallOnOvertakenHook,
	failWhenCancelled,
	startForNewInputs,
	carryOnPendingOperation,
	keepRecordsTidy,
	answerFailure,
	maintainDeployed,
}

// decide returns the next thing to do. It is a pure function of what was observed.
func decide(o *observation) decision {
	rules := wantedRules
	if o.desired.Deletion != nil {
		rules = deletionRules
	}
	for _, rule := range rules {
		if d := rule(o); d != nil {
			return *d
		}
	}
	// Whatever else the records hold, the way on is a new revision.
	if o.obstacle == nil {
		return *do(actStart, nil)
	}
	return *rest(o.obstacle.Verdict())
}

func do(a act, revision *record.Revision) *decision { return &decision{act: a, revision: revision} }

func rest(v *Verdict) *decision { return &decision{verdict: v} }

func leaveNewerFormat(o *observation) *decision {
	newer := o.history.InEffect().Last(func(r *record.Revision) bool { return r.Newer != nil })
	if newer == nil {
		return nil
	}
	return rest(stalled(ReasonNewerFormat, fmt.Sprintf("Revision %d cannot be touched: %v. Run the newer Windvane again.", newer.Number, newer.Newer)))
}

// restWhileSuspended leaves no pending record and otherwise writes nothing. It goes on telling whether what is deployed is healthy.
func restWhileSuspended(o *observation) *decision {
	switch head := o.history.Head(); {
	case !o.desired.Suspend:
		return nil
	case o.isOurs() && o.current():
		return do(actMaintain, head)
	case o.isOurs() && head != nil && head.Busy() && o.holds(head):
		return do(actUnlock, head)
	}
	return rest(&Verdict{State: Suspended, Reason: ReasonSuspended, Message: "The release is suspended."})
}

// claimPoll finds a claimant that has gone without clearing its claim.
const claimPoll = 15 * time.Second

func respectAnotherClaim(o *observation) *decision {
	if !o.takenByAnother() {
		return nil
	}
	owner, remedy := "the object that its record's ownerReference names", ""
	if claim := o.history.Claim(); !claim.IsZero() {
		owner = claim.String()
	}
	if o.claimant == claimantUnseen {
		remedy = o.desired.inItsCluster(record.UnclaimCommand(o.desired.Storage()))
	}
	return rest(stalled(ReasonClaimed, fmt.Sprintf("Helm release %s is managed by %s.", o.desired.Release, owner)).
		suggest("if that no longer exists", remedy).sooner(claimPoll))
}

func adoptOnlyWhenAsked(o *observation) *decision {
	switch {
	case o.mayTouch():
		return nil
	case o.desired.Adopt.Release && o.obstacle != nil:
		return rest(o.obstacle.Verdict())
	case o.desired.Adopt.Release:
		return rest(stalled(ReasonReleaseExists, fmt.Sprintf("Helm release %s already exists, and is of another chart, %q.", o.desired.Release, o.headChart)))
	}
	return rest(stalled(ReasonReleaseExists, fmt.Sprintf("Helm release %s already exists.", o.desired.Release)).
		suggest("to take it over", o.desired.Remedies.Adopt))
}

// yieldToHigherRevision: `helm rollback` does not look for a pending operation before it adds a revision.
func yieldToHigherRevision(o *observation) *decision {
	overtaken := o.history.Last(func(r *record.Revision) bool { return r != o.history.Head() && r.Unfinished() && r.Busy() })
	if overtaken == nil {
		return nil
	}
	return do(actYield, overtaken)
}

func waitForLiveOperation(o *observation) *decision {
	if !o.other.Live {
		return nil
	}
	head := o.history.Head()
	verdict := working(ReasonOtherOperation, fmt.Sprintf("Waiting for revision %d, which is %s: %s.", head.Number, head.Status, o.other.Why))
	if hook := o.other.Overdue; hook != nil {
		verdict.State = Stalled
		verdict.suggest("see", o.desired.kubectl("logs", *hook)).suggest("if it will never end", o.desired.kubectl("delete", *hook))
	}
	return rest(verdict.sooner(o.other.Recheck))
}

func closeStaleOperation(o *observation) *decision {
	if head := o.history.Head(); head != nil && head.Busy() && !head.Unfinished() {
		return do(actCloseStale, head)
	}
	return nil
}

// catchUpWithNewerInputs keeps a process whose caches lag from undoing the work of one whose caches do not.
func catchUpWithNewerInputs(o *observation) *decision {
	head := o.history.Head()
	if head == nil || !o.holds(head) || o.made(head) {
		return nil
	}
	waiting := working(ReasonProgressing, fmt.Sprintf("Revision %d may stem from newer inputs than this process has seen.", head.Number))
	switch generation := head.Journal.Holder.Generation; {
	case generation > o.desired.Holder.Generation && !o.ownerIsCurrent:
		return rest(waiting.sooner(inputLag))
	case generation == o.desired.Holder.Generation && o.outpacedFor > 0:
		return rest(waiting.sooner(o.outpacedFor))
	}
	return nil
}

// finishCommit: a revision is deployed first and the one before it superseded after, so that there is always one.
func finishCommit(o *observation) *decision {
	newest := o.history.LastDeployed()
	if older := o.history.Last(func(r *record.Revision) bool { return r.Deployed() && r != newest }); older != nil {
		return do(actSupersede, older)
	}
	return nil
}

// abandonOvertakenRevisions also ends an uninstall of a release that is wanted after all: nothing more is deleted.
func abandonOvertakenRevisions(o *observation) *decision {
	overtaken := o.history.Last(func(r *record.Revision) bool {
		return r.Unfinished() && (r != o.history.Head() || r.Journal.Action == record.Uninstall)
	})
	if overtaken == nil {
		return nil
	}
	return o.callOff(overtaken)
}

// callOff abandons an operation. That waits for its running hook, which only a request to retry can end.
func (o *observation) callOff(revision *record.Revision) *decision {
	if revision.Journal.HasHook(record.HookStarted) && o.retryAsked(revision) && (o.holds(revision) || o.desired.isCommand()) {
		return do(actServeRetry, revision)
	}
	return do(actAbandon, revision)
}

func takeOverDeadHolder(o *observation) *decision {
	if head := o.history.Head(); head != nil && head.Unfinished() && !o.holds(head) {
		return do(actTakeOver, head)
	}
	return nil
}

func serveRetryRequest(o *observation) *decision {
	if head := o.history.Head(); head != nil && head.Unfinished() && o.retryAsked(head) {
		return do(actServeRetry, head)
	}
	return nil
}

// retryAsked reports whether there is a request that has not been served. Taking one back is none.
func (o *observation) retryAsked(revision *record.Revision) bool {
	asked, served := strings.Split(o.desired.Retry, "\n"), revision.Journal.Retry
	if strings.Join(asked, "") == served { // a journal may hold them with nothing between
		return false
	}
	return slices.ContainsFunc(asked, func(request string) bool {
		return request != "" && !slices.Contains(strings.Split(served, "\n"), request)
	})
}

func (o *observation) editedSince(revision *record.Revision) bool {
	return o.desired.RetryOnEdit && revision.Journal.Holder.Generation < o.desired.Holder.Generation
}

// stallOnUnknownHook holds against new inputs too: they would run a migration that may be half done.
func stallOnUnknownHook(o *observation) *decision {
	head := o.history.Head()
	if head == nil || !head.Unfinished() || !head.Journal.HasHook(record.HookUnknown) {
		return nil
	}
	if head.Journal.Failure == nil {
		return do(actFailUnknown, head)
	}
	return rest(o.failureVerdict(head.Journal, "See what it has done before it runs again.").suggest("to run it again", o.desired.Remedies.Retry))
}

// stallOnOvertakenHook: a `helm rollback` after a failed migration is no request to run that again.
func stallOnOvertakenHook(o *observation) *decision {
	last := o.history.Installed().Last(func(r *record.Revision) bool { return r.Journal != nil && r.Journal.Action != "" })
	if last == o.history.Head() || o.desired.isCommand() || !o.made(last) || !last.Journal.Abandoned || o.retryAsked(last) {
		return nil
	}
	if o.desired.MayRerun(last.Journal) && !last.Journal.HasHook(record.HookUnknown) {
		return nil
	}
	message := fmt.Sprintf("Another tool has replaced revision %d, in which a Job or Pod did not succeed. That may have done part of its work, so it is not run again unasked.", last.Number)
	return rest(stalled(ReasonHookFailed, message).suggest("to retry", o.desired.Remedies.Retry))
}

// failWhenCancelled does so only where a rollback will follow. Any other upgrade is left to be resumed.
func failWhenCancelled(o *observation) *decision {
	head := o.history.Head()
	if !o.desired.Cancelled || head == nil || !head.Unfinished() || head.Journal.Failure != nil || head.Journal.Action == record.Rollback {
		return nil
	}
	why := o.whyNoRollback(o.history.LastDeployed(), head.Journal)
	if why == "" && head.Journal.HasHook(record.HookStarted) {
		why = "It is not rolled back while a hook runs."
	}
	if why != "" {
		return rest(stalled(ReasonCancelled, why))
	}
	return do(actCancel, head)
}

func compareWithFreshRender(o *observation) *decision {
	if o.comparison == due && o.obstacle == nil && !o.unusable {
		return do(actCompare, o.history.Head())
	}
	return nil
}

// wantsNew reports whether the head cannot lead to the desired inputs being deployed.
func (o *observation) wantsNew() bool {
	head := o.history.Head()
	switch {
	case !o.made(head) || o.unusable:
		return true
	case !head.Deployed():
		return !head.Unfinished() || o.comparison == differs
	case head.Journal.Action == record.Rollback: // once for each input, unless asked again
		wait, planned := o.untilNextTry(head.Journal)
		return o.askedAfterRollback(head) || (planned && wait <= 0)
	}
	return o.comparison == differs
}

// askedAfterRollback reports whether someone wants the inputs tried again that a rollback has answered.
func (o *observation) askedAfterRollback(rollback *record.Revision) bool {
	mayRerun := rollback.Journal.Answers.Repeatable || o.desired.isCommand()
	return o.retryAsked(rollback) || (mayRerun && (o.editedSince(rollback) || !o.holds(rollback)))
}

func startForNewInputs(o *observation) *decision {
	if o.wantsNew() && o.obstacle == nil {
		return do(actStart, nil)
	}
	return nil
}

// blocked returns the obstacle, if it is in the way of anything.
func (o *observation) blocked() *Obstacle {
	if !o.wantsNew() {
		return nil
	}
	return o.obstacle
}

// carryOnPendingOperation also holds when newer inputs cannot be started: a pending record locks out the Helm CLI.
func carryOnPendingOperation(o *observation) *decision {
	head := o.history.Head()
	switch {
	case head == nil || !head.Unfinished() || !head.Busy():
		return nil
	case o.unusable:
		return &decision{act: actAbandon, revision: head, obstacle: o.blocked()}
	}
	return &decision{act: actCarryOn, revision: head, obstacle: o.blocked()}
}

func keepRecordsTidy(o *observation) *decision {
	head := o.history.Head()
	if head == nil {
		return nil
	}
	if head.Deployed() && !o.wantsNew() && !o.desired.isCommand() && !o.isStamped(head) {
		return do(actRestamp, head)
	}
	if !o.isOurs() {
		return nil
	}
	if referenced := o.history.Last(func(r *record.Revision) bool { return len(r.Live.Owners) > 0 }); referenced != nil && !o.history.Claim().IsZero() {
		return do(actDisownRecord, referenced)
	}
	if surplus := o.history.Surplus(o.desired.MaxHistory); len(surplus) > 0 && o.holds(head) && !o.untrimmable {
		return do(actTrim, surplus[0])
	}
	return nil
}

// isStamped reports whether a record names the owner, and where its chart comes from now.
func (o *observation) isStamped(revision *record.Revision) bool {
	inputs := revision.Journal.Inputs
	return revision.Owner == o.desired.Owner && o.holds(revision) && inputs.Source == o.inputs.Source && inputs.Range == o.inputs.Range
}

func maintainDeployed(o *observation) *decision {
	head := o.history.Head()
	if head == nil || !head.Deployed() || head.Journal == nil || o.unusable || (!o.isOurs() && !o.current()) {
		return nil
	}
	d := &decision{act: actMaintain, revision: head, obstacle: o.blocked()}
	if head.Journal.Action == record.Rollback {
		again := o.desired.Remedies.Retry
		if o.desired.isCommand() { // a command's retry has only the head's record, which holds the former inputs
			again = "run the same deploy again"
		}
		d.verdict = stalled(ReasonRolledBack, fmt.Sprintf("Rolled back, as revision %d, because %s", head.Number, head.Journal.Cause))
		if wait, planned := o.untilNextTry(head.Journal); planned && wait > 0 {
			d.verdict.Message += " It will be tried again."
			d.verdict.sooner(wait)
		}
		d.verdict.suggest("to try the same inputs again", again)
	}
	return d
}
