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
	// Scattered says that Helm tools have set fields that are not in the
	// server-side apply entry of FieldManager, or not under their stored names.
	Scattered bool
	// Shared says that someone else has written more than the status, or that nothing tells who has.
	Shared bool
	// NamesAccount says that the release manages a field called serviceAccountName.
	NamesAccount bool
	// Replicas says that the release manages a field called replicas.
	Replicas bool
	// Autoscaled says that a program, not a person with kubectl, last scaled the object.
	Autoscaled bool
}

// IsHelmTool reports whether an entry was written by Windvane or by a known Helm tool.
func IsHelmTool(entry metav1.ManagedFieldsEntry) bool {
	return entry.Subresource == "" && entry.FieldsV1 != nil &&
		(entry.Manager == FieldManager || entry.Manager == "helm-controller" || entry.Manager == "helm-operator")
}

// mayManageRelease widens IsHelmTool to any program that sets Helm's ownership annotation, as every
// user of Helm's library does. So does a restore, which is why this only says where to look for drift.
func mayManageRelease(entry metav1.ManagedFieldsEntry) bool {
	if entry.Subresource != "" || entry.FieldsV1 == nil || entry.Manager == "kube-controller-manager" || strings.HasPrefix(entry.Manager, "kubectl") {
		return false
	}
	return IsHelmTool(entry) || bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:`+ReleaseNameAnnotation+`"`))
}

func summarizeFields(entries []metav1.ManagedFieldsEntry, isSecret bool) Fields {
	fields := Fields{Shared: len(entries) == 0}
	digest := fnv.New64a()
	for _, entry := range entries {
		fields.Autoscaled = fields.Autoscaled || (entry.Subresource == "scale" && !strings.HasPrefix(entry.Manager, "kubectl"))
		fields.Shared = fields.Shared || (!IsHelmTool(entry) && entry.Subresource != "status")
		if !mayManageRelease(entry) {
			continue
		}
		set := entry.FieldsV1.GetRawBytes()
		digest.Write(set)
		fields.Replicas = fields.Replicas || bytes.Contains(set, []byte(`"f:replicas":`))
		fields.NamesAccount = fields.NamesAccount || bytes.Contains(set, []byte(`"f:serviceAccountName":`))
		if IsHelmTool(entry) {
			applied := entry.Manager == FieldManager && entry.Operation == metav1.ManagedFieldsOperationApply
			fields.Scattered = fields.Scattered || !applied || (isSecret && bytes.Contains(set, []byte(`"f:stringData":`)))
		}
	}
	fields.Digest = strconv.FormatUint(digest.Sum64(), 36)
	return fields
}
