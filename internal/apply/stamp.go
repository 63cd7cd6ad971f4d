package apply

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/kube"
)

// Marks are put on a release's objects and hooks, but not into its record.
type Marks struct {
	Labels map[string]string
	// Owner becomes an ownerReference where the scopes allow one, except on
	// data and on what the chart keeps: garbage collection must take neither.
	Owner *metav1.OwnerReference
	// OwnerNamespace is empty if the owner is cluster-scoped.
	OwnerNamespace string
	// Annotations go on the objects that get no ownerReference.
	Annotations map[string]string
}

// HoldsData reports whether deleting an object may destroy data that no chart can bring back.
func HoldsData(ref kube.Ref) bool {
	return ref.Is(kube.CRD) || ref.Is(kube.Namespace) || (ref.Group == "" && (ref.Kind == "PersistentVolumeClaim" || ref.Kind == "PersistentVolume"))
}

// MayHoldData is HoldsData, widened to what data is commonly reached or decrypted through.
func MayHoldData(ref kube.Ref) bool { return HoldsData(ref) || ref.Is(kube.Secret) || ref.IsCustom() }

// Stamp readies the objects of a manifest to be applied for the release.
func (t *Target) Stamp(objects []*Object) error {
	for _, object := range objects {
		t.Mark(object, true)
		object.Set(t.Release.Name, "metadata", "annotations", kube.ReleaseNameAnnotation)
		object.Set(t.Release.Namespace, "metadata", "annotations", kube.ReleaseNamespaceAnnotation)
		if err := object.addDigest(); err != nil {
			return err
		}
	}
	return nil
}

// Mark readies an object, of the manifest or a hook, to be written and then watched.
func (t *Target) Mark(object *Object, owned bool) {
	object.tidy()
	object.Set(kube.ManagedByHelm, "metadata", "labels", kube.ManagedByLabel)
	for key, value := range t.Marks.Labels {
		object.Set(value, "metadata", "labels", key)
	}
	owner := t.Marks.Owner
	if owner == nil {
		return
	}
	// Some operators store the reference in the manifest.
	references, _ := object.Field("metadata", "ownerReferences").([]any)
	references = slices.DeleteFunc(references, func(r any) bool { return field(r, "kind") == owner.Kind && field(r, "name") == owner.Name })
	policy, _ := object.Field("metadata", "annotations", kube.PolicyAnnotation).(string)
	inScope := t.Marks.OwnerNamespace == "" || t.Marks.OwnerNamespace == object.Ref.Namespace
	if owned && inScope && !kube.IsKept(policy) && !t.Precious(object.Ref) {
		isController := !slices.ContainsFunc(references, func(r any) bool { return field(r, "controller") == true })
		references = append(references, map[string]any{
			"apiVersion": owner.APIVersion, "kind": owner.Kind, "name": owner.Name, "uid": string(owner.UID),
			"controller": isController, "blockOwnerDeletion": owner.BlockOwnerDeletion != nil && *owner.BlockOwnerDeletion,
		})
	} else {
		for key, value := range t.Marks.Annotations {
			object.Set(value, "metadata", "annotations", key)
		}
	}
	object.Remove("metadata", "ownerReferences")
	if len(references) > 0 {
		object.Set(references, "metadata", "ownerReferences")
	}
}

// Unmark takes off an object all that Mark would put on, and what another
// operator has stored in its place, so that two manifests can be compared.
func (t *Target) Unmark(object *Object) {
	t.Mark(object, false)
	for key := range t.Marks.Annotations {
		object.Remove("metadata", "annotations", key)
	}
	object.Remove("metadata", "labels", kube.FluxNameLabel)
	object.Remove("metadata", "labels", kube.FluxNamespaceLabel)
	if object.Ref.Namespace == t.Release.Namespace {
		object.Ref.Namespace = ""
		object.Remove("metadata", "namespace")
	}
}

// Precious reports whether garbage collection must be kept from an object.
func (t *Target) Precious(ref kube.Ref) bool {
	return HoldsData(ref) || (t.KeepData && MayHoldData(ref))
}

// tidy takes out what a chart re-emits from lookup, and stores a Secret's
// stringData as data: the API server would not remove a key that left stringData.
func (o *Object) tidy() {
	for _, key := range []string{"managedFields", "resourceVersion", "uid", "creationTimestamp", "generation", "selfLink"} {
		o.Remove("metadata", key)
	}
	o.Remove("metadata", "annotations", kube.AppliedAnnotation)
	if o.Ref.Kind == "ClusterRole" && o.Field("aggregationRule") != nil {
		o.Remove("rules") // Kubernetes fills them in, and each write of the chart's placeholder would empty them
	}
	if !o.Ref.Is(kube.Secret) {
		return
	}
	plain, _ := o.Body["stringData"].(map[string]any)
	for key, value := range plain {
		if text, ok := value.(string); ok || value == nil {
			o.Set(base64.StdEncoding.EncodeToString([]byte(text)), "data", key)
			delete(plain, key)
		}
	}
	if len(plain) == 0 {
		delete(o.Body, "stringData")
	}
}

// addDigest notes the body's digest in the body. On the live object, that tells
// this content from another that set the same fields, such as a late write by
// a process that was frozen.
func (o *Object) addDigest() error {
	text, err := json.Marshal(o.Body)
	if err != nil {
		return &ManifestError{Problem: o.Ref.String() + ": " + err.Error()}
	}
	sum := sha256.Sum256(text)
	o.Applied = base64.RawURLEncoding.EncodeToString(sum[:9])
	o.Set(o.Applied, "metadata", "annotations", kube.AppliedAnnotation)
	return nil
}
