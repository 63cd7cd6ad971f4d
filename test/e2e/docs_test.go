//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
)

// docBlock returns the first block of code in this language on a page of the docs.
func (s *scenario) docBlock(page, language string) string {
	s.t.Helper()
	text, err := os.ReadFile(filepath.Join(root, "docs", page))
	s.Must(err)
	match := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindSubmatch(text)
	if match == nil {
		s.t.Fatalf("docs/%s has no block of %s", page, language)
	}
	return string(match[1])
}
