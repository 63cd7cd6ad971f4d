package apply

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/windvane-dev/windvane/internal/kube"
)

// TakenError says that an object of the manifest exists and is not the release's.
type TakenError struct {
	Ref kube.Ref
	// By is the release that has it; it is zero if the object has no owner.
	By kube.Release
}

func (e *TakenError) Error() string {
	if e.By.Name == "" {
		return fmt.Sprintf("%s already exists and belongs to no release", e.Ref)
	}
	return fmt.Sprintf("%s already exists and belongs to release %s", e.Ref, e.By)
}

// Presence is how much of a release is in the cluster.
type Presence uint8

// The degrees of presence.
const (
	Absent Presence = iota
	// Remnants are only such objects as an uninstall may leave.
	Remnants
	Running
)

// Check refuses objects that belong to another release, and those that have no
// owner unless mayTake allows them. It writes nothing.
func (t *Target) Check(ctx context.Context, objects []*Object, mayTake func(kube.Ref) bool) (Presence, error) {
	refs := Refs(objects)
	t.View.Follow(ctx, refs)
	absent := t.View.Absent(ctx, refs)
	var remnants, running atomic.Bool
	err := inParallel(objects, func(object *Object) error {
		if object.absent = absent.Has(object.Ref.ID()); object.absent {
			return nil
		}
		live, err := t.View.Confirmed(ctx, object.Ref)
		switch {
		case err != nil:
			return err
		case live == nil:
			object.absent = true
		case live.Release == t.Release:
			if live.Keep || MayHoldData(object.Ref) {
				remnants.Store(true)
			} else if !live.Deleting {
				running.Store(true)
			}
		case t.BelongsElsewhere(live):
			return &TakenError{object.Ref, live.Release}
		case !mayTake(object.Ref) && !t.MadeAsHook(live):
			return &TakenError{Ref: object.Ref}
		}
		return nil
	})
	switch {
	case running.Load():
		return Running, err
	case remnants.Load():
		return Remnants, err
	}
	return Absent, err
}

// HookRun returns the value of kube.HookRunAnnotation for a run of one of the release's hooks.
func (t *Target) HookRun(run string) string { return t.Release.String() + "/" + run }

// MadeAsHook reports whether Windvane made an object as a hook of the release.
func (t *Target) MadeAsHook(live *kube.Live) bool {
	return strings.HasPrefix(live.HookRun, t.HookRun(""))
}
