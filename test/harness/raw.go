package harness

import (
	"fmt"
	"strings"
)

// Post creates an object from its JSON as it is: for one that no decoder on the way would take.
func (s *Scenario) Post(apiVersion, resource, object string) error {
	return s.Sandbox.Client.CoreV1().RESTClient().Post().AbsPath("/apis", apiVersion, "namespaces", s.Namespace, resource).
		SetHeader("Content-Type", "application/json").Body([]byte(object)).Do(s.t.Context()).Error()
}

// DeepestValue returns the JSON of lists that nest as deeply as the API server takes, for a field
// inside so many maps. A list or watch event that holds such an object is too deep for Go's decoder.
func DeepestValue(maps int) string {
	const decodersLimit = 10_000
	return fmt.Sprint(strings.Repeat("[", decodersLimit-maps), strings.Repeat("]", decodersLimit-maps))
}
