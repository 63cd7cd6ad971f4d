package record

import (
	"bytes"
	"encoding/json"
	"slices"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
)

// DecodeExactContent reads the value of the Secret's "release" key. Unlike Payload.Content it
// keeps each number of the values as a json.Number, since a float64 rounds a long one.
func DecodeExactContent(data []byte) (*Content, error) {
	text, err := recordJSON(data)
	if err != nil {
		return nil, &CorruptError{err}
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var content Content
	if err := decoder.Decode(&content); err != nil {
		return nil, &CorruptError{err}
	}
	content.Hooks = slices.DeleteFunc(content.Hooks, func(hook *helmrelease.Hook) bool { return hook == nil })
	return &content, nil
}
