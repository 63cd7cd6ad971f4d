package charts

import (
	"errors"
	"io"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/test/harness"
	"github.com/windvane-dev/windvane/test/snapshot"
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

// snapshot reads the objects and CRDs whole, and of the hooks only whether they exist.
func (c *trial) snapshot() snapshot.Fields {
	fields := snapshot.Fields{}
	for _, key := range slices.Concat(c.objects, c.crds, c.hooks) {
		object := key.object()
		if c.isGone(c.Client.Get(c.t.Context(), client.ObjectKeyFromObject(object), object)) || object.GetDeletionTimestamp() != nil {
			continue
		}
		fields[key.String()] = "present"
		if slices.Contains(c.hooks, key) {
			continue
		}
		for path, value := range snapshot.Of(object) {
			fields[key.String()+": "+path] = value
		}
	}
	if history := c.History(c.release); len(history) > 0 {
		for _, key := range c.keysIn(history[len(history)-1].Manifest) {
			fields[key.String()+" in the record"] = "present"
		}
	}
	return fields
}

// differences returns the paths that only one side has, or whose values differ and are not random.
func differences(a, b snapshot.Fields, random []string) []string {
	return slices.DeleteFunc(a.Differences(b), func(path string) bool {
		return a[path] != "" && b[path] != "" && slices.Contains(random, path)
	})
}
