package subject

import (
	"bytes"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/windvane-dev/windvane/api/v1alpha1"
)

// spec is empty for an object whose spec is no map. Its controller reports that.
type spec map[string]any

func (s *spec) UnmarshalJSON(text []byte) error {
	if !bytes.HasPrefix(text, []byte("{")) {
		return nil
	}
	return utiljson.Unmarshal(text, (*map[string]any)(s))
}

// reportedStatus is what is read of a Release's status, of a HelmRelease's, or of another kind's.
type reportedStatus struct {
	Conditions conditions `json:"conditions"`

	LastHandledRetry string                   `json:"lastHandledRetry"`
	ObservedInputs   []v1alpha1.ObservedInput `json:"observedInputs"`
	Revision         int                      `json:"revision"`
	Chart            string                   `json:"chart"`
	Operation        *v1alpha1.Operation      `json:"operation"`

	// Windvane is in an operator's own kind, unless its schema drops it.
	Windvane struct {
		LastHandledRetry *string `json:"lastHandledRetry"`
	} `json:"windvane"`

	LastAttemptedConfigDigest string `json:"lastAttemptedConfigDigest"`
	History                   []struct {
		Version      int    `json:"version"`
		ChartName    string `json:"chartName"`
		ChartVersion string `json:"chartVersion"`
	} `json:"history"`
}

// UnmarshalJSON takes the fields that fit: in an operator's own kind they may have any type.
func (s *reportedStatus) UnmarshalJSON(text []byte) error {
	type plain reportedStatus
	_ = json.Unmarshal(text, (*plain)(s)) // a mistyped field is skipped, and the rest are read
	return nil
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
