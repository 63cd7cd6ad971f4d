// Package redact keeps secrets out of text that leaves the process.
package redact

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	// Mask stands in for a secret.
	Mask = "***"
	// shortest is the length under which a secret is masked only between
	// quotes: masking every "1" or "no" would hide nothing and garble all.
	shortest = 4
	// yamlExcerpt is how much of a long value a YAML parser's error quotes.
	yamlExcerpt = 7
)

// Set holds secrets. The zero Set is empty and ready for use. Adding is cheap;
// the work is done when there is text to mask.
type Set struct {
	secrets map[string]struct{}
	public  []string
}

// Add adds secrets.
func (s *Set) Add(secrets ...string) {
	if s.secrets == nil {
		s.secrets = map[string]struct{}{}
	}
	for _, secret := range secrets {
		s.secrets[secret] = struct{}{}
	}
}

// AddValues adds every string and number in decoded JSON or YAML.
func (s *Set) AddValues(value any) { s.Add(Leaves(value)...) }

// Leaves returns every string and number in decoded JSON or YAML, as text.
func Leaves(value any) []string {
	var leaves []string
	var walk func(any)
	walk = func(value any) {
		switch value := value.(type) {
		case map[string]any:
			for _, child := range value {
				walk(child)
			}
		case []any:
			for _, child := range value {
				walk(child)
			}
		case float64:
			leaves = append(leaves, fmt.Sprint(value), strconv.FormatFloat(value, 'f', -1, 64))
		case bool, nil:
		default:
			leaves = append(leaves, fmt.Sprint(value))
		}
	}
	walk(value)
	return leaves
}

// Allow exempts secrets that equal one of these names. A user name that is
// also the release's name is no secret, and masking it would hide what a
// message is about.
func (s *Set) Allow(names ...string) { s.public = append(s.public, names...) }

// Apply returns text with each secret masked: plain, quoted, folded, line by line, or in base64.
func (s *Set) Apply(text string) string {
	if text == "" {
		return ""
	}
	found, unfolded := map[string]string{}, unfold(text)
	for secret := range s.secrets {
		if slices.Contains(s.public, secret) {
			continue
		}
		for form, mask := range forms(secret) {
			switch flat := unfold(form); {
			case strings.Contains(text, form):
				found[form] = mask
			case len(flat) < shortest:
			case strings.Contains(text, flat):
				found[flat] = mask
			case strings.Contains(unfolded, flat):
				return s.Apply(unfolded) // YAML has folded or indented it, so the text gives up its layout
			}
		}
	}
	// The longest first, so that a secret inside another does not leave the rest of that showing.
	for _, form := range slices.SortedFunc(maps.Keys(found), func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) }) {
		text = strings.ReplaceAll(text, form, found[form])
	}
	return text
}

// ApplyAround is Apply, but leaves passages that are known to hold no secret as they are.
func (s *Set) ApplyAround(text string, passages []string) string {
	if len(passages) == 0 {
		return s.Apply(text)
	}
	parts := strings.Split(text, passages[0])
	for i, part := range parts {
		parts[i] = s.ApplyAround(part, passages[1:])
	}
	return strings.Join(parts, passages[0])
}

func unfold(text string) string { return strings.Join(strings.Fields(text), " ") }

// forms maps each way in which a secret may show to what replaces it.
func forms(secret string) map[string]string {
	if secret == "" {
		return nil
	}
	encoded := base64.StdEncoding.EncodeToString([]byte(secret))
	if len(secret) < shortest {
		return map[string]string{`"` + secret + `"`: `"` + Mask + `"`, `"` + encoded + `"`: `"` + Mask + `"`}
	}
	inJSON, _ := json.Marshal(secret) // a string always encodes
	all := []string{secret, encoded, unquoted(strconv.Quote(secret)), unquoted(string(inJSON)), unquoted(strconv.Quote(unquoted(string(inJSON))))}
	all = append(append(all, base64Cores(secret)...), strings.ReplaceAll(secret, "'", "''"))
	if trimmed := strings.TrimSpace(secret); trimmed != secret && len(trimmed) >= shortest {
		all = append(all, base64Cores(trimmed)...) // a template often trims a line end before it encodes
	}
	for line := range strings.Lines(secret) {
		all = append(all, strings.TrimSpace(line))
	}
	if len(secret) > yamlExcerpt {
		all = append(all, secret[:yamlExcerpt]+"...")
	}
	masks := make(map[string]string, len(all))
	for _, form := range all {
		if len(form) >= shortest {
			masks[form] = Mask
		}
	}
	return masks
}

func unquoted(quoted string) string { return quoted[1 : len(quoted)-1] }

// base64Cores returns what shows of a secret inside a longer base64 text, at each of the three alignments.
func base64Cores(secret string) []string {
	cores := make([]string, 3)
	for offset := range cores {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), secret...))
		cores[offset] = encoded[(offset*8+5)/6 : (offset+len(secret))*8/6]
	}
	return cores
}

// Shorten cuts text to at most limit bytes. It takes out the middle, since an
// error names its subject first and its cause last. Mask first: a secret that
// has been cut is not found.
func Shorten(text string, limit int) string {
	const gap = " ... "
	if len(text) <= limit {
		return text
	}
	half := (limit - len(gap)) / 2
	return strings.ToValidUTF8(text[:half]+gap+text[len(text)-half:], "")
}
