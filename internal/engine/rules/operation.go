package rules

import (
	"fmt"
	"slices"
	"strings"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/record"
)

func takeOverDeadHolder(o *Observation) *Decision {
	if head := o.History.Head(); !o.OwnsOperation(head) {
		return do(ActTakeOver, head)
	}
	return nil
}

// RetriesOnTakeover reports whether taking over a failed operation is also a reason to retry it at once: someone has asked
// for the same inputs again. Only a command, which a person has run again, repeats what is to run once.
func (o *Observation) RetriesOnTakeover(revision *record.Revision) bool {
	journal := revision.Journal
	wanted := journal.Action == record.Uninstall || (o.BuiltFromInputs(revision) && o.Comparison != ComparisonDiffers)
	mayRerun := !journal.HasHook(record.HookUnknown) && (o.Desired.IsCommand() || o.MayRerun(journal))
	return journal.Failure != nil && wanted && mayRerun
}

func serveRetryRequest(o *Observation) *Decision {
	if head := o.History.Head(); o.RetryAsked(head) {
		return do(ActServeRetry, head)
	}
	return nil
}

// RetryAsked reports whether there is a request that has not been served. Removing a request does not count.
func (o *Observation) RetryAsked(revision *record.Revision) bool {
	asked, served := strings.Split(o.Desired.Retry, "\n"), revision.Journal.Retry
	if strings.Join(asked, "") == served { // some stored journals hold the requests with no line break between them
		return false
	}
	return slices.ContainsFunc(asked, func(request string) bool {
		return request != "" && !slices.Contains(strings.Split(served, "\n"), request)
	})
}

func (o *Observation) editedSince(revision *record.Revision) bool {
	return o.Desired.RetryOnEdit && revision.Journal.Holder.Generation < o.Desired.Holder.Generation
}

// stallOnUnknownHook blocks new inputs too: they would run a migration that may be half done.
func stallOnUnknownHook(o *Observation) *Decision {
	head := o.History.Head()
	if head.Journal.Failure == nil {
		return do(ActFailUnknown, head)
	}
	return rest(o.failureVerdict(head.Journal, "See what it has done before it runs again.").Suggest("to run it again", o.Desired.Remedies.Retry))
}

// stallOnOvertakenHook: a `helm rollback` after a failed migration is no request to run that again.
func stallOnOvertakenHook(o *Observation) *Decision {
	last := o.History.Installed().Last(func(r *record.Revision) bool { return r.Journal != nil && r.Journal.Action != "" })
	if last == o.History.Head() || o.Desired.IsCommand() || !o.BuiltFromInputs(last) || !last.Journal.Abandoned || o.RetryAsked(last) {
		return nil
	}
	if o.MayRerun(last.Journal) && !last.Journal.HasHook(record.HookUnknown) {
		return nil
	}
	message := fmt.Sprintf("Another tool has replaced revision %d, in which a Job or Pod did not succeed. That may have done part of its work, so it is not run again unasked.", last.Number)
	return rest(intent.NewStalled(intent.ReasonHookFailed, message).Suggest("to retry", o.Desired.Remedies.Retry))
}

// failWhenCancelled fails an interrupted command's upgrade only if a rollback will follow. Any other upgrade is left to be resumed.
func failWhenCancelled(o *Observation) *Decision {
	head := o.History.Head()
	if !o.Desired.Cancelled || head.Journal.Failure != nil || head.Journal.Action == record.Rollback {
		return nil
	}
	why := o.whyNoRollback(o.History.LastDeployed(), head.Journal)
	if why == "" && head.Journal.HasHook(record.HookStarted) {
		why = "It is not rolled back while a hook runs."
	}
	if why != "" {
		return rest(intent.NewStalled(intent.ReasonCancelled, why))
	}
	return do(ActCancel, head)
}

// resumeOperation applies even when newer inputs are blocked, since a record left pending locks out the Helm CLI.
func resumeOperation(o *Observation) *Decision {
	head := o.History.Head()
	if o.Unusable {
		return &Decision{Act: ActAbandon, Revision: head, Obstacle: o.blockingObstacle()}
	}
	return &Decision{Act: ActResume, Revision: head, Obstacle: o.blockingObstacle()}
}
