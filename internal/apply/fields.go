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

// releaseFields returns all the fields that Helm tools have set for the release,
// and the entries of everyone else. client-go's csaupgrade does not serve here:
// it cannot take over from another applier, such as Flux.
func releaseFields(ref kube.Ref, live *unstructured.Unstructured) (*fieldpath.Set, []metav1.ManagedFieldsEntry, error) {
	ours := &fieldpath.Set{}
	var others []metav1.ManagedFieldsEntry
	for _, entry := range live.GetManagedFields() {
		if !kube.IsHelmTool(entry) {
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
	gathered, err := b.view.Write(ctx, b.ref, kube.Write{Patch: types.MergePatchType, Body: metav1.PartialObjectMetadata{
		ObjectMeta: metav1.ObjectMeta{ResourceVersion: body.GetResourceVersion(), ManagedFields: entries},
	}})
	if err == nil {
		b.live, b.body = gathered, nil
	}
	return err
}
