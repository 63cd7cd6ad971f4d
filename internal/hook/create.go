package hook

import (
	"cmp"
	"context"
	"fmt"
	"time"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

const (
	schedulingGate = "windvane.dev/hook"
	// foreignPoll is for hooks that others made, which lack the label that the watches select.
	foreignPoll = time.Second
	// shortestTTL gives the outcome of a Job that cannot be held the time to be seen.
	shortestTTL = 60
)

// create makes a step's object, or finds that this very run has made it, and fills run in.
func (r *Runner) create(ctx context.Context, step Step, run *record.HookRun) error {
	token := r.Target.HookRun(fmt.Sprintf("%s/%s/%d/%d", r.Record, step.Event, step.Index, run.Attempt))
	object := step.Object.Clone()
	object.GenerateName(token)
	// The garbage collector would take a delete hook from an owner that is being deleted.
	r.Target.Mark(object, step.Event != helmrelease.HookPreDelete && step.Event != helmrelease.HookPostDelete)
	object.Set(token, "metadata", "annotations", kube.HookRunAnnotation)
	run.Cleanup = record.HookCleanup{OnSuccess: step.hasPolicy(helmrelease.HookSucceeded), OnFailure: step.hasPolicy(helmrelease.HookFailed)}
	run.State = record.HookSucceeded
	if object.Ref.RunsOnce() {
		mayHold, err := r.Target.View.MayChange(ctx, object.Ref)
		if err != nil {
			return err
		}
		run.State = record.HookStarted
		if mayHold {
			run.Cleanup.TTL = hold(object)
		} else if ttl, ok := object.Field("spec", "ttlSecondsAfterFinished").(int64); ok {
			object.Set(max(ttl, shortestTTL), "spec", "ttlSecondsAfterFinished")
		}
		// Nothing else would keep a process that has been frozen from running it again.
		if object.Field("metadata", "annotations", kube.HeldAnnotation) == nil {
			if err := r.save(ctx); err != nil {
				return err
			}
		}
	}
	live, err := r.place(ctx, step, object, token)
	if err != nil {
		return err
	}
	run.Ref, run.UID = object.Ref, live.UID
	return nil
}

func (r *Runner) place(ctx context.Context, step Step, object *apply.Object, token string) (*kube.Live, error) {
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
			if live, err = view.Write(ctx, ref, kube.Write{Body: object.Body}); !apierrors.IsAlreadyExists(err) {
				return live, apply.Explain(ref, err)
			}
		}
		if live, err = view.Fresh(ctx, ref); err != nil || live == nil {
			continue
		}
		if live.HookRun == token && !live.Deleting {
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

// hold keeps a Job or Pod from starting, and a Job from being removed by its
// TTL, which it returns.
func hold(object *apply.Object) (ttl *int64) {
	if seconds, ok := object.Field("spec", "ttlSecondsAfterFinished").(int64); ok {
		object.Remove("spec", "ttlSecondsAfterFinished")
		ttl = &seconds
	}
	node, _ := object.Field("spec", "nodeName").(string)
	switch {
	case object.Field("spec", "suspend") == true, node != "":
		// It is for a queueing system to start, or bypasses the scheduler. A successor knows it by its token.
		return ttl
	case object.Ref.Is(kube.Job):
		object.Set(true, "spec", "suspend")
	default:
		gates, _ := object.Field("spec", "schedulingGates").([]any)
		object.Set(append(gates, map[string]any{"name": schedulingGate}), "spec", "schedulingGates")
	}
	object.Set("true", "metadata", "annotations", kube.HeldAnnotation)
	return ttl
}

// release lets a held Job or Pod start.
func (r *Runner) release(ctx context.Context, ref kube.Ref, live *kube.Live) error {
	spec := map[string]any{"suspend": false}
	if ref.Is(kube.Pod) {
		spec = map[string]any{"schedulingGates": []map[string]string{{"name": schedulingGate, "$patch": "delete"}}}
	}
	return r.patch(ctx, ref, live, spec)
}

// patch changes the spec of the very object that live describes, and marks it as no longer held.
func (r *Runner) patch(ctx context.Context, ref kube.Ref, live *kube.Live, spec map[string]any) error {
	_, err := r.Target.View.Write(ctx, ref, kube.Write{Patch: types.StrategicMergePatchType, Body: map[string]any{
		"metadata": map[string]any{"uid": live.UID, "annotations": map[string]any{kube.HeldAnnotation: nil}},
		"spec":     spec,
	}})
	if err == nil {
		return nil
	}
	if now, unseen := r.Target.View.Fresh(ctx, ref); unseen == nil && (now == nil || now.UID != live.UID) {
		return nil // the next look finds it gone
	}
	return apply.Explain(ref, err)
}
