// Package hook runs a chart's hooks with Helm's meaning, and each Job or Pod
// exactly once: it is created held back, its UID is journalled, and only then
// is it let go. Its outcome is journalled before anything may delete it.
package hook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/health"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// Runner advances the hooks of one operation. It never waits: it returns a
// *RunningError or a *kube.Wait, and is called again.
type Runner struct {
	Target  *apply.Target
	Journal *record.Journal
	// Record is the UID of the record that holds the journal.
	Record types.UID
	// Save writes the journal, and fails if another writer has been first.
	Save func(context.Context) error
	// Reused is told of a hook that exists already, and is left as it is.
	Reused func(kube.Ref)

	unsaved bool
}

// RunningError says that a hook's Job or Pod has no outcome yet.
type RunningError struct {
	Run  record.HookRun
	Live *kube.Live
}

func (e *RunningError) Error() string { return "waiting for " + Describe(e.Run) }

// FailedError says that a hook failed, or vanished with no outcome. The journal
// has been told but not saved, so that the caller can record the failure in the same write.
type FailedError struct {
	Run record.HookRun
	// Cause is empty if the outcome is unknown.
	Cause string
}

func (e *FailedError) Error() string {
	if e.Run.State == record.HookUnknown {
		return Describe(e.Run) + " was deleted before its outcome was known"
	}
	return Describe(e.Run) + " failed: " + e.Cause
}

// Describe names a run as messages do.
func Describe(run record.HookRun) string { return fmt.Sprintf("%s hook %s", run.Event, run.Ref) }

// Run takes an event's steps in turn. It returns nil once all have succeeded and been cleaned up after.
func (r *Runner) Run(ctx context.Context, steps []Step) error {
	for _, step := range steps {
		if err := r.advance(ctx, step); err != nil {
			if _, waits := errors.AsType[*kube.Wait](err); waits {
				return cmp.Or(r.flush(ctx), err)
			}
			return err
		}
	}
	if len(steps) == 0 {
		return nil
	}
	return r.cleanUp(ctx, func(run record.HookRun) bool { return run.Event == steps[0].Event })
}

func (r *Runner) flush(ctx context.Context) error {
	if !r.unsaved {
		return nil
	}
	return r.save(ctx)
}

func (r *Runner) save(ctx context.Context) error {
	r.unsaved = false
	return r.Save(ctx)
}

func (r *Runner) find(event helmrelease.HookEvent, index int) *record.HookRun {
	i := slices.IndexFunc(r.Journal.Hooks, func(run record.HookRun) bool { return run.Event == event && run.Step == index })
	if i < 0 {
		return nil
	}
	return &r.Journal.Hooks[i]
}

func (r *Runner) advance(ctx context.Context, step Step) error {
	run := r.find(step.Event, step.Index)
	if run == nil || run.State == record.HookWithdrawn {
		next := record.HookRun{Event: step.Event, Step: step.Index, Attempt: 1, Since: time.Now().UTC()}
		if run != nil {
			if err := r.Tidy(ctx); err != nil {
				return err
			}
			next.Attempt = run.Attempt + 1
		}
		if err := r.create(ctx, step, &next); err != nil {
			return err
		}
		if run == nil {
			r.Journal.Hooks = append(r.Journal.Hooks, next)
			run = r.find(step.Event, step.Index)
		}
		*run, r.unsaved = next, true
	}
	if run.State == record.HookStarted {
		if err := r.flush(ctx); err != nil {
			return err
		}
		return r.follow(ctx, run)
	}
	if run.State != record.HookSucceeded {
		return &FailedError{Run: *run, Cause: "it ended in failure"}
	}
	return nil
}

// follow lets a journalled Job or Pod start, and takes its outcome.
func (r *Runner) follow(ctx context.Context, run *record.HookRun) error {
	live, err := r.look(ctx, run)
	if err != nil {
		return err
	}
	switch run.State {
	case record.HookUnknown:
		return &FailedError{Run: *run}
	case record.HookFailed:
		return &FailedError{Run: *run, Cause: health.ExitReason(ctx, r.Target.View, run.Ref, live)}
	case record.HookSucceeded:
		return r.save(ctx)
	default:
		if live.Held && !live.Deleting {
			err = r.release(ctx, run.Ref, live)
		}
		return cmp.Or[error](err, &RunningError{*run, live})
	}
}

// look notes in run what has become of its Job or Pod.
func (r *Runner) look(ctx context.Context, run *record.HookRun) (*kube.Live, error) {
	live, err := r.object(ctx, *run)
	switch {
	case err != nil:
		return nil, err
	case live == nil:
		run.State = record.HookUnknown
	case live.Deleting && run.Ref.Is(kube.Pod): // how it exits when told to stop says nothing of its work
		return live, nil
	case live.Readiness.Run == kube.Succeeded:
		run.State = record.HookSucceeded
	case live.Readiness.Run == kube.Failed:
		repeatable, err := health.MayRerun(ctx, r.Target.View, run.Ref, live)
		if err != nil {
			return nil, err
		}
		run.State, run.Repeatable = record.HookFailed, repeatable
	default:
		return live, nil
	}
	r.unsaved = true
	return live, nil
}

// object returns the very object of a run, or nil if that is gone.
func (r *Runner) object(ctx context.Context, run record.HookRun) (*kube.Live, error) {
	isRun := func(live *kube.Live) bool { return live != nil && live.UID == run.UID && r.Target.MadeAsHook(live) }
	live, err := r.Target.View.Object(ctx, run.Ref)
	if err == nil && !isRun(live) {
		live, err = r.Target.View.Fresh(ctx, run.Ref)
	}
	if err != nil || !isRun(live) {
		return nil, err
	}
	return live, nil
}
