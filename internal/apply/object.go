package apply

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/kube"
)

// Object is one object of a manifest.
type Object struct {
	Ref  kube.Ref
	Body map[string]any
	// Applied is the digest of Body, once the object is stamped.
	Applied string
	// Bygone marks a former version from before the deployed revision. Helm looks at none of those.
	Bygone bool

	// absent and checked remember what the ownership check found, which spares a second look.
	absent  bool
	checked *kube.Live
}

// ManifestError says that a manifest holds something that is not an object.
type ManifestError struct {
	// Source is the template's file, if the manifest names it.
	Source  string
	Problem string
}

func (e *ManifestError) Error() string { return strings.TrimPrefix(e.Source+": "+e.Problem, ": ") }

// Parse returns the objects of a stream of YAML documents, with lists unfolded.
func Parse(manifest string) ([]*Object, error) {
	var objects []*Object
	documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(manifest)))
	for {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		var body map[string]any
		var text []byte
		if err == nil {
			text, err = yaml.YAMLToJSON(document)
		}
		if err == nil {
			err = utiljson.Unmarshal(text, &body)
		}
		if err == nil && len(body) > 0 {
			objects, err = appendObjects(objects, body)
		}
		if err != nil {
			_, comment, _ := strings.Cut(string(document), "# Source: ")
			source, _, _ := strings.Cut(comment, "\n")
			return nil, &ManifestError{source, err.Error()}
		}
	}
}

func appendObjects(objects []*Object, body map[string]any) ([]*Object, error) {
	u := unstructured.Unstructured{Object: body}
	if items, isList := body["items"].([]any); strings.HasSuffix(u.GetKind(), "List") && (isList || u.GetName() == "") {
		for _, item := range items {
			itemBody, ok := item.(map[string]any)
			if !ok {
				return nil, fmt.Errorf("an item of the %s is not an object", u.GetKind())
			}
			if _, named := itemBody["kind"]; !named {
				itemBody["apiVersion"], itemBody["kind"] = u.GetAPIVersion(), strings.TrimSuffix(u.GetKind(), "List")
			}
			var err error
			if objects, err = appendObjects(objects, itemBody); err != nil {
				return nil, err
			}
		}
		return objects, nil
	}
	kind := u.GroupVersionKind()
	switch {
	case kind.Kind == "" || kind.Version == "":
		return nil, errors.New("an object needs apiVersion and kind")
	case u.GetName() == "" && u.GetGenerateName() == "":
		return nil, fmt.Errorf("a %s needs metadata.name, as a string", kind.Kind)
	}
	return append(objects, &Object{Ref: kube.NewRef(kind, u.GetNamespace(), u.GetName()), Body: body}), nil
}

func (o *Object) unstructured() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: o.Body}
}

// Field returns the value at a path of the body, or nil.
func (o *Object) Field(path ...string) any { return field(o.Body, path...) }

func field(value any, path ...string) any {
	for _, key := range path {
		parent, _ := value.(map[string]any)
		value = parent[key]
	}
	return value
}

// Set sets the value at a path of the body, making the maps that lead there.
// A chart's null, or any other value, in the place of such a map gives way.
func (o *Object) Set(value any, path ...string) {
	parent := o.Body
	for _, key := range path[:len(path)-1] {
		child, ok := parent[key].(map[string]any)
		if !ok {
			child = map[string]any{}
			parent[key] = child
		}
		parent = child
	}
	parent[path[len(path)-1]] = value
}

// Remove removes the value at a path of the body.
func (o *Object) Remove(path ...string) { unstructured.RemoveNestedField(o.Body, path...) }

// Clone returns a copy that shares nothing with o.
func (o *Object) Clone() *Object {
	return &Object{Ref: o.Ref, Body: o.unstructured().DeepCopy().Object, Applied: o.Applied, Bygone: o.Bygone}
}

// GenerateName names an object that has only a generateName. The API server
// would pick at random; a name derived from seed lets a successor find the object.
func (o *Object) GenerateName(seed string) {
	const longestPrefix, suffixLength = 58, 5
	if o.Ref.Name != "" {
		return
	}
	prefix := o.unstructured().GetGenerateName()
	sum := sha256.Sum256([]byte(seed))
	o.Ref.Name = prefix[:min(len(prefix), longestPrefix)] + strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:suffixLength])
	o.Set(o.Ref.Name, "metadata", "name")
}

// Unique keeps the last of several objects with one identity, as a Helm upgrade does.
func Unique(objects []*Object) []*Object {
	last := make(map[kube.ID]*Object, len(objects))
	for _, object := range objects {
		last[object.Ref.ID()] = object
	}
	return slices.DeleteFunc(objects, func(object *Object) bool { return last[object.Ref.ID()] != object })
}

// Place puts namespaced objects that name no namespace into namespace, and
// takes cluster-scoped ones out of any. The CRDs among definitions count as
// served. It returns the objects whose kind or version is not.
func Place(ctx context.Context, cluster *kube.Cluster, objects []*Object, namespace string, definitions []*Object) (unserved []*Object, err error) {
	defined := map[schema.GroupVersionKind]bool{}
	for _, object := range definitions {
		for _, kind := range ServedKinds(object) {
			defined[kind] = object.Field("spec", "scope") != "Cluster"
		}
	}
	for _, object := range objects {
		namespaced, served := defined[object.Ref.GVK()]
		if !served {
			_, err := cluster.Resource(ctx, object.Ref.GVK())
			if err != nil && !kube.IsGone(err) {
				return nil, fmt.Errorf("%s: %w", object.Ref, err)
			} else if err != nil {
				unserved = append(unserved, object)
			}
			if namespaced, err = cluster.IsNamespaced(ctx, object.Ref); err != nil {
				return nil, fmt.Errorf("%s: %w", object.Ref, err)
			}
		}
		switch {
		case !namespaced:
			object.Ref.Namespace = ""
		case object.Ref.Namespace == "":
			object.Ref.Namespace = namespace
		}
		object.unstructured().SetNamespace(object.Ref.Namespace)
	}
	return unserved, nil
}

// ServedKinds returns the kinds that a CRD defines, and nothing for another object.
func ServedKinds(crd *Object) []schema.GroupVersionKind { return kindsOf(crd, true) }

func kindsOf(crd *Object, served bool) []schema.GroupVersionKind {
	if !crd.Ref.Is(kube.CRD) {
		return nil
	}
	group, _ := crd.Field("spec", "group").(string)
	kind, _ := crd.Field("spec", "names", "kind").(string)
	versions, _ := crd.Field("spec", "versions").([]any)
	var kinds []schema.GroupVersionKind
	for _, version := range versions {
		if name, ok := field(version, "name").(string); ok && field(version, "served") == served {
			kinds = append(kinds, schema.GroupVersionKind{Group: group, Version: name, Kind: kind})
		}
	}
	return kinds
}

// ServedAPIs returns what a CRD adds to Helm's Capabilities.APIVersions.
func ServedAPIs(crd *Object) (apis []string) {
	versions, _ := crd.Field("spec", "versions").([]any)
	for _, kind := range ServedKinds(crd) {
		version := kind.GroupVersion().String()
		apis = append(apis, version, version+"/"+kind.Kind)
		if slices.ContainsFunc(versions, func(v any) bool { return field(v, "name") == kind.Version && field(v, "subresources", "scale") != nil }) {
			apis = append(apis, version+"/Scale")
		}
	}
	return apis
}
