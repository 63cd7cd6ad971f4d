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

// Check refuses objects that belong to another release, and those that have no
// owner unless mayTake allows them. running says that the release has objects
// in the cluster beyond those that an uninstall leaves. It writes nothing.
func (t *Target) Check(ctx context.Context, objects []*Object, mayTake func(kube.Ref) bool) (running bool, err error) {
	t.View.Follow(ctx, Refs(objects))
	var found atomic.Bool
	err = inParallel(objects, func(object *Object) error {
		live, err := t.View.Confirmed(ctx, object.Ref)
		switch {
		case err != nil:
			return err
		case live == nil:
			object.absent = true
		case live.Release == t.Release:
			if !live.Keep && !live.Deleting && !MayHoldData(object.Ref) {
				found.Store(true)
			}
		case t.BelongsElsewhere(live):
			return &TakenError{object.Ref, live.Release}
		case !mayTake(object.Ref) && !t.MadeAsHook(live):
			return &TakenError{Ref: object.Ref}
		}
		return nil
	})
	return found.Load(), err
}

// HookRun returns the value of kube.HookRunAnnotation for a run of one of the release's hooks.
func (t *Target) HookRun(run string) string { return t.Release.String() + "/" + run }

// MadeAsHook reports whether Windvane made an object as a hook of the release.
func (t *Target) MadeAsHook(live *kube.Live) bool {
	return strings.HasPrefix(live.HookRun, t.HookRun(""))
}
