package subject

import (
	"bytes"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// spec is empty for an object whose spec is no map. Its controller reports that.
type spec map[string]any

func (s *spec) UnmarshalJSON(text []byte) error {
	if !bytes.HasPrefix(text, []byte("{")) {
		return nil
	}
	return utiljson.Unmarshal(text, (*map[string]any)(s))
}

// conditions leaves out those of another shape, which are an operator author's own.
type conditions []metav1.Condition

func (c *conditions) UnmarshalJSON(text []byte) error {
	var all []json.RawMessage
	err := json.Unmarshal(text, &all)
	for _, one := range all {
		var condition metav1.Condition
		if json.Unmarshal(one, &condition) == nil {
			*c = append(*c, condition)
		}
	}
	return err
}
