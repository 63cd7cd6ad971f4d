// Apidocs prints the reference page of the Release type, from its CRD.
package main

import (
	"cmp"
	"fmt"
	"log"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/api/v1alpha1"
)

type schema = apiextensionsv1.JSONSchemaProps

func main() {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal([]byte(v1alpha1.CRD), &crd); err != nil {
		log.Fatal(err)
	}
	root := crd.Spec.Versions[0].Schema.OpenAPIV3Schema
	fmt.Printf("<!-- Generated from the CRD by `make generate`. -->\n\n# The %s type\n\n", crd.Spec.Names.Kind)
	fmt.Printf("%s Its `apiVersion` is `%s`. [Releases](releases.md) shows the fields in use.\n", oneLine(root.Description), v1alpha1.GroupVersion)
	printSection("spec", root.Properties["spec"])
	printSection("status", root.Properties["status"])
}

// printSection prints a table of an object's fields, and then a section for each that is an object itself.
func printSection(path string, object schema) {
	fmt.Printf("\n## `%s`\n\n| Field | Type | Default | Meaning |\n|---|---|---|---|\n", path)
	names := slices.Sorted(maps.Keys(object.Properties))
	for _, name := range names {
		field, fallback := object.Properties[name], ""
		if slices.Contains(object.Required, name) {
			fallback = "required"
		} else if field.Default != nil && field.Type != "object" {
			fallback = code(*field.Default)
		}
		fmt.Printf("| `%s` | %s | %s | %s |\n", name, typeOf(field, path+"."+name), fallback, oneLine(field.Description))
	}
	for _, name := range names {
		if field := element(object.Properties[name]); len(field.Properties) > 0 {
			printSection(path+"."+name, field)
		}
	}
}

func element(field schema) schema {
	if field.Items != nil {
		return *field.Items.Schema
	}
	return field
}

func typeOf(field schema, path string) string {
	switch {
	case field.Items != nil:
		return "list of " + typeOf(element(field), path)
	case len(field.Properties) > 0:
		return fmt.Sprintf("[object](#%s)", strings.ToLower(strings.ReplaceAll(path, ".", "")))
	case len(field.Enum) > 0:
		var choices []string
		for _, choice := range field.Enum {
			choices = append(choices, code(choice))
		}
		return strings.Join(choices, ", ")
	}
	return cmp.Or(field.Type, "any")
}

func code(value apiextensionsv1.JSON) string { return "`" + strings.Trim(string(value.Raw), `"`) + "`" }

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }
