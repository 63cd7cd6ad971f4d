package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// failureReason tells a failure of the operation from an interruption of it.
func failureReason(err error) (reason string, failed bool) {
	if failure, ok := errors.AsType[*hook.FailedError](err); ok {
		switch {
		case failure.Run.State == record.HookUnknown:
			return ReasonHookUnknown, true
		case failure.Run.Event == helmrelease.HookTest:
			return ReasonTestFailed, true
		}
		return ReasonHookFailed, true
	}
	refusal, ok := errors.AsType[*apply.RefusedError](err)
	if ok && refusal.Immutable {
		return ReasonImmutableField, true
	}
	return ReasonObjectRefused, ok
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
func (s *step) fail(ctx context.Context, revision *record.Revision, failure record.Failure) error {
	journal := revision.Journal
	journal.Attempts++
	failure.Message, failure.At = s.mask(ctx, failure.Message), time.Now().UTC()
	journal.Failure = &failure
	status := common.StatusFailed
	if journal.Action == record.Uninstall {
		status = common.StatusUninstalling
	}
	description := title(journal.Action) + " failed: " + journal.Failure.Message
	if err := s.setStatus(ctx, revision, status, description); err != nil {
		return err
	}
	s.warn(failure.Reason, description)
	if s.desired.Witness != nil {
		s.desired.Witness.Failed(ctx)
	}
	return s.restoreTTLs(ctx, revision)
}

// failUnknown records that a hook was found to have vanished while nothing but it was waited for.
func (s *step) failUnknown(ctx context.Context, revision *record.Revision) error {
	runs := revision.Journal.Hooks
	vanished := &hook.FailedError{Run: runs[slices.IndexFunc(runs, func(run record.HookRun) bool { return run.State == record.HookUnknown })]}
	return s.fail(ctx, revision, failureOf(ReasonHookUnknown, vanished))
}

// reopen returns a failed revision to pending, to go on from the failed step.
// "failed" locks nobody out, so it then looks, past the cache, for a higher revision.
func (s *step) reopen(ctx context.Context, revision *record.Revision) error {
	journal := revision.Journal
	if journal.Failure != nil { // a hook's failure that has yet to be recorded has had no answer
		s.runner(revision).Withdraw(hasNotSucceeded)
		if err := s.remakeFailedJobs(ctx, journal); err != nil {
			return err
		}
	}
	journal.Failure, journal.Rollout.Since = nil, time.Now().UTC()
	s.head.beginAttempt()
	if err := s.setStatus(ctx, revision, pendingStatus(journal.Action), underWay(journal.Action)); err != nil {
		return err
	}
	s.tell(ReasonRetrying, fmt.Sprintf("Going on with the %s of revision %d from its %s phase.", journal.Action, revision.Number, journal.Phase))
	return s.store.Refresh(ctx)
}

func hasNotSucceeded(run record.HookRun) bool {
	return run.State == record.HookFailed || run.State == record.HookUnknown
}

// serveRetry does what a person's request to retry asks. It is the one thing that deletes a running hook.
func (s *step) serveRetry(ctx context.Context, revision *record.Revision) error {
	journal, runner := revision.Journal, s.runner(revision)
	err := runner.Join(ctx)
	if running, ok := errors.AsType[*hook.RunningError](err); ok {
		if left := s.timeLeft(revision, running.Run); left <= 0 || s.hookTimeout(revision, running.Run) == 0 {
			runner.Withdraw(func(run record.HookRun) bool { return run.State == record.HookStarted })
		}
	} else if _, stopping := errors.AsType[*kube.Wait](err); err != nil && !stopping {
		return err
	}
	journal.Retry = s.desired.Retry
	if journal.Failure == nil && !journal.HasHook(record.HookUnknown) {
		return s.save(ctx, revision)
	}
	runner.Withdraw(hasNotSucceeded)
	if journal.Phase == record.Wait {
		journal.Phase = record.Apply
	}
	if journal.Action != record.Uninstall {
		journal.Attempts = 0
	}
	return s.reopen(ctx, revision)
}
