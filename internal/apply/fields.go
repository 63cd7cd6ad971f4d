package apply

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/windvane-dev/windvane/internal/kube"
)

// releaseFields returns all the fields that any tool has set for the release,
// and the entries of everyone else. client-go's csaupgrade does not serve here:
// it cannot take over from another applier, such as Flux.
func releaseFields(ref kube.Ref, live *unstructured.Unstructured) (*fieldpath.Set, []metav1.ManagedFieldsEntry, error) {
	ours := &fieldpath.Set{}
	var others []metav1.ManagedFieldsEntry
	for _, entry := range live.GetManagedFields() {
		if !kube.ManagesRelease(entry) {
			others = append(others, entry)
			continue
		}
		var set fieldpath.Set
		if err := set.FromJSON(entry.FieldsV1.GetRawReader()); err != nil {
			return nil, nil, fmt.Errorf("reading the fields of manager %s: %w", entry.Manager, err)
		}
		for path := range set.All() {
			path = slices.Clone(path)
			if ref.Is(kube.Secret) && fieldName(path[0]) == "stringData" { // the API server stores it as data
				path[0] = fieldpath.PathElement{FieldName: new("data")}
			}
			if !isShared(path) {
				ours.Insert(path)
			}
		}
	}
	return ours, others, nil
}

// isShared reports whether a path is a whole map or list of the metadata, into
// which others write too. A client-side write is credited with the one that it
// made, but dropping that would drop their entries.
func isShared(path fieldpath.Path) bool {
	return len(path) == 2 && fieldName(path[0]) == "metadata"
}

func fieldName(element fieldpath.PathElement) string {
	if element.FieldName == nil {
		return ""
	}
	return *element.FieldName
}

// gatherFields makes all of the release's fields those of its server-side
// apply, so that a field which the chart drops is dropped, whoever wrote it.
func (b *liveBody) gatherFields(ctx context.Context) error {
	body, err := b.read(ctx)
	if body == nil {
		return err
	}
	ours, entries, err := releaseFields(b.ref, body)
	if err != nil {
		return err
	}
	text, err := ours.ToJSON()
	if err != nil {
		return err
	}
	entries = append(entries, metav1.ManagedFieldsEntry{
		Manager: kube.FieldManager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: body.GetAPIVersion(),
		Time: new(metav1.Now()), FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(string(text)),
	})
	b.body = nil
	b.live, err = b.view.Write(ctx, b.ref, kube.Write{Patch: types.MergePatchType, Body: metav1.PartialObjectMetadata{
		ObjectMeta: metav1.ObjectMeta{ResourceVersion: body.GetResourceVersion(), ManagedFields: entries},
	}})
	return err
}

// mergePatch returns a JSON merge patch that turns live into object. It
// replaces lists whole, which is what lets them hold repeated keys, and removes
// the fields that the release set before and no longer does.
func mergePatch(object *Object, live *unstructured.Unstructured) (map[string]any, error) {
	ours, _, err := releaseFields(object.Ref, live)
	if err != nil {
		return nil, err
	}
	patch := object.Clone()
	for path := range ours.Leaves().All() {
		var keys []string
		for _, element := range path {
			if element.FieldName == nil {
				break
			}
			keys = append(keys, *element.FieldName)
		}
		if object.Field(keys...) == nil {
			patch.Set(nil, removable(object, keys)...)
		}
	}
	// The API server defaulted these parameters, and they are invalid for any other strategy.
	for _, strategy := range []string{"strategy", "updateStrategy"} {
		if kind := object.Field("spec", strategy, "type"); object.Ref.Group == "apps" && kind != nil && kind != "RollingUpdate" {
			patch.Set(nil, "spec", strategy, "rollingUpdate")
		}
	}
	return patch.Body, nil
}

// removable returns the shortest part of a path that the object lacks, so that
// no empty shell is left of a dropped structure. Labels, annotations and data
// go key by key, since others add theirs.
func removable(object *Object, keys []string) []string {
	if len(keys) > 1 && slices.Contains([]string{"labels", "annotations", "data"}, keys[len(keys)-2]) {
		return keys
	}
	for length := 2; length < len(keys); length++ {
		if object.Field(keys[:length]...) == nil {
			return keys[:length]
		}
	}
	return keys
}
