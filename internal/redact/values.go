package redact

import (
	"encoding/base64"
	"fmt"
	"strconv"
)

// Leaves returns every string and number in decoded JSON or YAML, as text,
// apart from words that their key shows to be no secret, such as `user: admin`.
func Leaves(value any) []string { return appendLeaves(nil, "", value) }

func appendLeaves(leaves []string, key string, value any) []string {
	switch value := value.(type) {
	case map[string]any:
		for name, child := range value {
			leaves = appendLeaves(leaves, innerKey(key, name), child)
		}
	case []any:
		for _, child := range value {
			leaves = appendLeaves(leaves, key, child)
		}
	case float64:
		leaves = append(leaves, fmt.Sprint(value), strconv.FormatFloat(value, 'f', -1, 64))
	case bool, nil:
	default:
		if text := fmt.Sprint(value); !isHarmless(key, text) {
			leaves = append(leaves, text)
		}
	}
	return leaves
}

// innerKey returns the key that says what a nested value is: all under "passwords" is a password.
func innerKey(outer, name string) string {
	if credentialKey.MatchString(outer) {
		return outer
	}
	return name
}

// SecretData returns the Leaves of a Secret's data, as written and decoded.
func SecretData(secret map[string]any) []string {
	leaves := Leaves(secret["stringData"])
	data, ok := secret["data"].(map[string]any)
	if !ok {
		return append(leaves, Leaves(secret["data"])...)
	}
	for key, value := range data {
		text, _ := value.(string)
		if plain, err := base64.StdEncoding.DecodeString(text); err == nil && text != "" {
			if isHarmless(key, string(plain)) {
				continue
			}
			leaves = append(leaves, string(plain))
		}
		leaves = appendLeaves(leaves, key, value)
	}
	return leaves
}
