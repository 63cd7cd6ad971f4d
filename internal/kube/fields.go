package kube

import (
	"bytes"
	"hash/fnv"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// FieldManager is the name under which Windvane writes a release's objects.
// It is the Helm CLI's, so that the two never conflict.
const FieldManager = "helm"

// Fields sums up who manages an object's fields.
type Fields struct {
	// Digest covers the set of fields that the release manages. Whoever changes
	// or removes one of them takes it out of that set, so the digest reveals
	// drift without the values being kept.
	Digest string
	// Scattered says that some of the release's fields are not in the
	// server-side apply entry of FieldManager, or not under their stored names.
	Scattered bool
	// Replicas says that the release manages a field called replicas.
	Replicas bool
	// Autoscaled says that a program, not a person with kubectl, last scaled the object.
	Autoscaled bool
}

// ManagesRelease reports whether an entry was written for a Helm release: by
// Windvane, by a known Helm tool, or by any program that sets Helm's ownership
// annotation, as every user of Helm's library does. People who set that
// annotation with kubectl keep their other fields.
func ManagesRelease(entry metav1.ManagedFieldsEntry) bool {
	if entry.Subresource != "" || entry.FieldsV1 == nil {
		return false
	}
	switch entry.Manager {
	case FieldManager, "helm-controller", "helm-operator":
		return true
	case "kube-controller-manager":
		return false
	}
	return !strings.HasPrefix(entry.Manager, "kubectl") && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+ReleaseNameAnnotation+`"`))
}

func summarizeFields(entries []metav1.ManagedFieldsEntry, isSecret bool) Fields {
	var fields Fields
	digest := fnv.New64a()
	for _, entry := range entries {
		fields.Autoscaled = fields.Autoscaled || (entry.Subresource == "scale" && !strings.HasPrefix(entry.Manager, "kubectl"))
		if !ManagesRelease(entry) {
			continue
		}
		set := entry.FieldsV1.GetRawBytes()
		digest.Write(set)
		applied := entry.Manager == FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply
		fields.Scattered = fields.Scattered || !applied || (isSecret && bytes.Contains(set, []byte(`"f:stringData":`)))
		fields.Replicas = fields.Replicas || bytes.Contains(set, []byte(`"f:replicas":`))
	}
	fields.Digest = strconv.FormatUint(digest.Sum64(), 36)
	return fields
}
