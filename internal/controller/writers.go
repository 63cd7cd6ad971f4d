package controller

import (
	"bytes"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Kubernetes does not say which person has changed an object, but its managed fields name the program, such as kustomize-controller.

const (
	specField = "spec"
	// changeCauseAnnotation is where, by Kubernetes' convention, a pipeline says who or what made a change.
	changeCauseAnnotation = "kubernetes.io/change-cause"
)

// writerOf returns the field manager that has most lately written the spec or an annotation, or "".
func writerOf(object client.Object, field string) string {
	var latest metav1.ManagedFieldsEntry
	for _, entry := range object.GetManagedFields() {
		if owns(entry, field) && (latest.Time == nil || !entry.Time.Before(latest.Time)) {
			latest = entry
		}
	}
	return latest.Manager
}

func owns(entry metav1.ManagedFieldsEntry, field string) bool {
	return entry.Subresource == "" && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+field+`"`))
}

// whoAsked says who has last changed an object's spec, as far as that can be told.
func whoAsked(object client.Object) string {
	writer, cause := writerOf(object, specField), object.GetAnnotations()[changeCauseAnnotation]
	if cause == "" {
		return writer
	}
	return strings.TrimSpace(fmt.Sprintf("%s (%.200s)", writer, cause))
}

// onlyWriters cuts an object's managed fields down to what writerOf is asked about.
func onlyWriters(object client.Object) (kept []metav1.ManagedFieldsEntry) {
	for _, entry := range object.GetManagedFields() {
		var fields []string
		for _, field := range []string{specField, ApprovedAnnotation, EmergencyAnnotation, RollbackAnnotation} {
			if owns(entry, field) {
				fields = append(fields, `"f:`+field+`":{}`)
			}
		}
		if len(fields) > 0 {
			kept = append(kept, metav1.ManagedFieldsEntry{Manager: entry.Manager, Time: entry.Time, FieldsV1: metav1.NewFieldsV1("{" + strings.Join(fields, ",") + "}")})
		}
	}
	return kept
}
