package controller

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/render"
)

// The limits on the values of one object. Each pass merges and digests them, in the controller's own process.
const (
	maxValues      = 100_000
	maxSourceBytes = 8 << 20
	// smallText is quicker to parse again than it is worth to keep.
	smallText = 2 << 10
)

var errTooManyValues = fmt.Errorf("there are more than the limit of %d values", maxValues)

// Aliases make a short text as costly as a long one, so texts with them take turns of their own.
var (
	plainYAML   = newValuesMemo(parseValuesYAML)
	aliasedYAML = newValuesMemo(parseValuesYAML)
	valuesJSON  = newValuesMemo(parseValuesJSON)
)

func newValuesMemo(parse func([]byte) (map[string]any, error)) *bound.Memo[map[string]any] {
	const cacheBytes, bytesPerValue = 8 << 20, 100
	return bound.NewMemo(cacheBytes, parse, func(text []byte, values map[string]any) int {
		count, _ := countValues(values) // they have passed
		return len(text) + count*bytesPerValue
	})
}

func withinLimits(values map[string]any) (map[string]any, error) {
	if _, err := countValues(values); err != nil {
		return nil, err
	}
	return values, nil
}

// countValues refuses values that are too many or too deep.
func countValues(values map[string]any) (int, error) {
	count, err := render.MeasureValues(values)
	if err == nil && count > maxValues {
		err = errTooManyValues
	}
	return count, err
}

// ParseValuesYAML reads an object's values file. The result may be shared: do not change it.
func ParseValuesYAML(text []byte) (map[string]any, error) {
	switch {
	case bytes.ContainsRune(text, '&') && bytes.ContainsRune(text, '*'):
		return aliasedYAML.Parse(text)
	case len(text) < smallText:
		return parseValuesYAML(text)
	}
	return plainYAML.Parse(text)
}

func parseValuesYAML(text []byte) (map[string]any, error) {
	values, err := render.ParseValues(text)
	if err != nil {
		return nil, err
	}
	return withinLimits(values)
}

// ErrValuesNotAnObject is for JSON of another type.
var ErrValuesNotAnObject = errors.New("they must be an object")

// ParseValuesJSON reads an object's own values. The result may be shared: do not change it.
func ParseValuesJSON(text []byte) (map[string]any, error) {
	if len(text) < smallText {
		return parseValuesJSON(text)
	}
	return valuesJSON.Parse(text)
}

func parseValuesJSON(text []byte) (values map[string]any, err error) {
	if len(text) > 0 && json.Unmarshal(text, &values) != nil {
		return nil, ErrValuesNotAnObject
	}
	return withinLimits(values)
}
