package hook

import (
	"cmp"
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

const (
	schedulingGate = "windvane.dev/hook"
	// shortestTTL gives the outcome of a Job whose TTL cannot be withheld the time to be seen.
	shortestTTL = 60

	whyQueued = "a queue such as Kueue, or a policy, decides when it starts"
)

// obstacle is what keeps a Job or Pod from being held back.
type obstacle struct {
	// why is a clause. It is empty if nothing does.
	why string
	// unchangeable says that the object cannot be changed once it exists, so its TTL cannot be withheld either.
	unchangeable bool
}

// start creates a step's object. A Job or Pod is made in the safest form that the cluster takes, and at worst as Helm would make it.
func (r *Runner) start(ctx context.Context, object *apply.Object, run *record.HookRun) (*kube.Live, error) {
	if !object.Ref.RunsOnce() {
		return r.write(ctx, object)
	}
	found, err := r.obstacleTo(ctx, object, *run)
	if err != nil {
		return nil, err
	}
	var live *kube.Live
	for _, form := range formsOf(object, found) {
		run.Cleanup.TTL = nil
		if form.TTL() == nil {
			run.Cleanup.TTL = object.TTL()
		}
		if isHeld(form) {
			live, err = r.write(ctx, form)
		} else {
			live, err = r.writeUnheld(ctx, form, *run)
		}
		refusal, refused := errors.AsType[*apply.RefusedError](err)
		if !refused || !apply.MayBePolicy(err) {
			break
		}
		found.why = cmp.Or(found.why, refusal.Cause.Error())
	}
	if err == nil && !live.Held {
		r.Unheld(object.Ref, cmp.Or(found.why, whyQueued))
	}
	return live, err
}

func (r *Runner) obstacleTo(ctx context.Context, object *apply.Object, run record.HookRun) (found obstacle, err error) {
	node, _ := object.Field("spec", "nodeName").(string)
	queue, _ := object.Field("metadata", "labels", kube.QueueLabel).(string)
	switch {
	case run.Unchangeable:
		return obstacle{"the cluster refuses the change that would let it go", true}, nil
	case object.Field("spec", "suspend") == true:
		found.why = "the chart suspends it, for someone else to start"
	case node != "":
		found.why = "it names its node, and so passes the scheduler by"
	case !object.Ref.Is(kube.Job): // a Pod's queue has a gate of its own
	case queue != "":
		found.why = whyQueued
	default:
		// A Job that is sent suspended does not show that others would have suspended it too.
		if queued, err := r.Target.View.WouldQueue(ctx, object.Ref, object.Body); err != nil {
			return found, err
		} else if queued {
			found.why = whyQueued
		}
	}
	if may, err := r.Target.View.MayChange(ctx, object.Ref); !may {
		return obstacle{"the account may neither patch nor update it", true}, err
	}
	return found, nil
}

// formsOf returns the ways to create a Job or Pod, the safest first and the chart's own last.
func formsOf(object *apply.Object, found obstacle) (forms []*apply.Object) {
	if found.why == "" {
		forms = append(forms, held(object))
	}
	ttl := object.TTL()
	if ttl != nil && !found.unchangeable {
		forms = append(forms, object.WithTTL(nil))
	}
	if ttl != nil && *ttl < shortestTTL {
		forms = append(forms, object.WithTTL(new(int64(shortestTTL))))
	}
	return append(forms, object)
}

// held returns a copy of a Job or Pod that cannot start, nor be removed by a TTL.
func held(object *apply.Object) *apply.Object {
	object = object.WithTTL(nil)
	if object.Ref.Is(kube.Job) {
		object.Set(true, "spec", "suspend")
	} else {
		gates, _ := object.Field("spec", "schedulingGates").([]any)
		object.Set(append(gates, map[string]any{"name": schedulingGate}), "spec", "schedulingGates")
	}
	object.Set("true", "metadata", "annotations", kube.HeldAnnotation)
	return object
}

func isHeld(object *apply.Object) bool {
	return object.Field("metadata", "annotations", kube.HeldAnnotation) != nil
}

// writeUnheld journals the run before it creates a Job or Pod that may start at once. A successor
// then looks for it whatever the inputs have become, and a process whose journal is stale gets no further.
func (r *Runner) writeUnheld(ctx context.Context, object *apply.Object, run record.HookRun) (*kube.Live, error) {
	// One that others made is in no watch, and waiting for it must not write the journal at each look.
	if live, _ := r.Target.View.Look(ctx, object.Ref); live != nil {
		return nil, apierrors.NewAlreadyExists(schema.GroupResource{Group: object.Ref.Group, Resource: object.Ref.Kind}, object.Ref.Name)
	}
	if ttl := object.TTL(); ttl != nil {
		run.Expires = time.Now().UTC().Add(time.Duration(*ttl) * time.Second)
	}
	r.note(run)
	if err := r.save(ctx); err != nil {
		return nil, err
	}
	live, err := r.write(ctx, object)
	if kube.IsRefusal(err) || apierrors.IsAlreadyExists(err) {
		r.note(neverMade(run))
	}
	return live, err
}

// release lets the very Job or Pod that live describes start. If the cluster refuses
// that, the run is withdrawn: it has done nothing, and its next attempt is not held.
func (r *Runner) release(ctx context.Context, run *record.HookRun, live *kube.Live) error {
	spec := map[string]any{"suspend": false}
	if run.Ref.Is(kube.Pod) {
		spec = map[string]any{"schedulingGates": []map[string]string{{"name": schedulingGate, "$patch": "delete"}}}
	}
	_, refusal := r.Target.View.Write(ctx, run.Ref, kube.Write{Patch: types.StrategicMergePatchType, Body: map[string]any{
		"metadata": map[string]any{"uid": live.UID, "annotations": map[string]any{kube.HeldAnnotation: nil}},
		"spec":     spec,
	}})
	if refusal == nil {
		return nil
	}
	switch now, err := r.Target.View.Fresh(ctx, run.Ref); {
	case err != nil:
		return err
	case now == nil || now.UID != live.UID || !now.Held:
		return nil // the next look finds it gone, or started
	case !kube.IsRefusal(refusal):
		return apply.Explain(run.Ref, refusal)
	}
	r.withdraw(run)
	run.Unchangeable = true
	r.Unheld(run.Ref, "the change that lets it go was refused: "+refusal.Error())
	return nil
}
