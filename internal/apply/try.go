package apply

import (
	"context"
	"errors"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/windvane-dev/windvane/internal/kube"
)

// DryRunning returns a Target whose every write and deletion is a dry run.
func (t *Target) DryRunning() *Target {
	client := *t.View.Client
	client.DryRunning = true
	return &Target{View: t.View.Watcher.View(&client), Release: t.Release, Marks: t.Marks, Ignore: t.Ignore, Recreate: t.Recreate, KeepData: t.KeepData}
}

// Change is an object that a new revision would write.
type Change struct {
	Object *Object
	Exists bool
}

// Changes returns those of a checked manifest's objects that differ from how the deployed revision left them.
func (t *Target) Changes(ctx context.Context, objects []*Object, deployed Applied) (changes []Change, err error) {
	for _, object := range objects {
		live := object.checked
		if live == nil && !object.absent {
			if live, err = t.View.Confirmed(ctx, object.Ref); err != nil {
				return nil, err
			}
		}
		if _, stands := (knownWrites{before: deployed[object.Ref.ID()]}).standing(object, live); !stands {
			changes = append(changes, Change{object, live != nil})
		}
	}
	return changes, nil
}

// Trier returns a function that takes one object of a manifest through all that Apply would do to it. t must be dry-running.
func (t *Target) Trier(manifest []*Object, revision int, former Former) func(context.Context, *Object) error {
	w := t.newWriter(manifest, false)
	w.revision, w.former, w.previewing = revision, former, true
	return func(ctx context.Context, object *Object) error {
		_, err := w.apply(ctx, object, knownWrites{})
		if _, wouldBeRemade := errors.AsType[*kube.Wait](err); wouldBeRemade {
			_, err = t.TryCreating(ctx, object)
		}
		return Explain(object.Ref, err)
	}
}

// heldByNamesake matches the refusals that end when an object's earlier copy is deleted.
var heldByNamesake = regexp.MustCompile(`exceeded quota|already allocated`)

// TryCreating asks whether an object would be accepted as a new one. It returns what has its name now, if anything.
func (t *Target) TryCreating(ctx context.Context, object *Object) (namesake *kube.Live, err error) {
	_, refusal := t.View.DryRun(ctx, object.Ref, kube.Write{Body: object.Body})
	// "Already exists" comes after validation and admission, so it says that those have passed.
	exists := apierrors.IsAlreadyExists(refusal)
	if refusal == nil || (!exists && !heldByNamesake.MatchString(refusal.Error())) {
		return nil, refusal
	}
	namesake, err = t.View.Look(ctx, object.Ref)
	if namesake == nil && !exists {
		return nil, refusal
	}
	return namesake, err
}
