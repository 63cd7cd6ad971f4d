// Package snapshot flattens live objects into fields, so that tests can compare what two tools have made.
package snapshot

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	// Empty is the value of a map or list with nothing in it.
	Empty = "empty"
	// OrderSuffix ends the path of the field that holds the names of a list's entries, in their order.
	OrderSuffix = "[order]"
)

var allocated = regexp.MustCompile(`^\.spec\.(clusterIP|clusterIPs\[\d\]|ports\[.*\]\.nodePort|healthCheckNodePort)$`)

// Fields holds values by path, such as ".spec.ports[http].port". An entry of a list goes by its name, if it has one.
type Fields map[string]string

// Of returns an object's fields, without what the API server, Kubernetes' controllers and Windvane note for themselves.
func Of(object *unstructured.Unstructured) Fields {
	object = object.DeepCopy()
	delete(object.Object, "status")
	for _, name := range []string{"managedFields", "resourceVersion", "uid", "generation", "creationTimestamp"} {
		unstructured.RemoveNestedField(object.Object, "metadata", name)
	}
	annotations := object.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool { return strings.HasPrefix(key, "windvane.dev/") })
	delete(annotations, "deployment.kubernetes.io/revision")
	if len(annotations) == 0 {
		annotations = nil
	}
	object.SetAnnotations(annotations)

	fields := Fields{}
	fields.add("", object.Object)
	for path, value := range fields {
		if object.GetKind() == "Service" && allocated.MatchString(path) && value != `"None"` {
			fields[path] = "allocated"
		}
	}
	return fields
}

func (f Fields) add(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		if len(value) == 0 {
			f[path] = Empty
		}
		for key, child := range value {
			f.add(path+"."+key, child)
		}
	case []any:
		f.addList(path, value)
	default:
		f[path] = fmt.Sprintf("%#v", value)
	}
}

func (f Fields) addList(path string, list []any) {
	if len(list) == 0 {
		f[path] = Empty
	}
	var order []string
	seen := map[string]int{}
	for i, entry := range list {
		members, _ := entry.(map[string]any)
		name, named := members["name"].(string)
		if !named {
			f.add(fmt.Sprintf("%s[%d]", path, i), entry)
			continue
		}
		seen[name]++
		if seen[name] > 1 {
			name = fmt.Sprintf("%s#%d", name, seen[name])
		}
		order = append(order, name)
		f.add(path+"["+name+"]", entry)
	}
	if len(order) > 1 {
		f[path+OrderSuffix] = strings.Join(order, " ")
	}
}

// Differences returns, sorted, the paths whose values differ or that only one side has.
// A map or list that is empty on one side and filled on the other shows only by its contents.
func (f Fields) Differences(other Fields) []string {
	both := Fields{}
	maps.Copy(both, f)
	maps.Copy(both, other)
	paths := slices.Sorted(maps.Keys(both))
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		return f[path] == other[path] || (both[path] == Empty && slices.ContainsFunc(paths, func(inner string) bool {
			return strings.HasPrefix(inner, path+".") || strings.HasPrefix(inner, path+"[")
		}))
	})
}
