package memory

import (
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured/unstructuredscheme"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
)

type kind struct {
	schema.GroupVersionKind
	resource   string
	namespaced bool
}

// kinds are all that is served. Each group has one version, and no two kinds share a name.
var kinds = []*kind{
	newKind("v1", "Namespace", false),
	newKind("v1", "ConfigMap", true),
	newKind("v1", "Secret", true),
	newKind("v1", "ServiceAccount", true),
	newKind("v1", "PersistentVolumeClaim", true),
	newKind("v1", "Pod", true),
	newKind("v1", "Event", true),
	newKind("apps/v1", "Deployment", true),
	newKind("apps/v1", "ReplicaSet", true),
	newKind("batch/v1", "Job", true),
	newKind("coordination.k8s.io/v1", "Lease", true),
	newKind("authorization.k8s.io/v1", "SelfSubjectAccessReview", false),
	newKind("windvane.dev/v1alpha1", "Release", true),
	newKind("example.com/v1", "Widget", true),
}

func newKind(apiVersion, name string, namespaced bool) *kind {
	return &kind{schema.FromAPIVersionAndKind(apiVersion, name), strings.ToLower(name) + "s", namespaced}
}

func kindNamed(name string) *kind {
	if i := slices.IndexFunc(kinds, func(k *kind) bool { return k.Kind == name }); i >= 0 {
		return kinds[i]
	}
	return nil
}

// Kind returns the group and version in which the kind of that name is served, if it is.
func Kind(name string) (_ schema.GroupVersionKind, served bool) {
	if k := kindNamed(name); k != nil {
		return k.GroupVersionKind, true
	}
	return schema.GroupVersionKind{}, false
}

func (k *kind) prefix() string {
	if k.Group == "" {
		return "/api/" + k.Version
	}
	return "/apis/" + k.GroupVersion().String()
}

func (k *kind) groupResource() schema.GroupResource {
	return schema.GroupResource{Group: k.Group, Resource: k.resource}
}

func (k *kind) empty() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(k.GroupVersionKind)
	return object
}

// discovery holds the documents that say what is served, by their paths.
var discovery = sync.OnceValue(func() map[string]any {
	groups := &metav1.APIGroupList{}
	documents := map[string]any{
		"/version": version.Info{Major: "1", Minor: "35", GitVersion: "v1.35.0"},
		"/api":     metav1.APIVersions{Versions: []string{"v1"}},
		"/apis":    groups,
	}
	for _, k := range kinds {
		list, known := documents[k.prefix()].(*metav1.APIResourceList)
		if !known {
			list = &metav1.APIResourceList{GroupVersion: k.GroupVersion().String()}
			documents[k.prefix()] = list
		}
		if !known && k.Group != "" {
			only := metav1.GroupVersionForDiscovery{GroupVersion: list.GroupVersion, Version: k.Version}
			groups.Groups = append(groups.Groups, metav1.APIGroup{Name: k.Group, Versions: []metav1.GroupVersionForDiscovery{only}, PreferredVersion: only})
		}
		list.APIResources = append(list.APIResources, metav1.APIResource{
			Name: k.resource, Kind: k.Kind, Namespaced: k.namespaced, Verbs: []string{"get", "list", "watch", "create", "update", "patch", "delete"},
		})
	}
	return documents
})

var builtInTypes = sync.OnceValue(func() managedfields.TypeConverter { return applyconfigurations.NewTypeConverter(scheme.Scheme) })

func (k *kind) fieldManager() (*managedfields.FieldManager, error) {
	types := managedfields.NewDeducedTypeConverter()
	if scheme.Scheme.Recognizes(k.GroupVersionKind) {
		types = builtInTypes()
	}
	return managedfields.NewDefaultFieldManager(types, oneVersion{}, unstructuredscheme.NewUnstructuredDefaulter(),
		unstructuredscheme.NewUnstructuredCreator(), k.GroupVersionKind, k.GroupVersion(), "", nil)
}

// oneVersion converts the objects of a kind that has no other version. The field manager uses only this method.
type oneVersion struct{ runtime.ObjectConvertor }

func (oneVersion) ConvertToVersion(object runtime.Object, _ runtime.GroupVersioner) (runtime.Object, error) {
	return object, nil
}
