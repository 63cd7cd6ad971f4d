package engine

import (
	"fmt"
	"slices"
	"strings"
	"time"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/record"
)

const (
	firstRetry       = 5 * time.Second
	longestRetry     = 10 * time.Minute
	longestHookRetry = time.Hour
)

// answerFailure decides what follows a failed operation, by its failure mode.
func answerFailure(o *observation) *decision {
	head := o.history.Head()
	if head == nil || !head.Unfinished() {
		return nil
	}
	journal := head.Journal
	switch {
	case journal.Untidy():
		return do(actTidyHooks, head)
	case o.wantsNew():
		return nil // the inputs that failed are not wanted any more
	case journal.Failure == nil:
		return do(actReopen, head) // someone relabelled it
	case o.editedSince(head):
		return do(actTakeOver, head)
	}
	operation := o.desired.OperationFor(journal.Action)
	mode, note := o.failureMode(journal), ""
	restoresFirst := mode == KeepRetrying && operation.RollBackBetweenRetries && journal.Phase != record.PreHooks
	if mode == RollBack || restoresFirst {
		target := o.history.LastDeployed()
		if note = o.whyNoRollback(target, journal); note == "" {
			return do(actRollBack, target)
		} else if mode == RollBack {
			mode = operation.WithoutRollback
		}
	}
	switch isRollout := journal.Failure.Reason == ReasonRolloutFailed; {
	case isRollout && !operation.Wait:
		return do(actReopen, head)
	case isRollout && mode != Halt:
		return o.watchRollout(head, operation, note)
	case !o.desired.MayRerun(journal):
		return rest(o.ranOnceVerdict(journal, note))
	case mode != KeepRetrying:
		return rest(o.failureVerdict(journal, note, "It is not retried.").suggest("to retry", o.desired.Remedies.Retry))
	case o.untilRetry(journal) <= 0:
		return do(actReopen, head)
	}
	return rest(o.retryingVerdict(journal, note))
}

// failureMode says what follows a failure now, by the retries that are left.
func (o *observation) failureMode(journal *record.Journal) FailureMode {
	operation := o.desired.OperationFor(journal.Action)
	mode := operation.OnFailure
	if (journal.Attempts <= operation.Retries && o.desired.MayRerun(journal)) || journal.Action == record.Rollback {
		mode = KeepRetrying
	}
	if mode == KeepRetrying && o.desired.isCommand() {
		return Halt // it ends here, and must promise nothing
	}
	return mode
}

// untilNextTry says when the inputs that a rollback has answered get their next retry, if they have one left.
func (o *observation) untilNextTry(rollback *record.Journal) (wait time.Duration, planned bool) {
	wait = rollback.Begun.Add(doubling(firstRetry, longestRetry, rollback.Answers.Attempts)).Sub(o.now)
	return wait, o.desired.RetriesAfter(rollback)
}

// RetriesAfter reports whether a rollback only restores service until the next retry.
func (d *Desired) RetriesAfter(rollback *record.Journal) bool {
	upgrade, attempts := d.OperationFor(record.Upgrade), rollback.Answers.Attempts
	return upgrade.RollBackBetweenRetries && rollback.Answers.Repeatable && (attempts <= upgrade.Retries || upgrade.OnFailure == KeepRetrying)
}

func (o *observation) ranOnceVerdict(journal *record.Journal, note string) *Verdict {
	return o.failureVerdict(journal, note, "It may have done part of its work, so it is not run again unasked.").suggest("to retry", o.desired.Remedies.Retry)
}

// watchRollout: of a rollout there is nothing to do again, only to watch. A counted retry is one more timeout.
func (o *observation) watchRollout(failed *record.Revision, operation Operation, note string) *decision {
	verdict := stalled(ReasonRolloutFailed, strings.TrimSpace(note+" It carries on as soon as all is ready."))
	if operation.OnFailure != KeepRetrying && failed.Journal.Attempts <= operation.Retries {
		wait := o.untilRetry(failed.Journal)
		if wait <= 0 {
			return do(actReopen, failed)
		}
		verdict.sooner(wait)
	}
	return &decision{act: actWatchRollout, revision: failed, verdict: verdict}
}

func (o *observation) whyNoRollback(target *record.Revision, failed *record.Journal) string {
	switch {
	case target == nil:
		return "There is no deployed revision to roll back to."
	case hasMigrated(failed) && !o.desired.RollBackMigrated:
		return "It is not rolled back, since a pre-upgrade hook has already run."
	case o.unusableTarget == target.Live.UID:
		return fmt.Sprintf("It is not rolled back, since the record of revision %d cannot be used.", target.Number)
	}
	return ""
}

// hasMigrated reports whether a pre-upgrade Job or Pod has succeeded since the release was last deployed.
func hasMigrated(journal *record.Journal) bool {
	return journal.Migrated || slices.ContainsFunc(journal.Hooks, isMigration)
}

func isMigration(run record.HookRun) bool {
	return run.Event == helmrelease.HookPreUpgrade && run.Ref.RunsOnce() && run.State == record.HookSucceeded
}

// doubling returns first, doubled for each failure after the first, up to longest.
func doubling(first, longest time.Duration, failures int) time.Duration {
	return min(first<<min(max(failures-1, 0), 16), longest)
}

func (o *observation) retryDelay(journal *record.Journal) time.Duration {
	if every := o.desired.OperationFor(journal.Action).RetryEvery; every > 0 {
		return every
	}
	if journal.HasHook(record.HookFailed) {
		return doubling(2*firstRetry, longestHookRetry, journal.Attempts)
	}
	return doubling(firstRetry, longestRetry, journal.Attempts)
}

func (o *observation) untilRetry(journal *record.Journal) time.Duration {
	return journal.Failure.At.Add(o.retryDelay(journal)).Sub(o.now)
}

func (o *observation) retryingVerdict(journal *record.Journal, note string) *Verdict {
	if o.desired.isCommand() { // it ends here
		return o.failureVerdict(journal, note).suggest("to retry", o.desired.Remedies.Retry)
	}
	return o.failureVerdict(journal, note, fmt.Sprintf("Retrying in %s.", o.retryDelay(journal))).
		suggest("to retry now", o.desired.Remedies.Retry).sooner(o.untilRetry(journal))
}

// failureVerdict says what failed, what follows, and where to look.
func (o *observation) failureVerdict(journal *record.Journal, sentences ...string) *Verdict {
	failure := journal.Failure
	sentences = slices.DeleteFunc(append([]string{failure.Message}, sentences...), func(s string) bool { return s == "" })
	verdict := stalled(failure.Reason, strings.Join(sentences, " "))
	for _, ref := range journal.FailedJobs() {
		if !o.logless[ref] {
			verdict.suggest("see", o.desired.kubectl("logs", ref))
		}
	}
	if failure.Reason == ReasonRolloutFailed {
		o.desired.suggestReplacing(verdict, failure.InTheWay)
	} else if failure.InTheWay.Name != "" {
		verdict.suggest("to let it run again", o.desired.kubectl("delete", failure.InTheWay))
	}
	if failure.Reason == ReasonImmutableField {
		verdict.suggest("to delete and recreate such objects, unless they may hold data", o.desired.Remedies.Recreate)
	}
	return verdict
}
