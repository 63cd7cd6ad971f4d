package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// Drift is how an object differs from the manifest. It names fields, never their values.
type Drift struct {
	Ref     kube.Ref
	Missing bool
	Fields  []string
	// Manager is who last wrote to the object, if that is known.
	Manager string
	// Pointers lead to the fields that can be handed over, and ByProgram to those of them that a program has set.
	Pointers, ByProgram []string
	// Unmarked says that it lacks some of Windvane's marks.
	Unmarked bool
}

func (d *Drift) String() string {
	const named = 5
	if d.Missing {
		return d.Ref.String() + " was deleted"
	}
	text := d.Ref.String() + ": " + strings.Join(d.Fields[:min(len(d.Fields), named)], ", ")
	if len(d.Fields) > named {
		text += fmt.Sprintf(" and %d more", len(d.Fields)-named)
	}
	if d.Manager == "" {
		return text + " changed"
	}
	return text + " changed by " + d.Manager
}

// Inspector compares and repairs single objects of a stamped manifest.
type Inspector struct{ w *writer }

// Inspector returns an Inspector for the manifest that was last applied. It leaves alone what shared hands over.
func (t *Target) Inspector(manifest []*Object, shared map[kube.Ref]record.SharedFields) Inspector {
	w := t.newWriter(manifest, true)
	w.shared = shared
	return Inspector{w}
}

// Previewer returns an Inspector for a manifest that is still to be applied.
func (t *Target) Previewer(manifest []*Object, former Former) Inspector {
	w := t.newWriter(manifest, false)
	w.former, w.previewing = former, true
	return Inspector{w}
}

// Preview is an object as it is, and as applying the manifest would leave it.
// Neither has the fields that the API server or Windvane keep for themselves.
type Preview struct {
	// Live and Before are nil if the object does not exist; After then is the manifest's.
	Live          *kube.Live
	Before, After map[string]any
	// Recreated says that it would be deleted and made again. After is the manifest's then too.
	Recreated bool
	// Estimated says that After was worked out here, and not by the API server.
	Estimated bool

	managers []metav1.ManagedFieldsEntry
	filled   []string
	// torn says that Before and After stem from different versions of the object.
	torn bool
}

// Preview asks the API server what applying the object would give. It changes nothing.
func (i Inspector) Preview(ctx context.Context, object *Object) (Preview, error) {
	for try := 1; ; try++ {
		// What someone writes between the read and the dry run would look like the manifest's doing.
		preview, err := i.preview(ctx, object, false)
		if torn := apierrors.IsConflict(err) || (err == nil && preview.torn); !torn || try == conflictTries {
			return preview, err
		}
	}
}

// Estimate is Preview for an account that may not dry-run. It cannot see what the API server would add or refuse.
func (i Inspector) Estimate(ctx context.Context, object *Object) (Preview, error) {
	preview, err := i.preview(ctx, object, true)
	preview.Estimated = true
	return preview, err
}

func (i Inspector) preview(ctx context.Context, object *Object, estimate bool) (Preview, error) {
	current := &liveBody{view: i.w.View, ref: object.Ref, live: &kube.Live{}}
	before, err := current.read(ctx)
	if before == nil {
		return Preview{After: essence(object.Clone().Body)}, err
	}
	preview := Preview{Live: current.live, managers: before.GetManagedFields(), Before: essence(before.DeepCopy().Object)}
	if i.w.BelongsElsewhere(current.live) || current.live.Deleting || (i.w.repairing && i.w.IsHookCopy(current.live)) {
		preview.After = preview.Before
		return preview, nil
	}
	if stuck, err := i.w.needsAnAddress(ctx, object, current.live); stuck || err != nil {
		return i.asRecreated(preview, object, cmp.Or(err, immutableError(object.Ref, []string{"spec.clusterIP"})), stuck)
	}
	var after map[string]any
	if estimate {
		after, err = i.w.estimate(ctx, object, current)
		preview.After = essence(after)
		return preview, err
	}
	err = i.w.send(ctx, object, current, func(write kube.Write) (err error) {
		if body, ok := write.Body.(map[string]any); ok {
			// A dry run overwrites nothing, so it need not fail whenever a controller writes the object's status.
			unstructured.RemoveNestedField(body, "metadata", "resourceVersion")
		}
		after, err = i.w.View.DryRun(ctx, object.Ref, write)
		return err
	})
	if err != nil {
		return i.asRecreated(preview, object, Explain(object.Ref, err), !i.w.repairing && i.w.Recreate && i.w.cannotChange(ctx, object, err))
	} else if after == nil {
		after = before.Object
	}
	preview.torn = field(after, "metadata", "resourceVersion") != before.GetResourceVersion()
	preview.After, preview.filled = essence(after), current.filled
	return preview, nil
}

