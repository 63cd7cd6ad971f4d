package kube

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// Kinds that Windvane treats in a way of their own.
var (
	CRD            = schema.GroupVersionKind{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"}
	Claim          = schema.GroupVersionKind{Version: "v1", Kind: "PersistentVolumeClaim"}
	ConfigMap      = schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}
	Deployment     = schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"}
	Job            = schema.GroupVersionKind{Group: "batch", Version: "v1", Kind: "Job"}
	Lease          = schema.GroupVersionKind{Group: "coordination.k8s.io", Version: "v1", Kind: "Lease"}
	Namespace      = schema.GroupVersionKind{Version: "v1", Kind: "Namespace"}
	Pod            = schema.GroupVersionKind{Version: "v1", Kind: "Pod"}
	Secret         = schema.GroupVersionKind{Version: "v1", Kind: "Secret"}
	Service        = schema.GroupVersionKind{Version: "v1", Kind: "Service"}
	ServiceAccount = schema.GroupVersionKind{Version: "v1", Kind: "ServiceAccount"}
	StatefulSet    = schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "StatefulSet"}
)

// Ref names an object.
type Ref struct {
	Group, Version, Kind, Namespace, Name string
}

// NewRef returns the Ref of the named object of a kind.
func NewRef(kind schema.GroupVersionKind, namespace, name string) Ref {
	return Ref{Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Namespace: namespace, Name: name}
}

// ID is an object's identity: the same through every version of its API.
type ID struct {
	schema.GroupKind
	Namespace, Name string
}

// ID returns the identity of the object.
func (r Ref) ID() ID { return ID{r.GroupKind(), r.Namespace, r.Name} }

// GVK returns the group, version and kind as they were written.
func (r Ref) GVK() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: r.Group, Version: r.Version, Kind: r.Kind}
}

// GroupKind returns the kind, in the group that serves it today: old manifests
// still name the removed "extensions" group.
func (r Ref) GroupKind() schema.GroupKind {
	group := r.Group
	if group == "extensions" {
		switch r.Kind {
		case "Ingress", "NetworkPolicy":
			group = "networking.k8s.io"
		case "Deployment", "DaemonSet", "ReplicaSet":
			group = "apps"
		}
	}
	return schema.GroupKind{Group: group, Kind: r.Kind}
}

// Is reports whether the object is of the given kind, in any version.
func (r Ref) Is(kind schema.GroupVersionKind) bool { return r.GroupKind() == kind.GroupKind() }

// RunsOnce reports whether the object is a Job or a Pod.
func (r Ref) RunsOnce() bool { return r.Is(Job) || r.Is(Pod) }

// IsCustom reports whether the object's kind is not built into Kubernetes.
func (r Ref) IsCustom() bool {
	switch r.Group {
	case "", "extensions", CRD.Group, "apiregistration.k8s.io":
		return false
	}
	return !scheme.Scheme.IsGroupRegistered(r.Group)
}

// String returns the Ref as messages show it, such as "Job default/migrate".
func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// MarshalText returns the stored form, such as "Job.v1.batch/default/migrate".
func (r Ref) MarshalText() ([]byte, error) { return []byte(r.text()), nil }

func (r Ref) text() string {
	return strings.TrimSuffix(r.Kind+"."+r.Version+"."+r.Group, ".") + "/" + r.Namespace + "/" + r.Name
}

// UnmarshalText reads what MarshalText writes.
func (r *Ref) UnmarshalText(text []byte) error {
	parts := strings.SplitN(string(text), "/", 3)
	if len(parts) != 3 {
		return fmt.Errorf("object reference %q is not KIND.VERSION[.GROUP]/NAMESPACE/NAME", text)
	}
	kind, groupVersion, _ := strings.Cut(parts[0], ".")
	version, group, _ := strings.Cut(groupVersion, ".")
	*r = Ref{Group: group, Version: version, Kind: kind, Namespace: parts[1], Name: parts[2]}
	return nil
}

// RefsToText returns the stored form of each Ref, for a status.
func RefsToText(refs []Ref) []string {
	var texts []string
	for _, ref := range refs {
		texts = append(texts, ref.text())
	}
	return texts
}

// RefsFromText reads what RefsToText writes, and skips what is malformed: anyone may have edited a status.
func RefsFromText(texts []string) []Ref {
	var refs []Ref
	for _, text := range texts {
		var ref Ref
		if ref.UnmarshalText([]byte(text)) == nil {
			refs = append(refs, ref)
		}
	}
	return refs
}
