package redact

import (
	"encoding/base64"
	"regexp"
	"slices"
	"strings"
)

const (
	// shortest is the length under which a secret is masked only between
	// quotes: masking every "1" or "no" would hide nothing and garble all.
	shortest = 4
	// distinctive is the length from which text is no coincidence, in either case of its letters.
	distinctive = 8
	// longestNeedle is the size of the pieces by which a long secret is found, even if it is cut short.
	longestNeedle = 128
	// yamlExcerpt is how much of a long value a YAML parser's error quotes.
	yamlExcerpt = 7
)

// A needle is text that gives a secret away.
type needle struct {
	text string
	// quoted says that the text is a short secret with its quotes, which stay.
	quoted bool
}

// needles returns those of all secrets.
func (s *Set) needles() map[needle]struct{} {
	all := map[needle]struct{}{}
	for secret := range s.secrets {
		switch {
		case secret == "" || slices.Contains(s.public, secret):
		case len(secret) < shortest:
			for _, form := range []string{secret, encode(secret)} {
				all[needle{`"` + evenLayout(form) + `"`, true}] = struct{}{}
			}
		default:
			for _, form := range forms(secret) {
				form = evenLayout(strings.TrimSpace(form))
				for from := 0; from < len(form) && len(form) >= shortest; from += longestNeedle {
					end := min(from+longestNeedle, len(form))
					all[needle{text: form[max(0, end-longestNeedle):end]}] = struct{}{}
				}
			}
		}
	}
	return all
}

// within returns what to mask, given that the needle stands at a place of a text in some case of its letters.
func (n needle) within(text string, at int) (secret span, ok bool) {
	end := at + len(n.text)
	isWord := everyday[strings.ToLower(n.text)]
	switch {
	case text[at:end] != n.text && (isWord || len(n.text) < distinctive):
		return span{}, false
	case n.quoted:
		return span{at + 1, end - 1}, true
	}
	return span{at, end}, !isWord || standsAlone(text[:at], text[end:])
}

// forms returns the secret, the parts of it that may show alone, and what no reading decodes.
func forms(secret string) []string {
	// A template often trims a line end before it encodes.
	all := slices.Concat([]string{secret, encode(secret)}, base64Cores(strings.TrimSpace(secret)))
	if strings.Contains(secret, "\n") {
		all = slices.AppendSeq(all, strings.Lines(secret))
	}
	for word := range words(secret) {
		if len(word) >= distinctive && looksRandom.MatchString(word) {
			all = append(all, word) // such as the password in a URL
		}
	}
	if len(secret) > yamlExcerpt {
		all = append(all, secret[:yamlExcerpt]+"...")
	}
	return all
}

// looksRandom matches a word with digits amid its letters, unlike "postgres16".
var looksRandom = regexp.MustCompile(`[A-Za-z][0-9]+[A-Za-z].*[0-9]|[0-9][A-Za-z]+[0-9]|[A-Z].*[0-9][A-Za-z]|[0-9].*[A-Z]`)

func evenLayout(text string) string {
	if !strings.ContainsAny(text, " \t\n\f\r+'") {
		return text
	}
	return layout.pattern.ReplaceAllStringFunc(text, layout.decode)
}

func encode(secret string) string { return base64.StdEncoding.EncodeToString([]byte(secret)) }

// base64Cores returns what shows of a secret inside a longer base64 text, at each of the three alignments.
func base64Cores(secret string) []string {
	if len(secret) < shortest {
		return nil
	}
	cores := make([]string, 3)
	for offset := range cores {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, offset), secret...))
		cores[offset] = encoded[(offset*8+5)/6 : (offset+len(secret))*8/6]
	}
	return cores
}
