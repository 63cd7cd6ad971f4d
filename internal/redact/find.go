package redact

import (
	"index/suffixarray"
	"slices"
	"sort"
	"strings"
	"sync"
)

// matchesPerByte bounds the work where secrets overlap without end. Past it, all of the text is masked.
const matchesPerByte = 16

// haystack is every reading of some texts in one index, so that the cost of a
// search is the sum of the texts and the secrets, and not their product.
type haystack struct {
	index *suffixarray.Index
	parts []part
}

type part struct {
	*reading
	// start is its place in the index, and of says which text it is a reading of.
	start, of int
}

func newHaystack(texts []string) *haystack {
	h := &haystack{}
	var all []byte
	for i, text := range texts {
		for _, r := range readingsOf(text) {
			h.parts = append(h.parts, part{r, len(all), i})
			all = append(appendLower(all, r.text), '\n') // no needle has a line end
		}
	}
	h.index = suffixarray.New(all)
	return h
}

// appendLower changes only ASCII, which keeps every byte in its place.
func appendLower(to []byte, text string) []byte {
	for _, c := range []byte(text) {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		to = append(to, c)
	}
	return to
}

func (h *haystack) partAt(at int) part {
	return h.parts[sort.Search(len(h.parts), func(i int) bool { return h.parts[i].start > at })-1]
}

// find returns where secrets stand in each text.
func (s *Set) find(texts []string) [][]span {
	found := make([][]span, len(texts))
	if len(s.secrets) == 0 {
		return found
	}
	h := newHaystack(texts)
	budget := matchesPerByte * (len(h.index.Bytes()) + 1)
	for n := range s.needles() {
		places := h.index.Lookup(appendLower(nil, n.text), budget)
		if budget -= len(places); budget == 0 {
			for i, text := range texts {
				found[i] = []span{{0, len(text)}}
			}
			return found
		}
		for _, at := range places {
			p := h.partAt(at)
			if secret, ok := n.within(p.text, at-p.start); ok {
				found[p.of] = append(found[p.of], p.original(secret))
			}
		}
	}
	fragile := sync.OnceValue(s.fragileWords)
	for _, p := range h.parts {
		if strings.Contains(p.text, Mask) {
			for _, remnant := range remnants(p.text, fragile()) {
				found[p.of] = append(found[p.of], p.original(remnant))
			}
		}
	}
	for i, text := range texts {
		found[i] = s.outsidePassages(text, found[i])
	}
	return found
}

// outsidePassages drops the spans that are a proper part of a spared passage.
func (s *Set) outsidePassages(text string, spans []span) []span {
	if len(spans) == 0 || len(s.passages) == 0 {
		return spans
	}
	// around holds, for each byte, the passage over it that reaches furthest.
	around := make([]span, len(text))
	for _, passage := range s.passages {
		for from := 0; passage != ""; {
			at := strings.Index(text[from:], passage)
			if at < 0 {
				break
			}
			place := span{from + at, from + at + len(passage)}
			for i := place.from; i < place.to; i++ {
				if place.to > around[i].to {
					around[i] = place
				}
			}
			from = place.to
		}
	}
	return slices.DeleteFunc(spans, func(secret span) bool { return secret.to <= around[secret.from].to && secret != around[secret.from] })
}
