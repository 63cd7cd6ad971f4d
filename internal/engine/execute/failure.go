package execute

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// failureReason tells a failure of the operation from an interruption of it.
func failureReason(err error) (reason string, failed bool) {
	if failure, ok := errors.AsType[*hook.FailedError](err); ok {
		switch {
		case failure.Run.State == record.HookUnknown:
			return intent.ReasonHookUnknown, true
		case failure.Run.Event == helmrelease.HookTest:
			return intent.ReasonTestFailed, true
		}
		return intent.ReasonHookFailed, true
	}
	refusal, ok := errors.AsType[*apply.RefusedError](err)
	if ok && refusal.Immutable {
		return intent.ReasonImmutableField, true
	}
	return intent.ReasonObjectRefused, ok
}

// failureOf describes an error for which failureReason has given a reason.
func failureOf(reason string, err error) record.Failure {
	failure := record.Failure{Reason: reason, Message: err.Error() + "."}
	if refusal, ok := errors.AsType[*apply.RefusedError](err); ok && errors.Is(err, hook.ErrAlreadyRan) {
		failure.InTheWay = refusal.Ref
	}
	return failure
}

// fail records a failure. An uninstall stays "uninstalling", as in Helm.
func (e *Executor) fail(ctx context.Context, revision *record.Revision, failure record.Failure) error {
	journal := revision.Journal
	journal.Attempts++
	failure.Message, failure.At = e.Masker.Text(ctx, failure.Message), time.Now().UTC()
	journal.Failure = &failure
	status := common.StatusFailed
	if journal.Action == record.Uninstall {
		status = common.StatusUninstalling
	}
	cleansUp := e.cleansUp(journal)
	if cleansUp {
		journal.Phase = record.Apply // a retry has to make those objects again
	}
	description := journal.Action.Title() + " failed: " + journal.Failure.Message
	if err := e.Ledger.SetStatus(ctx, revision, status, description); err != nil {
		return err
	}
	e.Warn(failure.Reason, description)
	if e.Desired.Witness != nil {
		e.Desired.Witness.Failed(ctx)
	}
	if cleansUp {
		e.cleanUp(ctx, revision)
	}
	return e.restoreTTLs(ctx, revision)
}

// failUnknown records the failure for a hook that has vanished with no outcome.
func (e *Executor) failUnknown(ctx context.Context, revision *record.Revision) error {
	runs := revision.Journal.Hooks
	vanished := &hook.FailedError{Run: runs[slices.IndexFunc(runs, func(run record.HookRun) bool { return run.State == record.HookUnknown })]}
	return e.fail(ctx, revision, failureOf(intent.ReasonHookUnknown, vanished))
}

// reopen returns a failed revision to pending, to go on from the failed step.
// Helm may have added a revision while this one was failed, so the records are then read anew.
func (e *Executor) reopen(ctx context.Context, revision *record.Revision) error {
	journal := revision.Journal
	if journal.Failure != nil { // without one, a failed hook stays, so that its failure is recorded first
		journal.Origin.Retries++
		e.runner(revision).Withdraw(hasNotSucceeded)
		if err := e.remakeFailedJobs(ctx, journal); err != nil {
			return err
		}
	}
	journal.Failure, journal.Soak, journal.Rollout.Since = nil, record.Soak{}, time.Now().UTC()
	e.head().beginAttempt()
	if err := e.Ledger.SetStatus(ctx, revision, ledger.PendingStatus(journal.Action), ledger.UnderWay(journal.Action)); err != nil {
		return err
	}
	e.Tell(intent.ReasonRetrying, fmt.Sprintf("Going on with the %s of revision %d from its %s phase.", journal.Action, revision.Number, journal.Phase))
	return e.Store.Refresh(ctx)
}

func hasNotSucceeded(run record.HookRun) bool {
	return run.State == record.HookFailed || run.State == record.HookUnknown
}

// serveRetry does what a person's request to retry asks. It is the one thing that deletes a running hook.
func (e *Executor) serveRetry(ctx context.Context, revision *record.Revision) error {
	journal, runner := revision.Journal, e.runner(revision)
	err := runner.FinishStarted(ctx)
	if running, ok := errors.AsType[*hook.RunningError](err); ok {
		if rules.RetryEndsHook(e.Desired, journal.Action, running.Run, time.Now()) {
			runner.Withdraw(func(run record.HookRun) bool { return run.State == record.HookStarted })
		}
	} else if _, stopping := errors.AsType[*kube.Wait](err); err != nil && !stopping {
		return err
	}
	journal.Retry = e.Desired.Retry
	if journal.Failure == nil && !journal.HasHook(record.HookUnknown) {
		return e.Ledger.Save(ctx, revision)
	}
	runner.Withdraw(hasNotSucceeded)
	if journal.Phase == record.Wait {
		journal.Phase = record.Apply
	}
	if journal.Action != record.Uninstall {
		journal.Attempts = 0
	}
	return e.reopen(ctx, revision)
}
