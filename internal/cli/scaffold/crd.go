package scaffold

import (
	"encoding/json"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/kube"
)

// maxSchemaBytes keeps the CRD well under what etcd stores of one object.
const maxSchemaBytes = 700 << 10

// definition returns the CRD, and what its schema leaves to the chart's own.
func (o *operator) definition(valuesSchema []byte) (_ []byte, caveats []string, _ error) {
	spec, caveats := specSchema(valuesSchema)
	spec.Description = "The values of the chart."
	condition := func(field string) string { return `.status.conditions[?(@.type=="Ready")].` + field }
	text, err := yaml.Marshal(struct {
		metav1.TypeMeta
		Metadata metav1.ObjectMeta                            `json:"metadata"`
		Spec     apiextensionsv1.CustomResourceDefinitionSpec `json:"spec"`
	}{
		metav1.TypeMeta{APIVersion: kube.CRD.GroupVersion().String(), Kind: kube.CRD.Kind},
		metav1.ObjectMeta{Name: o.Plural + "." + o.Group},
		apiextensionsv1.CustomResourceDefinitionSpec{
			Group: o.Group, Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: o.Kind, Plural: o.Plural, Singular: strings.ToLower(o.Kind)},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: o.Version, Served: true, Storage: true,
				Subresources: &apiextensionsv1.CustomResourceSubresources{Status: &apiextensionsv1.CustomResourceSubresourceStatus{}},
				AdditionalPrinterColumns: []apiextensionsv1.CustomResourceColumnDefinition{
					{Name: "Ready", Type: "string", JSONPath: condition("status")},
					{Name: "Message", Type: "string", JSONPath: condition("message")},
					{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp"},
				},
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &props{
					Type: "object", Properties: map[string]props{"spec": spec, "status": openObject()},
				}},
			}},
		},
	})
	return text, caveats, err
}

// specSchema leaves out the descriptions of a schema that is too large, and then the schema.
func specSchema(valuesSchema []byte) (_ props, caveats []string) {
	if len(valuesSchema) == 0 {
		return openObject(), nil
	}
	for _, descriptions := range []bool{true, false} {
		spec, err := structural(valuesSchema, descriptions)
		if err != nil {
			break
		}
		if text, err := json.Marshal(spec); err == nil && len(text) <= maxSchemaBytes {
			return spec, caveats
		}
		caveats = []string{"values.schema.json is too large for a CRD with its descriptions, so those are left out."}
	}
	return openObject(), []string{"values.schema.json cannot be made into a CRD's schema. The CRD takes any spec, and the operator checks it."}
}
