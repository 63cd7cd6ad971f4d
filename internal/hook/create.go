package hook

import (
	"cmp"
	"context"
	"fmt"
	"time"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// foreignPoll is for hooks that others made, which lack the label that the watches select.
const foreignPoll = time.Second

// token marks the object of a run, so that a successor knows it before the journal has its UID.
func (r *Runner) token(run record.HookRun) string {
	return r.Target.HookRun(fmt.Sprintf("%s/%s/%d/%d", r.Record, run.Event, run.Step, run.Attempt))
}

// create makes a step's object, or finds that this very run has made it, and fills run in.
func (r *Runner) create(ctx context.Context, step Step, run *record.HookRun) error {
	token := r.token(*run)
	object := step.Object.Clone()
	object.GenerateName(token)
	// The garbage collector would take a delete hook from an owner that is being deleted.
	r.Target.Mark(object, step.Event != helmrelease.HookPreDelete && step.Event != helmrelease.HookPostDelete)
	object.Set(token, "metadata", "annotations", kube.HookRunAnnotation)
	run.Ref = object.Ref
	run.Cleanup = record.HookCleanup{OnSuccess: step.hasPolicy(helmrelease.HookSucceeded), OnFailure: step.hasPolicy(helmrelease.HookFailed)}
	if object.Ref.RunsOnce() {
		run.State, run.Cleanup.TTL, run.Output = record.HookStarted, object.TTL(), step.output()
	}
	live, err := r.place(ctx, step, object, run)
	if err != nil {
		return err
	}
	run.UID, run.Expires = live.UID, time.Time{}
	if !object.Ref.RunsOnce() {
		run.State, run.Ended = record.HookSucceeded, time.Now().UTC()
	}
	return nil
}

// write creates an object whose name seems to be free.
func (r *Runner) write(ctx context.Context, object *apply.Object) (*kube.Live, error) {
	live, err := r.Target.View.Write(ctx, object.Ref, kube.Write{Body: object.Body})
	return live, apply.Explain(object.Ref, err)
}

func (r *Runner) place(ctx context.Context, step Step, object *apply.Object, run *record.HookRun) (*kube.Live, error) {
	view, ref := r.Target.View, object.Ref
	if err := apply.AwaitServed(ctx, view.Cluster, ref.GVK()); err != nil {
		return nil, err
	}
	live, err := view.Object(ctx, ref)
	if apierrors.IsForbidden(err) {
		err = nil // Helm only creates a hook that no policy deletes
	}
	for try := 0; err == nil && try < 3; try++ {
		if live == nil {
			if live, err = r.start(ctx, object, run); !apierrors.IsAlreadyExists(err) {
				return live, err
			}
		}
		if live, err = view.Fresh(ctx, ref); err != nil || live == nil {
			continue
		}
		if live.HookRun == r.token(*run) && !live.Deleting {
			return live, nil
		}
		var chosen treatment
		chosen, err = r.treatmentOf(ctx, step, ref, live)
		switch {
		case err != nil:
			return nil, err
		case chosen == overwrite:
			written, err := r.Target.Put(ctx, object, live)
			if apply.HoldsData(ref) && kube.IsDenied(err, "patch") { // Helm would have deleted it, and needs no such right
				r.Reused(ref)
				return live, nil
			}
			return written, err
		case chosen == reuse:
			r.Reused(ref)
			return live, nil
		}
		// Saving proves that the journal was current when the object was seen. A
		// process that has been frozen must not delete its successor's hook.
		if err = r.save(ctx); err == nil {
			err = apply.Explain(ref, view.Delete(ctx, ref, live))
		}
		live = nil
	}
	return nil, cmp.Or[error](err, &kube.Wait{For: "the earlier " + ref.String() + " to be deleted", Poll: foreignPoll})
}
