package diff

import (
	"encoding/json"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/openapi3"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// Schema returns the schema of an operator's own kind, whose defaults become values of the chart.
type Schema func() (*spec.Schema, error)

// PublishedSchema reads a kind's schema, once, from the OpenAPI documents. Every account may read those, unlike the CRD.
func PublishedSchema(documents openapi3.Root, kind schema.GroupVersionKind) Schema {
	return sync.OnceValues(func() (*spec.Schema, error) {
		document, err := documents.GVSpec(kind.GroupVersion())
		if err != nil {
			return nil, err
		}
		for _, candidate := range document.Components.Schemas {
			var kinds []schema.GroupVersionKind
			if candidate.Extensions.GetObject("x-kubernetes-group-version-kind", &kinds) == nil && len(kinds) == 1 && kinds[0] == kind {
				return candidate, nil
			}
		}
		return nil, fmt.Errorf("the cluster publishes no schema for %s", kind.Kind)
	})
}

// fillDefaults does what the API server does with a CRD's defaults. Its own package for that would bring in much of the server.
func fillDefaults(value any, shape *spec.Schema) {
	switch value := value.(type) {
	case map[string]any:
		for key := range shape.Properties {
			if given, set := value[key]; shape.Properties[key].Default != nil && (!set || (given == nil && !shape.Properties[key].Nullable)) {
				value[key] = withIntegers(shape.Properties[key].Default)
			}
		}
		for key, inner := range value {
			if property, known := shape.Properties[key]; known {
				fillDefaults(inner, &property)
			} else if rest := shape.AdditionalProperties; rest != nil && rest.Schema != nil {
				fillDefaults(inner, rest.Schema)
			}
		}
	case []any:
		for _, item := range value {
			if shape.Items != nil && shape.Items.Schema != nil {
				fillDefaults(item, shape.Items.Schema)
			}
		}
	}
}

// withIntegers copies a value, with whole numbers as integers, which is how an operator reads them.
func withIntegers(value any) (copied any) {
	if text, err := json.Marshal(value); err != nil || utiljson.Unmarshal(text, &copied) != nil {
		return runtime.DeepCopyJSONValue(value)
	}
	return copied
}
