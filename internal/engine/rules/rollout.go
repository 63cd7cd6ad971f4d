package rules

import (
	"cmp"
	"time"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/health"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// NoteProgress records how far a rollout has come, and returns how long it has made no progress.
func NoteProgress(rollout *record.Rollout, progress kube.Progress, now time.Time) (idle time.Duration) {
	least := cmp.Or(rollout.Left, progress.Left)
	if progress.Done > rollout.Progress || progress.Left < least || rollout.Since.IsZero() {
		rollout.Since = now.UTC()
	}
	rollout.Progress, rollout.Left = max(rollout.Progress, progress.Done), min(least, progress.Left)
	return now.Sub(rollout.Since)
}

// RolloutFailure returns the reason for which a rollout with unready objects has failed, or "" if it is still to be waited for.
func RolloutFailure(report health.Report, idle, timeout time.Duration) string {
	switch worst := report.Unready[0]; {
	case worst.Failed && worst.Ref.RunsOnce():
		return intent.ReasonJobFailed
	case worst.Failed || idle >= timeout:
		return intent.ReasonRolloutFailed
	}
	return ""
}

// HookTimeout returns how long a hook may run before the release is Stalled. It is 0 where none has been set.
func HookTimeout(desired *intent.Desired, action record.Action, run record.HookRun) time.Duration {
	if run.Event == helmrelease.HookTest && desired.TestTimeout > 0 {
		return desired.TestTimeout
	}
	return desired.OperationFor(action).HookTimeout
}

// UntilOverdue returns how long a hook may still run. A command that finds a hook running counts from watchedSince, when it first saw it.
func UntilOverdue(desired *intent.Desired, action record.Action, run record.HookRun, watchedSince, now time.Time) time.Duration {
	since := run.Since
	if desired.IsCommand() && watchedSince.After(since) {
		since = watchedSince
	}
	return since.Add(cmp.Or(HookTimeout(desired, action, run), time.Hour)).Sub(now)
}

// RetryEndsHook reports whether a request to retry deletes a hook that is still running.
func RetryEndsHook(desired *intent.Desired, action record.Action, run record.HookRun, now time.Time) bool {
	return now.Sub(run.Since) >= HookTimeout(desired, action, run)
}

// IsFailedJob reports whether a Job or Pod of the manifest has failed an operation. A retry, or the next revision, makes it again.
// Where the journal does not say which it was, it may be any.
func IsFailedJob(journal *record.Journal, ref kube.Ref) bool {
	failure := journal.Failure
	return failure != nil && failure.Reason == intent.ReasonJobFailed && ref.RunsOnce() && (failure.Job.Name == "" || failure.Job == ref)
}
