// Package docs_test holds the links and examples in the docs to the product.
package docs_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/windvane-dev/windvane/test/harness"
)

const root = "../.."

var suite harness.Suite

func TestMain(m *testing.M) { os.Exit(suite.Run(m)) }

type page struct{ path, text string }

func read(t *testing.T, path string) page {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return page{path, string(text)}
}

func pages(t *testing.T) []page {
	t.Helper()
	var all []page
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*/*.md"} {
		paths, err := filepath.Glob(filepath.Join(root, pattern))
		if err != nil || len(paths) == 0 {
			t.Fatalf("no page matches %s: %v", pattern, err)
		}
		for _, path := range paths {
			all = append(all, read(t, path))
		}
	}
	return all
}

// find returns the first group of each match.
func (p page) find(pattern string) []string {
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(p.text, -1) {
		found = append(found, match[1])
	}
	return found
}

func (p page) blocks(language string) []string { return p.find("(?s)```" + language + "\n(.*?)```") }

func (p page) anchors() []string {
	headings := p.find(`(?m)^#+ (.*)$`)
	for i, heading := range headings {
		headings[i] = strings.ReplaceAll(regexp.MustCompile(`[^a-z0-9 _-]`).ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	}
	return headings
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	t.Parallel()
	for _, p := range pages(t) {
		for _, link := range p.find(`\]\(([^):]+)\)`) {
			file, anchor, _ := strings.Cut(link, "#")
			target := p.path
			if file != "" {
				target = filepath.Join(filepath.Dir(p.path), file)
			}
			if _, err := os.Stat(target); err != nil || (anchor != "" && !slices.Contains(read(t, target).anchors(), anchor)) {
				t.Errorf("%s links to %s, which is not there", p.path, link)
			}
		}
	}
}

func TestTheREADMELinksToEveryPage(t *testing.T) {
	t.Parallel()
	readme := read(t, filepath.Join(root, "README.md"))
	for _, p := range pages(t) {
		if name := strings.TrimPrefix(p.path, root+"/"); strings.HasPrefix(name, "docs/") && !strings.Contains(readme.text, "("+name+")") {
			t.Errorf("the README does not link to %s", name)
		}
	}
}

func TestEveryReasonIsExplained(t *testing.T) {
	t.Parallel()
	var all strings.Builder
	for _, p := range pages(t) {
		all.WriteString(p.text)
	}
	reasons := read(t, filepath.Join(root, "internal/engine/intent/reasons.go")).find(`\tReason\w+ += "(\w+)"`)
	if len(reasons) == 0 {
		t.Fatal("the reasons have moved")
	}
	for _, reason := range reasons {
		if !strings.Contains(all.String(), "`"+reason+"`") {
			t.Errorf("no page explains the reason %s", reason)
		}
	}
}
