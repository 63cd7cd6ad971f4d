package render

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
)

// setCommonMetadata sets labels and annotations on an object, or on the items of a list. Selectors and Pod templates
// are left alone.
func setCommonMetadata(object *kyaml.RNode, options Options) error {
	if len(options.CommonLabels)+len(options.CommonAnnotations) == 0 {
		return nil
	}
	if items := object.Field("items"); items != nil && strings.HasSuffix(object.GetKind(), "List") && object.GetName() == "" {
		return items.Value.VisitElements(func(item *kyaml.RNode) error { return setCommonMetadata(item, options) })
	}
	return errors.Join(
		setStrings(object.YNode(), kyaml.LabelsField, options.CommonLabels),
		setStrings(object.YNode(), kyaml.AnnotationsField, options.CommonAnnotations),
	)
}

func setStrings(node *kyaml.Node, field string, values map[string]string) error {
	if len(values) == 0 {
		return nil
	}
	for _, key := range []string{kyaml.MetadataField, field} {
		node = member(node, key)
		if node.Kind == 0 || node.Tag == kyaml.NodeTagNull {
			*node = kyaml.Node{Kind: kyaml.MappingNode}
		}
		if node.Kind != kyaml.MappingNode {
			return fmt.Errorf("%s is not a map", key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		*member(node, key) = *stringNode(values[key])
	}
	return nil
}

// member returns the value of key in a mapping, adding an empty one if there is none. Charts repeat keys, and the
// last one counts.
func member(mapping *kyaml.Node, key string) *kyaml.Node {
	for i := len(mapping.Content) - 2; i >= 0; i -= 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	value := &kyaml.Node{}
	mapping.Content = append(mapping.Content, stringNode(key), value)
	return value
}

// stringNode quotes what YAML 1.1, which Kubernetes reads, would take for something else.
func stringNode(text string) *kyaml.Node {
	node := &kyaml.Node{Kind: kyaml.ScalarNode, Tag: kyaml.NodeTagString, Value: text}
	if len(text) <= len("false") || strings.ContainsAny(text[:1], "+-.0123456789") {
		node.Style = kyaml.DoubleQuotedStyle
	}
	return node
}
