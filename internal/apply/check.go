package apply

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/windvane-dev/windvane/internal/bound"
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
	// Kept: there are only objects that every uninstall leaves.
	Kept
	// SomeData: there are only objects that an uninstall leaves if it keeps the data, and others are missing.
	SomeData
	Running
)

// Check refuses objects that belong to another release, and those that have no
// owner unless mayTake allows them. It writes nothing.
func (t *Target) Check(ctx context.Context, objects []*Object, mayTake func(kube.Ref, *kube.Live) (bool, error)) (Presence, error) {
	refs := Refs(objects)
	t.View.Follow(ctx, refs)
	absent := t.View.Absent(ctx, refs)
	var found [Running + 1]atomic.Bool
	err := bound.Each(objects, func(object *Object) error {
		var live *kube.Live
		var err error
		if !absent.Has(object.Ref.ID()) {
			live, err = t.View.Confirmed(ctx, object.Ref)
		}
		object.absent, object.checked = live == nil && err == nil, live
		found[t.presenceOf(object.Ref, live)].Store(true)
		switch {
		case err != nil || live == nil || t.Has(live) || t.MadeAsHook(live):
			return err
		case t.BelongsElsewhere(live):
			return &TakenError{object.Ref, live.Release}
		}
		if allowed, err := mayTake(object.Ref, live); allowed || err != nil {
			return err
		}
		return &TakenError{Ref: object.Ref}
	})
	switch {
	case found[Running].Load(), found[SomeData].Load() && !found[Absent].Load():
		return Running, err
	case found[SomeData].Load():
		return SomeData, err
	case found[Kept].Load():
		return Kept, err
	}
	return Absent, err
}

func (t *Target) presenceOf(ref kube.Ref, live *kube.Live) Presence {
	switch {
	case live == nil || !t.Has(live) || live.Deleting:
		return Absent
	case live.Keep || ref.Is(kube.CRD) || ref.Is(kube.Namespace): // those two stay while they are in use
		return Kept
	case MayHoldData(ref):
		return SomeData
	}
	return Running
}

// HookRun returns the value of kube.HookRunAnnotation for a run of one of the release's hooks.
func (t *Target) HookRun(run string) string { return t.Release.String() + "/" + run }

// MadeAsHook reports whether Windvane made an object as a hook of the release.
func (t *Target) MadeAsHook(live *kube.Live) bool {
	return strings.HasPrefix(live.HookRun, t.HookRun(""))
}
