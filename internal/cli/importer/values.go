package importer

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/kube"
)

// errUnwritable stands for an encoder's error, which may quote a secret.
var errUnwritable = errors.New("its values cannot be written as YAML")

// placeValues puts the draft's values into its Release, and the secret ones into its Secret.
func (d *draft) placeValues() (err error) {
	spec := &d.Release.Spec
	public, secret := newSieve(d.deployed, d.release, d.fromSecrets).part(d.values)
	spec.Values, spec.ValuesFrom, d.Secret = nil, slices.Clone(d.valuesFrom), nil
	if len(public) > 0 {
		if spec.Values, err = inline(public); err != nil {
			return errUnwritable
		}
	}
	if len(secret) == 0 {
		return nil
	}
	text, err := yaml.Marshal(secret)
	if err != nil {
		return errUnwritable
	}
	d.Secret = newSecret(d.Namespace, d.Name+"-imported-values", nil)
	d.Secret.StringData = map[string]string{"values.yaml": string(text)}
	spec.ValuesFrom = append(spec.ValuesFrom, v1alpha1.ValuesSource{Kind: kube.Secret.Kind, Reference: v1alpha1.Reference{Name: d.Secret.Name}})
	return nil
}

// inline writes values as an object or, since kubectl apply drops a null from that, as a string.
func inline(values map[string]any) (*apiextensionsv1.JSON, error) {
	var written any = values
	if hasNull(values) {
		text, err := yaml.Marshal(values)
		if err != nil {
			return nil, err
		}
		written = string(text)
	}
	raw, err := json.Marshal(written)
	return &apiextensionsv1.JSON{Raw: raw}, err
}

func hasNull(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(value)), hasNull)
	case []any:
		return slices.ContainsFunc(value, hasNull)
	}
	return value == nil
}

func newSecret(namespace, name string, data map[string][]byte) *corev1.Secret {
	return &corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kube.Secret.Kind}, ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: data,
	}
}
