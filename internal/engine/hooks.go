package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/health"
	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// explainAfter is how long a workload may take before its Pods are watched for an explanation.
const explainAfter = 2 * time.Second

func (s *step) runner(revision *record.Revision) *hook.Runner {
	runner := &hook.Runner{Target: s.target, Journal: revision.Journal, Save: func(ctx context.Context) error { return s.save(ctx, revision) }}
	runner.Reused = func(ref kube.Ref) {
		s.tell(ReasonKept, "Kept as it is: hook "+ref.String()+" (it exists, and may hold data, or its delete policy forbids replacing it).")
	}
	runner.Unheld, runner.TTLRefused, runner.Seen = s.noteUnheld, s.noteTTLRefused, s.showHook
	if revision.Live != nil {
		runner.Record = revision.Live.UID
	}
	return runner
}

// noteUnheld speaks once for a revision, whose hooks are mostly alike.
func (s *step) noteUnheld(ref kube.Ref, why string) {
	if !s.head.saidUnheld {
		s.head.saidUnheld = true
		s.tell(ReasonHookNotHeld, fmt.Sprintf("Hook %s is run as Helm would run it, and is still rejoined after a crash. It cannot be held back: %s.", ref, why))
	}
}

func (s *step) noteTTLRefused(refusal *apply.TTLRefusedError) {
	if s.head.withoutTTL == nil {
		s.head.withoutTTL = map[types.UID]bool{}
	}
	s.head.withoutTTL[refusal.UID] = true
	s.warn(ReasonKept, fmt.Sprintf("%v. It stays until it is replaced or deleted.", refusal))
}

// runEvent runs the hooks of an event of the revision's own record, and then moves to the next phase.
func (s *step) runEvent(ctx context.Context, revision *record.Revision, event helmrelease.HookEvent) error {
	content, err := s.trustedContent(ctx, revision)
	if err != nil {
		return err
	}
	return s.runHooks(ctx, revision, content.Hooks, event)
}

func (s *step) runHooks(ctx context.Context, revision *record.Revision, hooks []*helmrelease.Hook, event helmrelease.HookEvent) error {
	steps, err := s.hookSteps(ctx, revision.Journal.Action, hooks, event, nil)
	if err == nil {
		err = s.runner(revision).Run(ctx, steps)
	}
	if err != nil {
		return err
	}
	s.nextPhase(revision)
	if len(steps) > 0 && revision.Journal.Phase == record.Apply {
		return s.save(ctx, revision) // from here on, install hooks carry over to a new revision
	}
	return nil
}

func (s *step) runTests(ctx context.Context, revision *record.Revision) error {
	if s.desired.Tests == NoTests || revision.Journal.Action == record.Rollback {
		s.nextPhase(revision)
		return nil
	}
	err := s.runEvent(ctx, revision, helmrelease.HookTest)
	failed, ok := errors.AsType[*hook.FailedError](err)
	if !ok || s.desired.Tests == RequireTests || failed.Run.State == record.HookUnknown {
		return err
	}
	if err := s.save(ctx, revision); err != nil {
		return err
	}
	if err := s.runner(revision).Abandon(ctx); err != nil {
		return err
	}
	s.warn(ReasonTestFailed, failed.Error()+".")
	s.nextPhase(revision)
	return nil
}

// unskipped leaves out the tests that are not to run.
func (s *step) unskipped(hooks []*helmrelease.Hook, event helmrelease.HookEvent) []*helmrelease.Hook {
	if skip := s.desired.SkipTest; skip != nil && event == helmrelease.HookTest {
		return slices.DeleteFunc(slices.Clone(hooks), func(h *helmrelease.Hook) bool { return skip(h.Name) })
	}
	return hooks
}

// noteLastRuns copies the journal's runs to the hooks of the record in hand, for its next change of status to write.
func (s *step) noteLastRuns(ctx context.Context, revision *record.Revision) error {
	if revision.Journal == nil || len(revision.Journal.Hooks) == 0 {
		return nil
	}
	content, err := s.content(ctx, revision)
	if isUnusable(err) {
		return nil
	} else if err != nil {
		return err
	}
	p := s.plans[revision.Live.UID]
	p.content = p.payload.SetLastRuns(content, hook.LastRuns(revision.Journal.Hooks, func(event helmrelease.HookEvent) []*helmrelease.Hook {
		return s.unskipped(content.Hooks, event)
	}))
	return nil
}

