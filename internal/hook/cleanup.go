package hook

import (
	"cmp"
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/health"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// cleanUp applies the delete policy to the chosen runs that have ended, last
// first, and gives back TTLs. What it notes in the journal can be lost: doing
// it again changes nothing.
func (r *Runner) cleanUp(ctx context.Context, chosen func(record.HookRun) bool) error {
	for i, run := range slices.Backward(r.Journal.Hooks) {
		if !chosen(run) || run.State == record.HookStarted || run.Cleanup == (record.HookCleanup{}) {
			continue
		}
		remove := run.State == record.HookWithdrawn ||
			(run.State == record.HookSucceeded && run.Cleanup.OnSuccess) || (run.State == record.HookFailed && run.Cleanup.OnFailure)
		if remove || run.Cleanup.TTL != nil {
			if err := r.cleanUpAfter(ctx, run, remove); err != nil {
				return err
			}
		}
		r.Journal.Hooks[i].Cleanup = record.HookCleanup{}
	}
	return nil
}

func (r *Runner) cleanUpAfter(ctx context.Context, run record.HookRun, remove bool) error {
	if err := r.flush(ctx); err != nil {
		return err
	}
	live, err := r.object(ctx, run)
	if live != nil && run.Ref.RunsOnce() {
		r.Seen(ctx, run, live)
	}
	if live != nil && remove && run.Ref.RunsOnce() && run.State != record.HookSucceeded && (!live.Readiness.Run.Ended() || (live.Deleting && run.State == record.HookWithdrawn)) {
		return r.stop(ctx, run, live)
	} else if live == nil || live.Deleting {
		return err
	}
	if remove {
		return apply.Explain(run.Ref, r.Target.View.Delete(ctx, run.Ref, live))
	}
	_, err = r.Target.GiveTTL(ctx, run.Ref, live, *run.Cleanup.TTL, run.State == record.HookSucceeded)
	if refusal, ok := errors.AsType[*apply.TTLRefusedError](err); ok {
		r.TTLRefused(refusal)
		return nil
	}
	return err
}

// stop deletes a Job or Pod that may be at work, and returns a Wait until its
// Pods are gone: a replacement must not run beside them.
func (r *Runner) stop(ctx context.Context, run record.HookRun, live *kube.Live) error {
	if !live.Deleting {
		dependents := metav1.DeletePropagationForeground
		if run.Ref.Is(kube.Pod) || live.Held {
			dependents = metav1.DeletePropagationBackground
		}
		if err := r.Target.View.DeleteWith(ctx, run.Ref, live, dependents); err != nil {
			return apply.Explain(run.Ref, err)
		}
	}
	if left, err := r.object(ctx, run); left == nil {
		return err
	}
	return &kube.Wait{For: Describe(run) + " to stop"}
}

// CleanUpFailed cleans up after failed hooks. The event's earlier hooks stay, since a retry needs them.
func (r *Runner) CleanUpFailed(ctx context.Context) error {
	return r.cleanUp(ctx, func(run record.HookRun) bool {
		return run.State == record.HookFailed || run.State == record.HookWithdrawn
	})
}

// FinishStarted takes the outcome of the hook that has been started, and starts no
// other. One that cannot start, for want of its image or a node, is withdrawn.
// Without error, no hook runs any more and the journal says so.
func (r *Runner) FinishStarted(ctx context.Context) error {
	for i := range r.Journal.Hooks {
		run := &r.Journal.Hooks[i]
		if run.State != record.HookStarted {
			continue
		}
		live, err := r.look(ctx, run)
		if err != nil {
			return err
		} else if run.State != record.HookStarted {
			continue
		}
		if running, err := health.IsRunning(ctx, r.Target.View, run.Ref, live); err != nil {
			return err
		} else if running {
			return cmp.Or[error](r.flush(ctx), &RunningError{*run, live})
		}
		r.withdraw(run)
	}
	if err := r.flush(ctx); err != nil {
		return err
	}
	return r.cleanUp(ctx, func(run record.HookRun) bool { return run.State == record.HookWithdrawn })
}

// Withdraw calls off the runs that chosen picks, running or not, so that their hooks run again.
func (r *Runner) Withdraw(chosen func(record.HookRun) bool) {
	for i, run := range r.Journal.Hooks {
		if chosen(run) {
			r.withdraw(&r.Journal.Hooks[i])
		}
	}
}

func (r *Runner) withdraw(run *record.HookRun) {
	run.State, run.Cleanup, r.unsaved = record.HookWithdrawn, record.HookCleanup{OnFailure: true}, true
}

// Abandon cleans up after all hooks of an operation that will not go on. Call FinishStarted first.
func (r *Runner) Abandon(ctx context.Context) error {
	return r.cleanUp(ctx, func(record.HookRun) bool { return true })
}
