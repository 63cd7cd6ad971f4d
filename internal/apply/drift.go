package apply

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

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

// Inspector returns an Inspector for the manifest that was last applied.
func (t *Target) Inspector(manifest []*Object) Inspector {
	return Inspector{t.newWriter(manifest, true)}
}

// Previewer returns an Inspector for a manifest that is still to be applied.
func (t *Target) Previewer(manifest []*Object) Inspector {
	return Inspector{t.newWriter(manifest, false)}
}

// Preview is an object as it is, and as applying the manifest would leave it.
// Neither has the fields that the API server or Windvane keep for themselves.
type Preview struct {
	// Live and Before are nil if the object does not exist; After then is the manifest's.
	Live          *kube.Live
	Before, After map[string]any

	manager string
	// torn says that Before and After stem from different versions of the object.
	torn bool
}

// Preview asks the API server what applying the object would give. It changes nothing.
func (i Inspector) Preview(ctx context.Context, object *Object) (Preview, error) {
	for try := 1; ; try++ {
		// What someone writes between the read and the dry run would look like the manifest's doing.
		if preview, err := i.preview(ctx, object); err != nil || !preview.torn || try == conflictTries {
			return preview, err
		}
	}
}

func (i Inspector) preview(ctx context.Context, object *Object) (Preview, error) {
	current := &liveBody{view: i.w.View, ref: object.Ref, live: &kube.Live{}}
	before, err := current.read(ctx)
	if before == nil {
		return Preview{After: essence(object.Clone().Body)}, err
	}
	preview := Preview{Live: current.live, manager: lastWriter(before.GetManagedFields())}
	if i.w.BelongsElsewhere(current.live) || current.live.Deleting {
		preview.Before = essence(before.Object)
		preview.After = preview.Before
		return preview, nil
	}
	err = i.w.send(ctx, object, current, func(write kube.Write) (err error) {
		if body, ok := write.Body.(map[string]any); ok {
			// A dry run overwrites nothing, so it need not fail whenever a controller writes the object's status.
			unstructured.RemoveNestedField(body, "metadata", "resourceVersion")
		}
		preview.After, err = i.w.View.DryRun(ctx, object.Ref, write)
		return err
	})
	preview.torn = field(preview.After, "metadata", "resourceVersion") != before.GetResourceVersion()
	preview.Before, preview.After = essence(before.Object), essence(preview.After)
	return preview, Explain(object.Ref, err)
}

// Inspect returns the object's drift or, if it has none, the entry that says so.
func (i Inspector) Inspect(ctx context.Context, object *Object) (*Drift, record.Entry, error) {
	preview, err := i.Preview(ctx, object)
	exempt := slices.Contains(ignoredPaths(i.w.Ignore, object), "")
	switch {
	case err != nil && !exempt:
		return nil, record.Entry{}, err
	case preview.Live == nil && exempt:
		return nil, record.Entry{Ref: object.Ref}, nil
	case preview.Live == nil:
		return &Drift{Ref: object.Ref, Missing: true}, record.Entry{}, nil
	}
	if fields := differences("", preview.After, preview.Before, false); len(fields) > 0 && !exempt {
		return &Drift{Ref: object.Ref, Fields: fields, Manager: preview.manager}, record.Entry{}, nil
	}
	return nil, Seen(object.Ref, preview.Live), nil
}

// Ignores reports whether a rule leaves any of the object to others.
func (i Inspector) Ignores(object *Object) bool { return len(ignoredPaths(i.w.Ignore, object)) > 0 }

// Repair applies the object again.
func (i Inspector) Repair(ctx context.Context, object *Object) (record.Entry, error) {
	live, err := i.w.apply(ctx, object, record.Entry{})
	if err != nil {
		return record.Entry{}, Explain(object.Ref, err)
	}
	return Seen(object.Ref, live), nil
}

func essence(body map[string]any) map[string]any {
	delete(body, "status")
	for _, key := range []string{"managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"} {
		unstructured.RemoveNestedField(body, "metadata", key)
	}
	unstructured.RemoveNestedField(body, "metadata", "annotations", kube.AppliedAnnotation)
	return body
}

func lastWriter(entries []metav1.ManagedFieldsEntry) string {
	var last metav1.ManagedFieldsEntry
	for _, entry := range entries {
		if !kube.ManagesRelease(entry) && entry.Subresource != "status" && (last.Time == nil || entry.Time == nil || !entry.Time.Before(last.Time)) {
			last = entry
		}
	}
	return last.Manager
}

// differences returns the paths at which two JSON values differ. With partial,
// what only got has, such as a default, is no difference.
func differences(path string, want, got any, partial bool) []string {
	var paths []string
	wantMap, isMap := want.(map[string]any)
	gotMap, _ := got.(map[string]any)
	wantList, isList := want.([]any)
	gotList, _ := got.([]any)
	switch {
	case isMap && gotMap != nil:
		keys := slices.Collect(maps.Keys(wantMap))
		if !partial {
			keys = slices.AppendSeq(keys, maps.Keys(gotMap))
		}
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			paths = append(paths, differences(strings.TrimPrefix(path+"."+key, "."), wantMap[key], gotMap[key], partial)...)
		}
	case isList && len(wantList) == len(gotList):
		for i := range wantList {
			paths = append(paths, differences(fmt.Sprintf("%s[%d]", path, i), wantList[i], gotList[i], partial)...)
		}
	case !reflect.DeepEqual(want, got) && (!partial || want != nil):
		paths = append(paths, path)
	}
	return paths
}