// asRecreated returns the preview of an object that would be deleted and made again, if it is so and may be. Otherwise it returns refusal.
func (i Inspector) asRecreated(preview Preview, object *Object, refusal error, cannotChange bool) (Preview, error) {
	if !cannotChange || i.w.repairing || !i.w.mayRecreate(object.Ref, preview.Live) {
		return preview, refusal
	}
	return preview.AsRecreated(object), nil
}

// AsRecreated returns the preview of deleting the live object, and making object in its place.
func (p Preview) AsRecreated(object *Object) Preview {
	p.After, p.Recreated = essence(object.Clone().Body), true
	return p
}

// Inspection is what Inspect found.
type Inspection struct {
	// Drift is nil if there is none.
	Drift *Drift
	// Live is nil if the object does not exist.
	Live *kube.Live
	// Filled points to what the manifest leaves to others: empty fields that they have filled, or all of an object that a hook has replaced.
	Filled []string
}

// Inspect compares an object with the manifest.
func (i Inspector) Inspect(ctx context.Context, object *Object) (Inspection, error) {
	preview, err := i.Preview(ctx, object)
	found := Inspection{Live: preview.Live, Filled: preview.filled}
	switch {
	case slices.Contains(ignoredPaths(i.w.Ignore, object), ""):
	case err != nil:
		return Inspection{}, err
	case preview.Live == nil:
		found.Drift = &Drift{Ref: object.Ref, Missing: true}
	case i.w.IsHookCopy(preview.Live):
		found.Filled = []string{WholeObject}
	default:
		found.Drift = i.driftIn(object.Ref, preview)
	}
	return found, nil
}

func (i Inspector) driftIn(ref kube.Ref, preview Preview) *Drift {
	paths := differences(nil, preview.After, preview.Before, false)
	if len(paths) == 0 {
		return nil
	}
	others := otherWriters(preview.managers)
	drift := &Drift{Ref: ref, Manager: lastWriter(others)}
	for _, at := range paths {
		drift.Fields = append(drift.Fields, at.String())
		if pointer := at.pointer(); i.w.isMark(pointer) {
			drift.Unmarked = true
		} else if !slices.Contains(drift.Pointers, pointer) {
			drift.Pointers = append(drift.Pointers, pointer)
			if setByProgram(preview.managers, others, pointer) {
				drift.ByProgram = append(drift.ByProgram, pointer)
			}
		}
	}
	return drift
}

// Ignores reports whether a rule, or a Job's queue, leaves any of the object to others.
func (i Inspector) Ignores(object *Object) bool {
	return len(ignoredPaths(i.w.Ignore, object))+len(queuePaths(object)) > 0
}

// Repair applies the object again.
func (i Inspector) Repair(ctx context.Context, object *Object) (record.Entry, error) {
	result, err := i.w.apply(ctx, object, knownWrites{})
	return result.entry, Explain(object.Ref, err)
}

func essence(body map[string]any) map[string]any {
	delete(body, "status")
	for _, key := range []string{"managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"} {
		unstructured.RemoveNestedField(body, "metadata", key)
	}
	unstructured.RemoveNestedField(body, "metadata", "annotations", kube.AppliedAnnotation)
	return body
}

func lastWriter(others []otherWriter) string {
	var last otherWriter
	for _, other := range others {
		if last.Time == nil || other.Time == nil || !other.Time.Before(last.Time) {
			last = other
		}
	}
	return last.Manager
}
