package execute

import (
	"context"
	"errors"
	"fmt"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/claim"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/health"
	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// explainAfter is how long a workload may take before its Pods are watched for an explanation.
const explainAfter = 2 * time.Second

func (e *Executor) runner(revision *record.Revision) *hook.Runner {
	runner := &hook.Runner{Target: e.Target, Journal: revision.Journal, Save: func(ctx context.Context) error { return e.Ledger.Save(ctx, revision) }}
	runner.Reused = func(ref kube.Ref) {
		e.Tell(intent.ReasonKept, "Kept as it is: hook "+ref.String()+" (it exists, and may hold data, or its delete policy forbids replacing it).")
	}
	runner.Unheld, runner.TTLRefused, runner.Seen = e.noteUnheld, e.noteTTLRefused, e.showHook
	if revision.Live != nil {
		runner.Record = revision.Live.UID
	}
	return runner
}

// noteUnheld reports only a revision's first such hook, since the rest mostly have the same cause.
func (e *Executor) noteUnheld(ref kube.Ref, why string) {
	if !e.head().reportedUnheld {
		e.head().reportedUnheld = true
		e.Tell(intent.ReasonHookNotHeld, fmt.Sprintf("Hook %s is run as Helm would run it, and is still rejoined after a crash. It cannot be held back: %s.", ref, why))
	}
}

func (e *Executor) noteTTLRefused(refusal *apply.TTLRefusedError) {
	if e.head().ttlRefused == nil {
		e.head().ttlRefused = map[types.UID]bool{}
	}
	e.head().ttlRefused[refusal.UID] = true
	e.Warn(intent.ReasonKept, fmt.Sprintf("%v. It stays until it is replaced or deleted.", refusal))
}

// runEvent runs the hooks of an event of the revision's own record, and then moves to the next phase.
func (e *Executor) runEvent(ctx context.Context, revision *record.Revision, event helmrelease.HookEvent) error {
	content, err := e.Planner.TrustedContent(ctx, revision)
	if err != nil {
		return err
	}
	return e.runHooks(ctx, revision, content.Hooks, event)
}

func (e *Executor) runHooks(ctx context.Context, revision *record.Revision, hooks []*helmrelease.Hook, event helmrelease.HookEvent) error {
	steps, err := e.Planner.HookSteps(ctx, revision.Journal.Action, hooks, event, nil)
	if err == nil {
		err = e.runner(revision).Run(ctx, steps)
	}
	if err != nil {
		return err
	}
	e.nextPhase(revision)
	if len(steps) > 0 && revision.Journal.Phase == record.Apply {
		return e.Ledger.Save(ctx, revision) // from here on, install hooks carry over to a new revision
	}
	return nil
}

func (e *Executor) runTests(ctx context.Context, revision *record.Revision) error {
	if e.Desired.Tests == intent.NoTests || revision.Journal.Action == record.Rollback {
		e.nextPhase(revision)
		return nil
	}
	err := e.runEvent(ctx, revision, helmrelease.HookTest)
	failed, ok := errors.AsType[*hook.FailedError](err)
	if !ok || e.Desired.Tests == intent.RequireTests || failed.Run.State == record.HookUnknown {
		return err
	}
	if err := e.Ledger.Save(ctx, revision); err != nil {
		return err
	}
	if err := e.runner(revision).Abandon(ctx); err != nil {
		return err
	}
	e.Warn(intent.ReasonTestFailed, failed.Error()+".")
	e.nextPhase(revision)
	return nil
}

// hookVerdict reports a running hook. It is never deleted for being late: its true outcome is used.
func (e *Executor) hookVerdict(ctx context.Context, revision *record.Revision, running *hook.RunningError) *intent.Verdict {
	run := running.Run
	e.Out.Hook = &run.Ref
	verdict := intent.NewWorking(intent.ReasonProgressing, fmt.Sprintf("Revision %d is waiting for %s", revision.Number, hook.Describe(run)))
	left := rules.UntilOverdue(e.Desired, revision.Journal.Action, run, e.Ledger.Head.Since, time.Now())
	overdue := left <= 0
	if overdue {
		verdict = intent.NewStalled(intent.ReasonHookOverdue, hook.Describe(run)+" has outlasted the timeout, and is still waited for")
	} else {
		verdict.Sooner(left)
	}
	cause := running.Live.Readiness.Message
	if age := time.Since(run.Since); age < explainAfter {
		cause = ""
		verdict.Sooner(explainAfter - age)
	} else if running.Live.Suspended {
		cause = "it is suspended, and waits for its queue or a person to start it"
	} else if !running.Live.Readiness.Stuck {
		cause = e.Checker.Explain(ctx, e.View, run.Ref, running.Live).Text
	}
	if cause != "" {
		verdict.Message += ": " + cause
	}
	verdict.Message += "."
	if overdue {
		if !e.lacksLogs(ctx, run.Ref) {
			verdict.Suggest("see", e.Desired.Kubectl("logs", run.Ref))
		}
		verdict.Suggest("to delete it and run it again", e.Desired.Remedies.Retry)
		if e.Desired.Deletion != nil {
			e.Desired.SuggestWaysOut(verdict, true)
		}
	}
	return verdict
}

// awaitRunningHook waits for a revision's running hook, and starts no other. It returns no verdict once none runs.
func (e *Executor) awaitRunningHook(ctx context.Context, revision *record.Revision) (*intent.Verdict, error) {
	err := e.runner(revision).FinishStarted(ctx)
	running, ok := errors.AsType[*hook.RunningError](err)
	if !ok {
		return nil, err
	}
	verdict := e.hookVerdict(ctx, revision, running)
	if running.Live.Readiness.Pods != "" && running.Live.Readiness.Run == kube.Unstarted {
		verdict.Sooner(health.PodlessAfter / 2) // no event says that a Job will never have a Pod
	}
	if beat := revision.Journal.Holder.Heartbeat; e.Seen.OwnsOperation(revision) && !beat.IsZero() {
		verdict.Sooner(claim.HeartbeatEvery)
		if time.Since(beat) >= claim.HeartbeatEvery {
			return verdict, e.Ledger.Save(ctx, revision)
		}
	}
	return verdict, nil
}

// abandon ends an operation that will not go on, once its running hook has ended.
func (e *Executor) abandon(ctx context.Context, revision *record.Revision) (*intent.Verdict, error) {
	if verdict, err := e.awaitRunningHook(ctx, revision); verdict != nil || err != nil {
		return verdict, err
	}
	if err := e.runner(revision).Abandon(ctx); err != nil {
		return nil, err
	}
	revision.Journal.Abandoned = true
	if revision.Status == common.StatusFailed {
		return nil, e.Ledger.SetStatus(ctx, revision, common.StatusFailed, "") // for the outcome of a hook that has ended since
	}
	return nil, e.Ledger.SetStatus(ctx, revision, common.StatusFailed, revision.Journal.Action.Title()+" overtaken by a newer request")
}

func (e *Executor) cleanUpHooks(ctx context.Context, revision *record.Revision) error {
	if err := e.runner(revision).CleanUpFailed(ctx); err != nil {
		return err
	}
	return e.Ledger.Save(ctx, revision)
}
