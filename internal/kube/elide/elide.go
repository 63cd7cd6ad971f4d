// Package elide takes quoted values and objects out of another program's error
// message, and leaves the field and the reason. It needs to know no secret: what
// is quoted goes, unless the words before it say that it is a name.
package elide

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Mask stands in for what was taken out.
const Mask = "***"

const (
	// longestResult ends the work on a huge message. No status holds as much.
	longestResult = 16 << 10
	// shortestEcho is the length from which a refused value is also looked for, unquoted, in the reason.
	shortestEcho = 6
	// longestLeadIn is how far before a quotation the words that introduce it are looked for.
	longestLeadIn = 400
)

// The groups of start.
const (
	fieldError = iota + 1
	templateSource
	rawValue
	bareValue
	object
	quotation
)

var (
	start = regexp.MustCompile(`((?:Invalid|Unsupported|Duplicate) value: |Not found: )` +
		`|(at <[^>\n]{1,200}>:)` +
		`|(expected (?:string|boolean|list|map|any scalar), got |range can't iterate over |\n@@ |(?m:^\s*(?:apiVersion|data|stringData):\s))` +
		"|(unmarshal number -?[0-9][-+.0-9e]*|!!\\w+ `[^\\n]*`)" +
		`|(\{\s*\\*["'][^"'\n]{1,253}["']\s*:|\{[A-Za-z]\w*:|map\[|&[\w.]*\{|\b\w+\.[A-Z]\w*\{|\[\]\w+ ?\{)` +
		`|("|\B'[^'\s]+'\B)`)

	// namesFollow matches the words after which names or a rule's own constants are quoted, and those that have been.
	namesFollow = regexp.MustCompile(`(?i)\b(?:(?:webhook|validatingadmissionpolicy|policy|binding|rule|expression|podsecurity|user|group|resource|kind|` +
		`version|namespace|serviceaccount|service|container|volume|label|annotation|field|template|function)s?|` +
		`executing|(?-i:Get|Post|Patch|Delete)|(?:supported|valid|allowed) \w+(?: are)?|must be|one of)` +
		`(?:[\s:=,(\[{']|\b(?:and|or)\b|"[^"\s]*"|'[^'\s]*')*$`)
	name = regexp.MustCompile(`^[^\s{}]{1,253}$`)
	// harmless matches values that tell nothing. A schema's error gives the type in place of the value.
	harmless = regexp.MustCompile(`^(?:null|true|false|'[[:punct:]]'|"(?:null|string|integer|number|boolean|object|array)?")$`)

	scalar    = regexp.MustCompile(`^(?:null|true|false|-?[0-9][-+.0-9a-fx]*)(?:[:,\]]|$)`)
	composite = regexp.MustCompile(`^(?:map\[|\[|\(\*|&?[\w.]*[{(])`)
)

// Values returns a message without the values and objects that it quotes. The given names may stay.
func Values(message string, names ...string) string {
	return (&scanner{rest: message, names: names}).run()
}

// FieldError is Values for the reason why one field is refused. Kubernetes puts
// only its own constants in single quotes, and after the first line only a diff.
func FieldError(message string) string {
	line, _, _ := strings.Cut((&scanner{rest: message, keepSingleQuotes: true}).run(), "\n")
	return line
}

type scanner struct {
	out              strings.Builder
	rest             string
	names            []string
	keepSingleQuotes bool
	// refused is the value of the latest field error.
	refused string
}

func (s *scanner) run() string {
	for s.rest != "" && s.out.Len() < longestResult {
		match := start.FindStringSubmatchIndex(s.rest)
		if match == nil {
			s.keep(len(s.rest))
			break
		}
		s.keep(match[0])
		length := match[1] - match[0]
		switch group := slices.IndexFunc(match[2:], func(at int) bool { return at >= 0 })/2 + 1; group {
		case fieldError:
			s.keep(length)
			s.fieldValue()
		case templateSource:
			s.keep(length)
		case rawValue: // nothing shows where it ends
			s.keep(length)
			s.drop(len(s.rest))
		case bareValue:
			lead := strings.IndexAny(s.rest, "`-0123456789")
			s.keep(lead)
			s.drop(length - lead)
		case object:
			s.drop(objectLength(s.rest))
		case quotation:
			s.quotation(length)
		}
	}
	return s.out.String()
}

func (s *scanner) keep(length int) {
	text := s.rest[:length]
	if len(s.refused) >= shortestEcho {
		text = strings.ReplaceAll(text, s.refused, Mask)
	}
	s.out.WriteString(text)
	s.rest = s.rest[length:]
}

func (s *scanner) drop(length int) {
	s.out.WriteString(Mask)
	s.rest = s.rest[length:]
}

// fieldValue drops the value that a field error begins with, if it has one.
func (s *scanner) fieldValue() {
	s.keepSingleQuotes, s.refused = true, ""
	var length int
	switch {
	case strings.HasPrefix(s.rest, `"`):
		length = quotedLength(s.rest)
	case scalar.MatchString(s.rest), composite.MatchString(s.rest):
		length = literalLength(s.rest)
	}
	value := s.rest[:length]
	if value == "" || harmless.MatchString(value) {
		s.keep(length)
		return
	}
	s.drop(length)
	if plain, err := strconv.Unquote(value); err == nil && len(plain) >= shortestEcho {
		s.refused = plain
		if strings.ContainsAny(plain, "\"'{[\n") { // the scan would cut its echo to pieces
			s.rest = strings.ReplaceAll(s.rest, plain, Mask)
		}
	}
}

func (s *scanner) quotation(length int) {
	single := s.rest[0] == '\''
	if !single {
		length = quotedLength(s.rest)
	}
	quoted, before := s.rest[:length], s.out.String()
	inside := strings.Trim(quoted, `"'`)
	isName := name.MatchString(inside) && namesFollow.MatchString(before[max(0, len(before)-longestLeadIn):])
	if isName || (single && s.keepSingleQuotes) || harmless.MatchString(quoted) || slices.Contains(s.names, inside) {
		s.keep(length)
	} else {
		s.drop(length)
	}
}

// quotedLength measures the double-quoted string that text begins with. One that does not end takes all of the text.
func quotedLength(text string) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(text)
}

// literalLength measures the JSON or Go literal that text begins with.
func literalLength(text string) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			i += quotedLength(text[i:]) - 1
		case depth == 0 && strings.IndexByte(":,] ", c) >= 0 && !strings.HasPrefix(text[i:], " {"):
			return i
		case strings.IndexByte("{[(", c) >= 0:
			depth++
		case strings.IndexByte("}])", c) >= 0:
			depth--
		}
	}
	return len(text)
}

// objectLength measures the object that text begins with. Only JSON says for sure where it ends.
func objectLength(text string) int {
	var whole json.RawMessage
	if json.NewDecoder(strings.NewReader(text)).Decode(&whole) == nil {
		return len(whole)
	}
	opened := strings.Count(text, "{") + strings.Count(text, "[")
	if closed := strings.Count(text, "}") + strings.Count(text, "]"); closed != opened {
		return len(text)
	}
	return strings.LastIndexAny(text, "}]") + 1
}
