package rules

import (
	"fmt"
	"slices"
	"time"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// StuckDeletion says how long and how badly a deletion has been held up.
type StuckDeletion struct {
	// Since is when the uninstall began or, if it has not, when the deletion was asked for.
	Since time.Time
	// Failures counts the tries that have failed.
	Failures int
	// Timeout is set for what blocks without failing, such as a hook that never ends. Each one that passes counts as a failure.
	Timeout time.Duration
	// Hopeless says that the account or the cluster is gone for good.
	Hopeless bool
}

// UntilGivingUp returns how long a deletion may still try, if that is limited. Every giving up is decided here.
func UntilGivingUp(deletion *intent.Deletion, stuck StuckDeletion, now time.Time) (left time.Duration, limited bool) {
	lasted, failures := now.Sub(stuck.Since), stuck.Failures
	if stuck.Timeout > 0 {
		failures += int(lasted / stuck.Timeout)
	}
	if stuck.Hopeless || (deletion.Retries != nil && failures > *deletion.Retries) {
		return 0, true
	}
	if deletion.GiveUpAfter > 0 {
		left, limited = deletion.GiveUpAfter-lasted, true
	}
	if deletion.Retries != nil && stuck.Timeout > 0 {
		if nextFailure := stuck.Timeout - lasted%stuck.Timeout; !limited || nextFailure < left {
			left, limited = nextFailure, true
		}
	}
	return left, limited
}

// GivesUp reports whether a deletion is to end now.
func GivesUp(deletion *intent.Deletion, stuck StuckDeletion, now time.Time) bool {
	left, limited := UntilGivingUp(deletion, stuck, now)
	return limited && left <= 0
}

// giveUpWhenRetriesAreSpent leaves the time limit to the end of the step, so that an uninstall that is late still gets one try.
func giveUpWhenRetriesAreSpent(o *Observation) *Decision {
	if uninstall := o.Uninstalling(); uninstall != nil && GivesUp(o.Desired.Deletion, StuckDeletion{Since: o.Now, Failures: uninstall.Journal.Attempts}, o.Now) {
		return do(ActGiveUp, nil)
	}
	return nil
}

// UnfinishedDeletion is what a step knows of a deletion that it could not end.
type UnfinishedDeletion struct {
	// Seen is nil if the records could not be read.
	Seen *Observation
	// Blocked says that it is Stalled, or has met errors for some time.
	Blocked bool
	// Forbidden says that the owner's account lacks a right, and Stranded that the account is being deleted with the release.
	Forbidden, Stranded bool
}

// DecideUnfinished ends a deletion that cannot go on, or has run out of time.
// If it is to go on, it returns nil, and when to ask again if that matters.
func DecideUnfinished(desired *intent.Desired, how UnfinishedDeletion, now time.Time) (_ *Decision, askAgain time.Duration) {
	deletion := desired.Deletion
	switch {
	case how.Forbidden && how.Seen == nil && len(desired.Memo.Inventory) == 0 && desired.Marks.Owner == nil:
		return rest(&intent.Verdict{Condition: intent.Gone, Reason: intent.ReasonUninstalled, Message: "Nothing was installed."}), 0
	case how.Forbidden && deletion.Orphan:
		return do(ActOrphan, nil), 0
	}
	stuck, failureIsRecorded := StuckDeletion{Since: deletion.Since, Hopeless: how.Stranded}, false
	if how.Seen != nil && how.Seen.Uninstalling() != nil {
		journal := how.Seen.Uninstalling().Journal
		stuck.Since, failureIsRecorded = journal.Begun, journal.Failure != nil
	}
	if how.Blocked && !failureIsRecorded {
		stuck.Timeout = desired.OperationFor(record.Uninstall).Timeout
	}
	if how.Forbidden && deletion.Retries != nil && *deletion.Retries == 0 {
		stuck.Failures = 1 // with no retry to wait for, there is no need to wait out a timeout either
	}
	left, limited := UntilGivingUp(deletion, stuck, now)
	if limited && left <= 0 {
		return do(ActGiveUp, nil), 0
	}
	return nil, left
}

// Unreachable stands in for a step when there is no way to the release's cluster.
// forGood says that this is permanent, as when the kubeconfig goes with its namespace.
func Unreachable(desired *intent.Desired, cause error, forGood bool, now time.Time) intent.Outcome {
	out := intent.Outcome{Memo: desired.Memo, Verdict: *intent.NewStalled(intent.ReasonClusterUnavailable, cause.Error()+".")}
	deletion, left := desired.Deletion, desired.Memo.Inventory
	if deletion == nil {
		return out
	}
	stuck := StuckDeletion{Since: deletion.Since, Failures: 1, Timeout: desired.Operation.Timeout, Hopeless: forGood}
	if !deletion.Orphan && len(left) > 0 && !GivesUp(deletion, stuck, now) {
		out.Suggest("to give up and leave the release", desired.Remedies.GiveUp)
		return out
	}
	out.State, out.Condition, out.Reason = intent.StateGone, intent.Gone, intent.ReasonGaveUp
	if len(left) > 0 {
		out.Events = GaveUpEvents(fmt.Sprintf("Gave up uninstalling Helm release %s: %v.", desired.Release, cause), left)
	}
	return out
}

// GaveUpEvents lists all that a deletion has left. A long list is spread over several events rather than cut.
func GaveUpEvents(message string, left []kube.Ref) []intent.Event {
	const perEvent = 10
	if len(left) == 0 {
		return []intent.Event{{Warning: true, Reason: intent.ReasonGaveUp, Message: message + " None of its objects is left."}}
	}
	var events []intent.Event
	for part := range slices.Chunk(left, perEvent) {
		events = append(events, intent.Event{Warning: true, Reason: intent.ReasonGaveUp, Message: message + " Left: " + intent.JoinNames(part) + "."})
	}
	return events
}
