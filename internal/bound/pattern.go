package bound

import (
	"fmt"
	"regexp"
	"regexp/syntax"
)

// The limits on one regular expression.
const (
	MaxPatternBytes = 4096
	MaxPatternSteps = 10_000
)

// Pattern is a regular expression of a known cost.
type Pattern struct {
	*regexp.Regexp
	// Steps is its length with counted repeats written out. A match takes at most that many for each byte of text.
	Steps int
}

var patterns = func() *Memo[Pattern] {
	const cacheBytes, bytesPerStep, bytesPerByte = 8 << 20, 64, 256
	return NewMemo(cacheBytes, compilePattern, func(text []byte, p Pattern) int { return p.Steps*bytesPerStep + len(text)*bytesPerByte })
}()

// CompilePattern compiles a regular expression, unless it is past a limit.
func CompilePattern(expression string) (Pattern, error) { return patterns.Parse([]byte(expression)) }

func compilePattern(text []byte) (Pattern, error) {
	if len(text) > MaxPatternBytes {
		return Pattern{}, fmt.Errorf("the regular expression is longer than the limit of %d bytes", MaxPatternBytes)
	}
	tree, err := syntax.Parse(string(text), syntax.Perl)
	if err != nil {
		return Pattern{}, err
	}
	steps := stepsOf(tree)
	if steps > MaxPatternSteps {
		return Pattern{}, fmt.Errorf("the regular expression, with its repeats written out, is longer than the limit of %d steps", MaxPatternSteps)
	}
	compiled, err := regexp.Compile(string(text))
	return Pattern{compiled, steps}, err
}

// stepsOf cannot overflow: the parser refuses nested repeats that multiply to more than 1000.
func stepsOf(tree *syntax.Regexp) int {
	steps := 1
	if tree.Op == syntax.OpLiteral {
		steps = len(tree.Rune)
	}
	for _, part := range tree.Sub {
		steps += stepsOf(part)
	}
	if tree.Op == syntax.OpRepeat {
		steps *= max(tree.Min, tree.Max, 1)
	}
	return steps
}
