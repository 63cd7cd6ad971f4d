package intent

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/windvane-dev/windvane/internal/record"
)

// Inputs digests what a revision is made from. A part that cannot be had is empty.
func (d *Desired) Inputs() (record.Inputs, error) {
	if d.Recorded != nil {
		return *d.Recorded, nil
	}
	inputs := record.Inputs{Source: Digest([]byte(d.Source))}
	if d.Range != "" {
		inputs.Range = Digest([]byte(d.Range))
	}
	if d.Chart != nil {
		inputs.Chart = Digest([]byte(d.Chart.Digest))
	}
	if d.Values != nil {
		text, err := json.Marshal([]any{d.Values, d.Render})
		if err != nil {
			return inputs, fmt.Errorf("the values are not JSON: %w", err)
		}
		inputs.Config = Digest(text)
		if places := integersIn(d.Values); places != "" {
			inputs.Integers = Digest([]byte(places))
		}
	}
	return inputs, nil
}

// integersIn describes where values hold integers. JSON writes those as it does floats, but a template
// does not: 20270102 from a values file prints as 2.0270102e+07, and from --set as it is.
func integersIn(value any) string {
	var places []string
	add := func(key, inner any) {
		if below := integersIn(inner); below != "" {
			places = append(places, fmt.Sprintf("%#v:{%s}", key, below))
		}
	}
	switch value := value.(type) {
	case int, int64:
		return "int"
	case map[string]any:
		for key, inner := range value {
			add(key, inner)
		}
	case []any:
		for i, inner := range value {
			add(i, inner)
		}
	}
	slices.Sort(places)
	return strings.Join(places, ",")
}

// WithIntegers returns a copy of values in which each whole number is an integer.
func WithIntegers(value any) any {
	switch value := value.(type) {
	case float64:
		if whole := int64(value); float64(whole) == value {
			return whole
		}
	case map[string]any:
		fields := make(map[string]any, len(value))
		for key, inner := range value {
			fields[key] = WithIntegers(inner)
		}
		return fields
	case []any:
		items := make([]any, len(value))
		for i, inner := range value {
			items[i] = WithIntegers(inner)
		}
		return items
	}
	return value
}

// SameConfig reports whether a revision's values may be the wanted ones. Wanted values without integers may have
// lost them, when reused from a record or copied into a Release, so a fresh render has to decide.
func SameConfig(recorded, wanted record.Inputs) bool {
	return recorded.Config == wanted.Config && (wanted.Integers == "" || recorded.Integers == wanted.Integers)
}

// Digest returns a short hash for a journal.
func Digest(data []byte) string {
	sum := sha256.Sum256(data)
	return base64.RawURLEncoding.EncodeToString(sum[:15])
}
