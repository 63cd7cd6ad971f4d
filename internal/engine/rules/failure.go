package rules

import (
	"fmt"
	"slices"
	"strings"
	"time"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/record"
)

const (
	firstRetry       = 5 * time.Second
	longestRetry     = 10 * time.Minute
	longestHookRetry = time.Hour
)

// RetryPause returns the pause after so many failures in a row.
func RetryPause(failures int) time.Duration {
	return bound.Doubling(firstRetry, longestRetry, failures)
}

// answerFailure decides what follows a failed operation, by its failure mode.
func answerFailure(o *Observation) *Decision {
	head := o.History.Head()
	journal := head.Journal
	switch {
	case journal.NeedsHookCleanup():
		return do(ActCleanUpHooks, head)
	case o.NeedsNewRevision() && !o.waitsAtGate():
		return nil // the inputs that failed are not wanted any more
	case journal.Failure == nil:
		return do(ActReopen, head) // someone relabelled it
	case o.editedSince(head):
		return do(ActTakeOver, head)
	}
	operation := o.Desired.OperationFor(journal.Action)
	mode, note := o.failureMode(journal), ""
	restoresFirst := mode == intent.KeepRetrying && operation.RollBackBetweenRetries && journal.Phase != record.PreHooks
	if mode == intent.RollBack || restoresFirst {
		target := o.History.LastDeployed()
		note = o.whyNoRollback(target, journal)
		if note == "" {
			return do(ActRollBack, target)
		}
		if mode == intent.RollBack {
			mode = operation.WithoutRollback
		}
	}
	isRollout := journal.Failure.Reason == intent.ReasonRolloutFailed
	switch {
	case isRollout && !operation.Wait && o.Desired.ReadyFor == 0:
		return do(ActReopen, head)
	case isRollout && mode != intent.Halt:
		return o.watchRollout(head, operation, note)
	case !o.MayRerun(journal):
		return rest(o.ranOnceVerdict(journal, note))
	case mode != intent.KeepRetrying:
		return rest(o.failureVerdict(journal, note, "It is not retried.").Suggest("to retry", o.Desired.Remedies.Retry))
	case o.untilRetry(journal) <= 0:
		return do(ActReopen, head)
	}
	return rest(o.retryingVerdict(journal, note))
}

// failureMode says what follows a failure now, by the retries that are left.
func (o *Observation) failureMode(journal *record.Journal) intent.FailureMode {
	operation := o.Desired.OperationFor(journal.Action)
	mode := operation.OnFailure
	if (journal.Attempts <= operation.Retries && o.MayRerun(journal)) || journal.Action == record.Rollback {
		mode = intent.KeepRetrying
	}
	if mode == intent.KeepRetrying && o.Desired.IsCommand() {
		return intent.Halt // a command ends here, so its message must not announce a retry
	}
	return mode
}

// MayRerun reports whether a failed operation may be retried unasked. It may not if that would repeat what the chart says to run once.
func (o *Observation) MayRerun(journal *record.Journal) bool {
	d := o.Desired
	if failure := journal.Failure; failure != nil && failure.Reason == intent.ReasonJobFailed {
		return failure.Repeatable
	}
	deletionRetries := journal.Action == record.Uninstall && d.Deletion != nil && d.Deletion.Retries != nil
	return !journal.HookRanOnce() || d.RerunFailedHooks || d.OperationFor(journal.Action).RetriesAsked || deletionRetries
}

// untilNextTry says when the inputs that were rolled back get their next retry, if they have one left.
func (o *Observation) untilNextTry(rollback *record.Journal) (wait time.Duration, planned bool) {
	wait = rollback.Begun.Add(RetryPause(rollback.Answers.Attempts)).Sub(o.Now)
	return wait, o.retriesAfter(rollback)
}

// retriesAfter reports whether a rollback only restores service until the next retry.
func (o *Observation) retriesAfter(rollback *record.Journal) bool {
	upgrade, attempts := o.Desired.OperationFor(record.Upgrade), rollback.Answers.Attempts
	return upgrade.RollBackBetweenRetries && rollback.Answers.Repeatable && (attempts <= upgrade.Retries || upgrade.OnFailure == intent.KeepRetrying)
}

func (o *Observation) ranOnceVerdict(journal *record.Journal, note string) *intent.Verdict {
	return o.failureVerdict(journal, note, "It may have done part of its work, so it is not run again unasked.").Suggest("to retry", o.Desired.Remedies.Retry)
}

