package hook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/health"
	"github.com/windvane-dev/windvane/internal/kube"
)

// othersTurn is the time that another release has to start its hook of the same name, or to take its outcome.
const othersTurn = 10 * time.Second

// treatment is what becomes of an object that has a hook's name.
type treatment uint8

const (
	replace treatment = iota
	overwrite
	reuse
)

// ErrAlreadyRan is the refusal of a hook whose earlier Job or Pod has succeeded, and may not be replaced.
var ErrAlreadyRan = errors.New("it has run before, and its delete policy forbids replacing it")

// treatmentOf decides about an object that is in a hook's way.
func (r *Runner) treatmentOf(ctx context.Context, step Step, ref kube.Ref, live *kube.Live) (treatment, error) {
	if err := r.awaitVacancy(ctx, ref, live); err != nil {
		return 0, err
	}
	leftOver := live.IsHook || r.Target.MadeAsHook(live)
	switch {
	case step.replacesExisting():
		return replace, nil
	case ref.Is(kube.CRD):
		return overwrite, nil
	case !leftOver && (ref.RunsOnce() || live.Release != r.Target.Release):
		return 0, &apply.RefusedError{Ref: ref, Cause: errors.New("it already exists, and is no hook")}
	case !ref.RunsOnce() && step.ForbidsReplacing():
		return reuse, nil
	case !ref.RunsOnce():
		return overwrite, nil
	case step.ForbidsReplacing() && live.Readiness.Run == kube.Succeeded && step.Event != helmrelease.HookTest:
		return 0, &apply.RefusedError{Ref: ref, Cause: ErrAlreadyRan}
	}
	return replace, nil
}

// awaitVacancy returns an error while an object is being deleted, belongs to another release, or is still running.
func (r *Runner) awaitVacancy(ctx context.Context, ref kube.Ref, live *kube.Live) error {
	switch {
	case live.Deleting:
		_, err := r.Target.FreeClaim(ctx, ref)
		return cmp.Or[error](err, &kube.Wait{For: "the earlier " + ref.String() + " to be deleted", Poll: foreignPoll})
	case r.Target.BelongsElsewhere(live):
		return &apply.RefusedError{Ref: ref, Cause: fmt.Errorf("it belongs to release %s", live.Release)}
	case !ref.RunsOnce():
		return nil
	case live.HookRun != "" && !r.Target.MadeAsHook(live) && time.Since(live.Written) < othersTurn:
		return &kube.Wait{For: "another release to be done with " + ref.String(), Poll: foreignPoll}
	}
	if running, err := health.IsRunning(ctx, r.Target.View, ref, live); err != nil || running {
		return cmp.Or[error](err, &kube.Wait{For: "the earlier " + ref.String() + " to end", Poll: foreignPoll})
	}
	return nil
}
