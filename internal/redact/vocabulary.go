package redact

import (
	"slices"
	"strings"
)

// Vocabulary holds the words of texts that are no secret, such as a chart's files.
type Vocabulary map[string]struct{}

// Learn adds the words of a text.
func (v Vocabulary) Learn(text string) {
	for word := range words(text) {
		v[strings.ToLower(word)] = struct{}{}
	}
}

// strange returns the words of a line that are not in the vocabulary, if they are enough to be a secret.
func (v Vocabulary) strange(line string) []string {
	var found []string
	size := 0
	for word := range words(line) {
		if _, known := v[strings.ToLower(word)]; !known {
			found, size = append(found, word), size+len(word)
		}
	}
	if size < shortest {
		return nil
	}
	return found
}

// AddUnexplained is for texts that were made from secrets which can no longer
// be had. It adds each line that neither the vocabulary nor the Set explains.
func (s *Set) AddUnexplained(texts []string, public Vocabulary) {
	texts = slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return public.strange(text) == nil })
	for i, spans := range s.find(texts) {
		// Where a part of a line is masked already, the pieces around it are judged alone.
		for piece := range strings.SplitSeq(cover(texts[i], spans), Mask) {
			for line := range strings.Lines(piece) {
				s.addStrange(strings.TrimSpace(line), public)
			}
		}
	}
}

// addStrange adds a line with strange words, and the parts of it that may show alone.
func (s *Set) addStrange(line string, public Vocabulary) {
	strange := public.strange(line)
	if strange == nil {
		return
	}
	s.Add(line)
	for _, part := range append(strange, strings.Fields(line)...) {
		if len(part) >= distinctive && public.strange(part) != nil {
			s.Add(part)
		}
	}
}
