package charts

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/test/harness"
)

type objectKey struct{ apiVersion, kind, namespace, name string }

func (k objectKey) String() string { return k.kind + " " + k.name }

func (k objectKey) object() *unstructured.Unstructured {
	object := harness.Kind(k.apiVersion, k.kind)
	object.SetNamespace(k.namespace)
	object.SetName(k.name)
	return object
}

func (c *trial) keysIn(manifest string) []objectKey {
	var keys []objectKey
	decoder := utilyaml.NewYAMLToJSONDecoder(strings.NewReader(manifest))
	for {
		var document unstructured.Unstructured
		err := decoder.Decode(&document.Object)
		if errors.Is(err, io.EOF) {
			return keys
		}
		c.Must(err)
		objects := []unstructured.Unstructured{document}
		if document.IsList() {
			list, err := document.ToList()
			c.Must(err)
			objects = list.Items
		}
		for _, object := range objects {
			if object.GetNamespace() == "" {
				object.SetNamespace(c.Namespace)
			}
			if object.GetName() != "" {
				keys = append(keys, objectKey{object.GetAPIVersion(), object.GetKind(), object.GetNamespace(), object.GetName()})
			}
		}
	}
}

// isGone ends the test on any error but one that says so.
func (c *trial) isGone(err error) bool {
	if apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return true
	}
	c.Must(err)
	return false
}

var allocated = regexp.MustCompile(`^Service .*\.(clusterIP|clusterIPs\[\d\]|nodePort|healthCheckNodePort)$`)

// snapshot holds every field of a release's live objects, by object and path.
type snapshot map[string]string

// snapshot reads the objects and CRDs whole, and of the hooks only whether they exist.
func (c *trial) snapshot() snapshot {
	fields := snapshot{}
	for _, key := range slices.Concat(c.objects, c.crds, c.hooks) {
		object := key.object()
		if c.isGone(c.Client.Get(c.t.Context(), client.ObjectKeyFromObject(object), object)) || object.GetDeletionTimestamp() != nil {
			continue
		}
		if fields[key.String()] = "present"; !slices.Contains(c.hooks, key) {
			fields.add(key.String()+": ", withoutBookkeeping(object))
		}
	}
	if history := c.History(c.release); len(history) > 0 {
		for _, key := range c.keysIn(history[len(history)-1].Manifest) {
			fields[key.String()+" in the record"] = "present"
		}
	}
	return fields
}

// withoutBookkeeping takes out what the API server, Kubernetes' controllers and Windvane note for themselves.
func withoutBookkeeping(object *unstructured.Unstructured) map[string]any {
	delete(object.Object, "status")
	for _, name := range []string{"managedFields", "resourceVersion", "uid", "generation", "creationTimestamp"} {
		unstructured.RemoveNestedField(object.Object, "metadata", name)
	}
	annotations := object.GetAnnotations()
	delete(annotations, "windvane.dev/applied")
	delete(annotations, "deployment.kubernetes.io/revision")
	if len(annotations) == 0 {
		annotations = nil
	}
	object.SetAnnotations(annotations)
	return object.Object
}

func (s snapshot) add(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		s[path] = "a map"
		for key, child := range value {
			s.add(path+"."+key, child)
		}
	case []any:
		s[path] = "a list"
		for i, child := range value {
			s.add(fmt.Sprintf("%s[%d]", path, i), child)
		}
	default:
		if s[path] = fmt.Sprintf("%#v", value); allocated.MatchString(path) && value != "None" {
			s[path] = "allocated"
		}
	}
}

// differences returns the paths that only one snapshot has, or whose values differ and are not random.
func (s snapshot) differences(other snapshot, random []string) []string {
	both := maps.Clone(s)
	maps.Copy(both, other)
	maps.DeleteFunc(both, func(path, _ string) bool {
		return s[path] == other[path] || (s[path] != "" && other[path] != "" && slices.Contains(random, path))
	})
	return slices.Sorted(maps.Keys(both))
}
