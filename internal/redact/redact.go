// Package redact keeps secrets out of text that leaves the process.
package redact

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/windvane-dev/windvane/internal/kube/elide"
)

const (
	// Mask stands in for a secret.
	Mask = elide.Mask
	// longestSearch is how much of a message is searched: its start and its end.
	longestSearch = 16 << 10
)

// Set holds secrets. The zero Set is empty and ready for use. Adding is cheap;
// the work is done when there is text to mask.
type Set struct {
	secrets  map[string]struct{}
	public   []string
	passages []string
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

// Clone returns a Set that what is added to s later does not change.
func (s *Set) Clone() *Set {
	return &Set{secrets: maps.Clone(s.secrets), public: s.public, passages: s.passages}
}

// AddValues adds the Leaves of decoded JSON or YAML.
func (s *Set) AddValues(value any) { s.Add(Leaves(value)...) }

// Allow exempts secrets that equal one of these names. A user name that is
// also the release's name is no secret, and masking it would hide what a
// message is about.
func (s *Set) Allow(names ...string) { s.public = slices.Concat(s.public, names) }

// Spare exempts passages that are known to hold no secret, even if a secret equals a part of one.
func (s *Set) Spare(passages ...string) { s.passages = slices.Concat(s.passages, passages) }

// Apply returns text with each secret masked, however it is quoted, escaped, folded or encoded.
func (s *Set) Apply(text string) string { return s.ApplyAll([]string{text})[0] }

// ApplyAll is Apply for many texts, at the cost of one.
func (s *Set) ApplyAll(texts []string) []string {
	masked := make([]string, len(texts))
	for i, spans := range s.find(texts) {
		masked[i] = cover(texts[i], spans)
	}
	return masked
}

// Message is Apply for a text of any length that is to be cut to limit bytes.
// It also takes out the values that an error of a schema, a template or a parser quotes.
func (s *Set) Message(text string, limit int) string {
	return Shorten(s.withoutRenderedValues(s.Excerpt(text)), limit)
}

// WaryMessage is Message for a Set that may lack some secret. It takes out all that the text quotes.
func (s *Set) WaryMessage(text string, limit int) string {
	return Shorten(s.withoutQuoted(s.withoutRenderedValues(s.Excerpt(text))), limit)
}

// Excerpt is Apply at a bounded cost: it leaves out the middle of a long text.
func (s *Set) Excerpt(text string) string {
	if len(text) <= longestSearch {
		return s.Apply(text)
	}
	// A secret that the cut goes through is not found, so all around the cut is covered.
	text = text[:longestSearch/2] + text[len(text)-longestSearch/2:]
	spans := s.find([]string{text})[0]
	spans = append(spans, span{longestSearch / 4, longestSearch * 3 / 4})
	return strings.ToValidUTF8(cover(text, spans), "")
}

// span is a range of bytes.
type span struct{ from, to int }

// cover puts one Mask in the place of each run of spans that touch.
func cover(text string, spans []span) string {
	if len(spans) == 0 {
		return text
	}
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	var out strings.Builder
	done := 0
	for i, next := range spans {
		if i == 0 || next.from > done {
			out.WriteString(text[done:next.from])
			out.WriteString(Mask)
		}
		done = max(done, next.to)
	}
	return out.String() + text[done:]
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
