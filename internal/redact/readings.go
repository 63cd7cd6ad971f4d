package redact

import (
	"encoding/base64"
	"html"
	"net/url"
	"regexp"
	"sort"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	// deepestEscape is how many escapes, one upon the other, are undone.
	deepestEscape = 4
	// mostReadings bounds the work on a text that is full of escapes of every kind.
	mostReadings = 64
)

// A reading is a text with some escapes undone. Secrets are looked for in each
// reading, since the ways to escape one, in layers, are too many to list.
type reading struct {
	text string
	// source is the reading that this one was made from by edits; nil for the text itself.
	source *reading
	edits  []edit
	depth  int
}

// edit says which bytes of a reading stand for which of its source.
type edit struct{ here, there span }

// A decoding undoes one kind of escape.
type decoding struct {
	// sign is in every text that has such an escape.
	sign    string
	pattern *regexp.Regexp
	decode  func(escape string) string
}

var decodings = []decoding{
	{`\`, regexp.MustCompile(`\\(?:x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|\n[ \t]*|.)`), decodeBackslash},
	{"%", regexp.MustCompile(`%[[:xdigit:]]{2}`), decodePercent},
	{"&", regexp.MustCompile(`&#?\w{2,8};`), html.UnescapeString},
	{"", regexp.MustCompile(`[A-Za-z0-9+/]{8,}={0,2}`), decodeBase64},
}

// layout evens out what folding, indenting and quoting change: white space,
// which a URL's query writes as "+", and doubled single quotes.
var layout = decoding{"", regexp.MustCompile(`[\s+]{2,}|[\t\n\f\r+]|'{2,}`), func(run string) string {
	if run[0] == '\'' {
		return "'"
	}
	return " "
}}

func decodeBackslash(escape string) string {
	char, multibyte, _, err := strconv.UnquoteChar(escape, '"')
	switch {
	case escape[1] == '\n':
		return ""
	case err != nil:
		return escape[1:]
	case multibyte:
		return string(char)
	}
	return string([]byte{byte(char)})
}

func decodePercent(escape string) string {
	char, _ := url.PathUnescape(escape) // the pattern admits only valid ones
	return char
}

// decodeBase64 leaves what is not encoded text, such as a long word, as it is.
func decodeBase64(run string) string {
	plain, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(run, "="))
	if err != nil || !utf8.Valid(plain) {
		return run
	}
	return string(plain)
}

// readingsOf returns the different readings of a text, each with an even layout.
func readingsOf(text string) []*reading {
	all, seen := []*reading{{text: text}}, map[string]bool{text: true}
	for i := 0; i < len(all) && all[i].depth < deepestEscape; i++ {
		for _, d := range decodings {
			if len(all) == mostReadings || !strings.Contains(all[i].text, d.sign) {
				continue
			}
			if next := all[i].decoded(d); !seen[next.text] {
				all, seen[next.text] = append(all, next), true
			}
		}
	}
	for i, r := range all {
		all[i] = r.decoded(layout)
	}
	return all
}

func (r *reading) decoded(d decoding) *reading {
	next := &reading{source: r, depth: r.depth + 1}
	var text strings.Builder
	done := 0
	for _, at := range d.pattern.FindAllStringIndex(r.text, -1) {
		escape := r.text[at[0]:at[1]]
		if plain := d.decode(escape); plain != escape {
			text.WriteString(r.text[done:at[0]])
			next.edits = append(next.edits, edit{span{text.Len(), text.Len() + len(plain)}, span{at[0], at[1]}})
			text.WriteString(plain)
			done = at[1]
		}
	}
	if done == 0 {
		return r
	}
	next.text = text.String() + r.text[done:]
	return next
}

// original returns the bytes of the text itself that a span of the reading stands for.
func (r *reading) original(found span) span {
	for ; r.source != nil; r = r.source {
		found = span{r.origin(found.from).from, r.origin(found.to - 1).to}
	}
	return found
}

// origin returns the bytes of the source that one byte stands for.
func (r *reading) origin(at int) span {
	if after := sort.Search(len(r.edits), func(i int) bool { return r.edits[i].here.from > at }); after > 0 {
		last := r.edits[after-1]
		if at < last.here.to {
			return last.there
		}
		at += last.there.to - last.here.to
	}
	return span{at, at + 1}
}