// hookTimeout is 0 where none has been set.
func (s *step) hookTimeout(revision *record.Revision, run record.HookRun) time.Duration {
	if run.Event == helmrelease.HookTest && s.desired.TestTimeout > 0 {
		return s.desired.TestTimeout
	}
	return s.desired.OperationFor(revision.Journal.Action).HookTimeout
}

// timeLeft returns how long a hook may still run before it is overdue.
func (s *step) timeLeft(revision *record.Revision, run record.HookRun) time.Duration {
	return time.Until(run.Since.Add(cmp.Or(s.hookTimeout(revision, run), time.Hour)))
}

// hookVerdict reports a running hook. It is never deleted for being late: its true outcome is used.
func (s *step) hookVerdict(ctx context.Context, revision *record.Revision, running *hook.RunningError) *Verdict {
	run := running.Run
	s.out.Hook = &run.Ref
	verdict := working(ReasonProgressing, fmt.Sprintf("Revision %d is waiting for %s", revision.Number, hook.Describe(run)))
	left := s.timeLeft(revision, run)
	overdue := left <= 0
	if overdue {
		verdict = stalled(ReasonHookOverdue, hook.Describe(run)+" has outlasted the timeout, and is still waited for")
	} else {
		verdict.sooner(left)
	}
	trouble := running.Live.Readiness.Message
	if age := time.Since(run.Since); age < explainAfter {
		trouble = ""
		verdict.sooner(explainAfter - age)
	} else if running.Live.Suspended {
		trouble = "it is suspended, and waits for its queue or a person to start it"
	} else if !running.Live.Readiness.Stuck {
		trouble = s.checker.Explain(ctx, s.view, run.Ref, running.Live).Text
	}
	if trouble != "" {
		verdict.Message += ": " + trouble
	}
	verdict.Message += "."
	if overdue {
		if !s.lacksLogs(ctx, run.Ref) {
			verdict.suggest("see", s.desired.kubectl("logs", run.Ref))
		}
		verdict.suggest("to delete it and run it again", s.desired.Remedies.Retry)
		if s.desired.Deletion != nil {
			s.desired.withWaysOut(verdict, true)
		}
	}
	return verdict
}

// join waits for a revision's running hook, and starts no other. It returns no verdict once none runs.
func (s *step) join(ctx context.Context, revision *record.Revision) (*Verdict, error) {
	err := s.runner(revision).Join(ctx)
	running, ok := errors.AsType[*hook.RunningError](err)
	if !ok {
		return nil, err
	}
	verdict := s.hookVerdict(ctx, revision, running)
	if running.Live.Readiness.Pods != "" && running.Live.Readiness.Run == kube.Unstarted {
		verdict.sooner(health.PodlessAfter / 2) // no event says that a Job will never have a Pod
	}
	if beat := revision.Journal.Holder.Heartbeat; s.seen.holds(revision) && !beat.IsZero() {
		if verdict.sooner(heartbeatEvery); time.Since(beat) >= heartbeatEvery {
			return verdict, s.save(ctx, revision)
		}
	}
	return verdict, nil
}

// abandon ends an operation that will not go on, once its running hook has ended.
func (s *step) abandon(ctx context.Context, revision *record.Revision) (*Verdict, error) {
	if verdict, err := s.join(ctx, revision); verdict != nil || err != nil {
		return verdict, err
	}
	if err := s.runner(revision).Abandon(ctx); err != nil {
		return nil, err
	}
	revision.Journal.Abandoned = true
	if revision.Status == common.StatusFailed {
		return nil, s.setStatus(ctx, revision, common.StatusFailed, "") // for the outcome of a hook that has ended since
	}
	return nil, s.setStatus(ctx, revision, common.StatusFailed, title(revision.Journal.Action)+" overtaken by a newer request")
}

func (s *step) tidyHooks(ctx context.Context, revision *record.Revision) error {
	if err := s.runner(revision).Tidy(ctx); err != nil {
		return err
	}
	return s.save(ctx, revision)
}
