package redact

import (
	"regexp"
	"slices"
	"strings"
)

// An API server's error has lost its quotations before it comes here. Where it
// held a secret with a quote or a bracket in it, what is left of that secret
// stands next to a Mask, and no needle matches it.

var (
	anyWord = regexp.MustCompile(`[[:alnum:]]+|[[:^ascii:]]`)
	// wholeValue matches what comes before the Mask of a field error, which cuts through nothing.
	wholeValue = regexp.MustCompile(`(Invalid|Unsupported|Duplicate) value: $`)
)

// fragileWords returns the words of the secrets that may have been cut.
func (s *Set) fragileWords() map[string]bool {
	fragile := map[string]bool{}
	for secret := range s.secrets {
		if strings.ContainsAny(secret, `"'{}[]`) {
			for _, word := range anyWord.FindAllString(secret, -1) {
				fragile[word] = true
			}
		}
	}
	return fragile
}

// remnants returns the runs of fragile words on either side of each Mask in a text.
func remnants(text string, fragile map[string]bool) (found []span) {
	pieces := strings.Split(text, Mask)
	isCut := func(i int) bool {
		return i >= 0 && i < len(pieces)-1 && !wholeValue.MatchString(pieces[i][max(0, len(pieces[i])-len("Unsupported value: ")):])
	}
	start := 0
	for i, piece := range pieces {
		all := anyWord.FindAllStringIndex(piece, -1)
		leading := func() int { // how many of all are fragile before the first that is not
			other := slices.IndexFunc(all, func(at []int) bool { return !fragile[piece[at[0]:at[1]]] })
			if other < 0 {
				return len(all)
			}
			return other
		}
		if n := leading(); n > 0 && isCut(i-1) {
			found = append(found, span{start - len(Mask), start + all[n-1][1]})
		}
		slices.Reverse(all)
		if n := leading(); n > 0 && isCut(i) {
			found = append(found, span{start + all[n-1][0], start + len(piece) + len(Mask)})
		}
		start += len(piece) + len(Mask)
	}
	return found
}