// watchRollout goes on watching a failed rollout, since there is no step to repeat. Each counted retry gives it one more timeout.
func (o *Observation) watchRollout(failed *record.Revision, operation intent.Operation, note string) *Decision {
	verdict := intent.NewStalled(intent.ReasonRolloutFailed, strings.TrimSpace(note+" It carries on as soon as all is ready."))
	if operation.OnFailure != intent.KeepRetrying && failed.Journal.Attempts <= operation.Retries {
		wait := o.untilRetry(failed.Journal)
		if wait <= 0 {
			return do(ActReopen, failed)
		}
		verdict.Sooner(wait)
	}
	return &Decision{Act: ActWatchRollout, Revision: failed, Verdict: verdict}
}

func (o *Observation) whyNoRollback(target *record.Revision, failed *record.Journal) string {
	switch {
	case target == nil:
		return "There is no deployed revision to roll back to."
	case HasMigrated(failed) && !o.Desired.RollBackMigrated:
		return "It is not rolled back, since a pre-upgrade hook has already run."
	case o.UnusableTarget == target.Live.UID:
		return fmt.Sprintf("It is not rolled back, since the record of revision %d cannot be used.", target.Number)
	}
	return ""
}

// HasMigrated reports whether a pre-upgrade Job or Pod has succeeded since the release was last deployed.
func HasMigrated(journal *record.Journal) bool {
	return journal.Migrated || slices.ContainsFunc(journal.Hooks, IsMigration)
}

// IsMigration reports whether a run is a pre-upgrade Job or Pod that has succeeded.
func IsMigration(run record.HookRun) bool {
	return run.Event == helmrelease.HookPreUpgrade && run.Ref.RunsOnce() && run.State == record.HookSucceeded
}

func (o *Observation) retryDelay(journal *record.Journal) time.Duration {
	if every := o.Desired.OperationFor(journal.Action).RetryEvery; every > 0 {
		return every
	}
	if journal.HasHook(record.HookFailed) {
		return bound.Doubling(2*firstRetry, longestHookRetry, journal.Attempts)
	}
	return RetryPause(journal.Attempts)
}

func (o *Observation) untilRetry(journal *record.Journal) time.Duration {
	return journal.Failure.At.Add(o.retryDelay(journal)).Sub(o.Now)
}

func (o *Observation) retryingVerdict(journal *record.Journal, note string) *intent.Verdict {
	if o.Desired.IsCommand() { // a command does not wait for the retry
		return o.failureVerdict(journal, note).Suggest("to retry", o.Desired.Remedies.Retry)
	}
	return o.failureVerdict(journal, note, fmt.Sprintf("Retrying in %s.", o.retryDelay(journal))).
		Suggest("to retry now", o.Desired.Remedies.Retry).Sooner(o.untilRetry(journal))
}

// failureVerdict says what failed, what follows, and where to look.
func (o *Observation) failureVerdict(journal *record.Journal, sentences ...string) *intent.Verdict {
	failure := journal.Failure
	sentences = slices.DeleteFunc(append([]string{failure.Message}, sentences...), func(s string) bool { return s == "" })
	verdict := intent.NewStalled(failure.Reason, strings.Join(sentences, " "))
	for _, ref := range journal.FailedJobs() {
		if !o.LogsGone[ref] {
			verdict.Suggest("see", o.Desired.Kubectl("logs", ref))
		}
	}
	if failure.Reason == intent.ReasonRolloutFailed {
		o.Desired.SuggestReplacing(verdict, failure.InTheWay)
	} else if failure.InTheWay.Name != "" {
		o.Desired.SuggestRerunning(verdict, failure.InTheWay)
	}
	if failure.Reason == intent.ReasonImmutableField {
		o.Desired.SuggestRecreating(verdict)
	}
	return verdict
}

// RetriesLeft says whether the failure that a verdict reports will be retried unasked.
func (o *Observation) RetriesLeft(verdict *intent.Verdict) intent.Retries {
	head := o.History.Head()
	if !o.MayTouch() || head == nil || head.Journal == nil || head.Journal.Action == "" || head.Owner != o.Desired.Owner {
		return intent.NoRetries
	}
	journal, operation := head.Journal, o.Desired.OperationFor(head.Journal.Action)
	switch {
	case verdict.Reason == intent.ReasonRolledBack && o.retriesAfter(journal):
		if o.Desired.OperationFor(record.Upgrade).OnFailure == intent.KeepRetrying {
			return intent.EndlessRetries
		}
		return intent.CountedRetries
	case journal.Action == record.Rollback || journal.Failure == nil || journal.Failure.Reason != verdict.Reason:
	case verdict.Reason == intent.ReasonHookUnknown || !o.MayRerun(journal):
	case operation.OnFailure == intent.KeepRetrying:
		return intent.EndlessRetries
	case journal.Attempts <= operation.Retries:
		return intent.CountedRetries
	}
	return intent.NoRetries
}
