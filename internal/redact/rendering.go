package redact

import (
	"regexp"
	"strings"

	"github.com/windvane-dev/windvane/internal/kube/elide"
)

var (
	// schemaErrors match the errors of a JSON schema that quote the value, between two groups that stay.
	schemaErrors = []*regexp.Regexp{
		regexp.MustCompile(`(- at '.*?': )'.*'( does not match pattern )`),
		regexp.MustCompile(`(- at '.*?': ).*( is not valid [\w-]+): .*`),
		regexp.MustCompile(`(- at '.*?': (?:minimum|maximum|exclusiveM\w+|multipleOf): got ).*(, want )`),
	}
	// quotingError matches where the error of a template function, a YAML parser or a patch begins.
	// What a chart says with `fail` or `required` is none of these.
	quotingError = regexp.MustCompile(`error calling \w+:|range can't iterate over |\syaml: |kustomize post-renderer \d`)
)

// withoutRenderedValues takes out the values that an error in rendering quotes: any of them may be a secret.
func (s *Set) withoutRenderedValues(text string) string {
	for _, pattern := range schemaErrors {
		text = pattern.ReplaceAllString(text, "${1}"+Mask+"${2}")
	}
	if start := quotingError.FindStringIndex(text); start != nil {
		return text[:start[0]] + s.withoutQuoted(text[start[0]:])
	}
	return text
}

// withoutQuoted stops at the first spared passage, which is no longer the error's text.
func (s *Set) withoutQuoted(text string) string {
	quoting := text
	for _, passage := range s.passages {
		if passage != "" {
			quoting, _, _ = strings.Cut(quoting, passage)
		}
	}
	return elide.Values(quoting) + text[len(quoting):]
}
