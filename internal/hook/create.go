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

// objectOf returns what a run of a step writes.
func (r *Runner) objectOf(step Step, run record.HookRun) *apply.Object {
	token, object := r.token(run), step.Object.Clone()
	object.GenerateName(token)
	// The garbage collector would take a delete hook from an owner that is being deleted.
	r.Target.Mark(object, step.Event != helmrelease.HookPreDelete && step.Event != helmrelease.HookPostDelete)
	object.Set(token, "metadata", "annotations", kube.HookRunAnnotation)
	return object
}

// create makes a step's object, or finds that this very run has made it, and fills run in.
func (r *Runner) create(ctx context.Context, step Step, run *record.HookRun) error {
	object := r.objectOf(step, *run)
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
			return r.overwrite(ctx, object, live)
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

func (r *Runner) overwrite(ctx context.Context, object *apply.Object, live *kube.Live) (*kube.Live, error) {
	written, err := r.Target.Put(ctx, object, live)
	if apply.HoldsData(object.Ref) && kube.IsDenied(err, "patch") { // Helm would have deleted it, and needs no such right
		r.Reused(object.Ref)
		return live, nil
	}
	return written, err
}

// Try asks whether a step's object would be accepted. With withNamesake,
// it also tries what would be done to an object that has its name now. t must be dry-running.
func Try(ctx context.Context, t *apply.Target, step Step, withNamesake bool) error {
	r := &Runner{Target: t, Reused: func(kube.Ref) {}}
	object := r.objectOf(step, record.HookRun{Event: step.Event, Step: step.Index})
	namesake, err := t.TryCreating(ctx, object)
	if apply.MayBePolicy(err) && object.Ref.RunsOnce() {
		// A run would begin with other forms of it, which a policy may take.
		forms := formsOf(object, obstacle{})
		for _, form := range forms[:len(forms)-1] {
			if found, refusal := t.TryCreating(ctx, form); refusal == nil {
				namesake, err = found, nil
				break
			}
		}
	}
	if err != nil || namesake == nil || !withNamesake {
		return apply.Explain(object.Ref, err)
	}
	chosen, err := r.treatmentOf(ctx, step, object.Ref, namesake)
	switch {
	case err != nil:
	case chosen == overwrite:
		_, err = r.overwrite(ctx, object, namesake)
	case chosen == replace:
		err = t.View.Delete(ctx, object.Ref, namesake)
	}
	return apply.Explain(object.Ref, err)
}
