package apply

import (
	"context"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/windvane-dev/windvane/internal/kube"
)

// WholeObject is the pointer that hands over all of an object.
const WholeObject = ""

// leaveHandedOver returns the object with the fields that are handed over as they
// are live: those that the journal names, and empty ones that another has filled.
func (w *writer) leaveHandedOver(ctx context.Context, object *Object, current *liveBody) (*Object, error) {
	if current.live == nil {
		return object, nil
	}
	handedOver := w.shared[object.Ref].HandedOver
	var empty []string
	if current.live.Fields.Shared || object.Ref.Is(kube.Secret) { // a key that was filled a moment ago must not be lost
		empty = emptyFields(nil, object.Body)
	}
	if len(handedOver)+len(empty) == 0 {
		return object, nil
	}
	body, err := current.read(ctx)
	if body == nil {
		return object, err
	}
	if current.filled, err = w.filledByOthers(ctx, object.Ref, empty, current); err != nil {
		return nil, err
	}
	object = object.Clone()
	for _, pointer := range slices.Concat(handedOver, current.filled) {
		copyField(object.Body, body.Object, pointer)
	}
	object.Set(current.live.ResourceVersion, "metadata", "resourceVersion")
	return object, nil
}

// filledByOthers picks the empty fields whose live value is someone else's, and not a default or a former manifest's.
func (w *writer) filledByOthers(ctx context.Context, ref kube.Ref, empty []string, current *liveBody) (filled []string, err error) {
	live, entries := current.body.Object, current.body.GetManagedFields()
	others := otherWriters(entries)
	for _, pointer := range empty {
		value := follow(live, pointer)
		isOthers := len(entries) == 0 || slices.ContainsFunc(others, func(other otherWriter) bool { return other.wrote(pointer) })
		if isEmpty(value) || !isOthers {
			continue
		}
		former, err := w.former(ctx, ref)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(former, func(version *Object) bool { return explains(follow(version.Body, pointer), value) }) {
			filled = append(filled, pointer)
		}
	}
	slices.Sort(filled)
	return filled, nil
}

// explains reports whether a live value may stem from what a manifest had there.
func explains(stated, live any) bool {
	switch stated := stated.(type) {
	case string:
		return stated == live
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Keys(stated)), func(key string) bool { return !isEmpty(stated[key]) && field(live, key) != nil })
	}
	return !isEmpty(stated)
}

// otherWriter is a field manager that is no Helm tool, and pointers to its fields.
type otherWriter struct {
	metav1.ManagedFieldsEntry
	pointers []string
}

func (o otherWriter) wrote(pointer string) bool {
	return slices.ContainsFunc(o.pointers, func(own string) bool { return overlaps(own, pointer) })
}

// isPerson reports whether the manager is a tool with which people edit objects.
func (o otherWriter) isPerson() bool {
	name := strings.ToLower(o.Manager)
	// Web consoles go by their browser's name, Lens by its HTTP library's and Rancher's console by its agent's.
	tools := []string{"oc", "k9s", "curl", "mozilla", "node-fetch", "lens", "freelens", "headlamp", "dashboard", "agent"}
	return strings.HasPrefix(name, "kubectl") || slices.Contains(tools, name)
}

func otherWriters(entries []metav1.ManagedFieldsEntry) []otherWriter {
	var others []otherWriter
	for _, entry := range entries {
		var set fieldpath.Set
		if kube.IsHelmTool(entry) || entry.Subresource == "status" || entry.FieldsV1 == nil || set.FromJSON(entry.FieldsV1.GetRawReader()) != nil {
			continue
		}
		other := otherWriter{ManagedFieldsEntry: entry}
		for leaf := range set.Leaves().All() {
			other.pointers = append(other.pointers, pathOf(leaf).pointer())
		}
		others = append(others, other)
	}
	return others
}

func pathOf(managed fieldpath.Path) (p path) {
	for _, element := range managed {
		if element.FieldName != nil {
			p = p.field(*element.FieldName)
			continue
		}
		name := ""
		if element.Key != nil && len(*element.Key) == 1 && (*element.Key)[0].Name == "name" && (*element.Key)[0].Value.IsString() {
			name = (*element.Key)[0].Value.AsString()
		}
		p = p.item(0, name)
	}
	return p
}

// setByProgram reports whether a program, and no person, has set a field since the release last wrote the object.
func setByProgram(entries []metav1.ManagedFieldsEntry, others []otherWriter, pointer string) bool {
	found := false
	for _, other := range others {
		isOld := slices.ContainsFunc(entries, func(own metav1.ManagedFieldsEntry) bool { return kube.IsHelmTool(own) && other.Time.Before(own.Time) })
		if isOld || !other.wrote(pointer) {
			continue
		} else if other.isPerson() {
			return false
		}
		found = true
	}
	return found
}

// isMark reports whether a pointer leads to one of the marks that Windvane puts on objects, which are never handed over.
func (t *Target) isMark(pointer string) bool {
	marks := []path{path{}.field("metadata").field("ownerReferences")}
	labels, annotations := path{}.field("metadata").field("labels"), path{}.field("metadata").field("annotations")
	marks = append(marks, labels.field(kube.ManagedByLabel), annotations.field(kube.ReleaseNameAnnotation), annotations.field(kube.ReleaseNamespaceAnnotation))
	for key := range t.Marks.Labels {
		marks = append(marks, labels.field(key))
	}
	for key := range t.Marks.Annotations {
		marks = append(marks, annotations.field(key))
	}
	return slices.ContainsFunc(marks, func(mark path) bool { return overlaps(mark.pointer(), pointer) })
}

// IsHookCopy reports whether a hook of the release stands where an object of its manifest would.
func (t *Target) IsHookCopy(live *kube.Live) bool {
	return live.IsHook && live.Release.Name == "" && (live.HookRun == "" || t.MadeAsHook(live))
}
