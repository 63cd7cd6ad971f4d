// Package hook runs a chart's hooks with Helm's meaning, and each Job or Pod
// exactly once: it is created held back, its UID is journalled, and only then
// is it let go. Its outcome is journalled before anything may delete it. One that
// cannot be held back is journalled first, and found again by a token.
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
	// Unheld is told of a Job or Pod that cannot be held back, with a clause that says why.
	Unheld func(ref kube.Ref, why string)
	// TTLRefused is told of a Job that stays, since it cannot be given its TTL.
	TTLRefused func(*apply.TTLRefusedError)
	// Seen is shown a run's Job or Pod before it is let go, while it runs, and before it is cleaned up after. live is nil if that is gone.
	Seen func(ctx context.Context, run record.HookRun, live *kube.Live)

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

// note puts a run in the journal, in the place of its hook's earlier one.
func (r *Runner) note(run record.HookRun) {
	r.unsaved = true
	if earlier := r.find(run.Event, run.Step); earlier != nil {
		*earlier = run
		return
	}
	r.Journal.Hooks = append(r.Journal.Hooks, run)
}

// advance takes a step as far as it goes. A run that is withdrawn on the way is followed by the next attempt.
func (r *Runner) advance(ctx context.Context, step Step) error {
	for {
		var err error
		switch run := r.find(step.Event, step.Index); {
		case run == nil || run.State == record.HookWithdrawn:
			err = r.attempt(ctx, step, run)
		case run.State == record.HookStarted:
			err = r.follow(ctx, run)
		case run.State == record.HookSucceeded:
			return nil
		default:
			return &FailedError{Run: *run, Cause: "it ended in failure"}
		}
		if err != nil {
			return err
		}
	}
}

// attempt begins a step's next run. earlier is the one that was withdrawn, if any.
func (r *Runner) attempt(ctx context.Context, step Step, earlier *record.HookRun) error {
	next := record.HookRun{Event: step.Event, Step: step.Index, Attempt: 1, Since: time.Now().UTC()}
	if earlier != nil {
		if err := r.CleanUpFailed(ctx); err != nil {
			return err
		}
		next.Attempt, next.Unchangeable = earlier.Attempt, earlier.Unchangeable
		if earlier.UID != "" { // otherwise its creation may yet land, and is known by the same token
			next.Attempt++
		}
	}
	err := r.create(ctx, step, &next)
	if _, refused := errors.AsType[*apply.RefusedError](err); refused {
		next.Ended = time.Now().UTC()
		r.note(neverMade(next))
	} else if err == nil {
		r.note(next)
	}
	return err
}

// follow lets a Job or Pod start once it is journalled, and takes its outcome.
func (r *Runner) follow(ctx context.Context, run *record.HookRun) error {
	if err := r.flush(ctx); err != nil {
		return err
	}
	live, err := r.look(ctx, run)
	if err != nil {
		return err
	}
	switch run.State {
	case record.HookUnknown:
		return &FailedError{Run: *run}
	case record.HookFailed:
		return &FailedError{Run: *run, Cause: health.ExitReason(ctx, r.Target.View, run.Ref, live)}
	case record.HookSucceeded, record.HookWithdrawn:
		return r.save(ctx)
	default:
		err = r.flush(ctx)
		if err == nil && live.Held && !live.Deleting {
			err = r.release(ctx, run, live)
		}
		if err != nil || run.State == record.HookWithdrawn {
			return err
		}
		return &RunningError{*run, live}
	}
}

// look notes in run what has become of its Job or Pod.
func (r *Runner) look(ctx context.Context, run *record.HookRun) (*kube.Live, error) {
	live, err := r.object(ctx, *run)
	if err != nil {
		return nil, err
	}
	before := *run
	if live != nil {
		run.UID, run.Expires = live.UID, time.Time{}
	}
	switch {
	case live == nil && run.UID == "" && (run.Expires.IsZero() || time.Now().Before(run.Expires)):
		*run = neverMade(*run)
	case live == nil:
		run.State = record.HookUnknown
	case live.Deleting && run.Ref.Is(kube.Pod): // how it exits when told to stop says nothing of its work
	case health.HasSucceeded(ctx, r.Target.View, live):
		run.State, run.Ended = record.HookSucceeded, endOf(*run, live)
	case live.Readiness.Run == kube.Failed:
		repeatable, err := health.MayRerun(ctx, r.Target.View, run.Ref, live)
		if err != nil {
			return nil, err
		}
		run.State, run.Ended, run.Repeatable = record.HookFailed, endOf(*run, live), repeatable
	}
	r.unsaved = r.unsaved || *run != before
	r.Seen(ctx, *run, live)
	return live, nil
}

// neverMade returns a run whose object was not created after all.
func neverMade(run record.HookRun) record.HookRun {
	run.State, run.Cleanup, run.Expires = record.HookWithdrawn, record.HookCleanup{}, time.Time{}
	return run
}

// endOf returns when a run ended. It uses the object's last change, since a successor may see the outcome much later.
func endOf(run record.HookRun, live *kube.Live) time.Time {
	if !live.Readiness.Run.Ended() { // its Pod has, within the last second
		return time.Now().UTC()
	}
	if live.Written.Before(run.Since) { // it is in whole seconds, and by another clock
		return run.Since
	}
	return live.Written.UTC()
}

// object returns the very object of a run, or nil if that is gone.
func (r *Runner) object(ctx context.Context, run record.HookRun) (*kube.Live, error) {
	isRun := func(live *kube.Live) bool {
		if run.UID == "" {
			return live != nil && live.HookRun == r.token(run)
		}
		return live != nil && live.UID == run.UID && r.Target.MadeAsHook(live)
	}
	live, err := r.Target.View.Object(ctx, run.Ref)
	if err == nil && !isRun(live) {
		live, err = r.Target.View.Fresh(ctx, run.Ref)
	}
	if err != nil || !isRun(live) {
		return nil, err
	}
	return live, nil
}
