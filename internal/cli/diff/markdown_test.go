package diff

import (
	"fmt"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"
)

// outsideCode returns all of a comment that a forge would read as markup or prose.
func outsideCode(t *testing.T, comment string) string {
	t.Helper()
	source, prose := []byte(comment), &strings.Builder{}
	document := goldmark.New(goldmark.WithExtensions(extension.GFM)).Parser().Parse(text.NewReader(source))
	err := ast.Walk(document, func(node ast.Node, _ bool) (ast.WalkStatus, error) {
		switch node := node.(type) {
		case *ast.CodeSpan, *ast.FencedCodeBlock:
			return ast.WalkSkipChildren, nil
		case *ast.Text:
			prose.Write(node.Value(source))
		case *ast.HTMLBlock:
			prose.Write(node.Lines().Value(source))
		case *ast.RawHTML:
			prose.Write(node.Segments.Value(source))
		case *ast.AutoLink:
			prose.Write(node.URL(source))
		}
		return ast.WalkContinue, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return prose.String()
}

func TestOthersTextStaysText(t *testing.T) {
	for _, given := range []string{
		"@THEIRS", "`THEIRS", "THEIRS`", "a`` THEIRS ``b", "\n```\nTHEIRS\n```\n", "\n `````\nTHEIRS", "\r```\rTHEIRS", "\n\n# THEIRS\n/THEIRS",
		"</details><b>THEIRS</b>", "[THEIRS](https://THEIRS.example.com)", "\\`THEIRS", "\n~~~\nTHEIRS",
	} {
		result := NewResult([]*Report{
			{Name: given, Namespace: given, Action: "upgrade", Warnings: []string{given}, Hooks: []Hook{{given, given, given}},
				Objects: []Object{{Action: change, Kind: given, Name: given, Diff: "+" + given + "\n"}, {Action: keep, Reason: given}}},
			{File: given, Error: given},
		}, []string{given})
		for _, comment := range []string{result.Markdown(), ErrorMarkdown(given)} {
			if !strings.Contains(comment, "THEIRS") || strings.Contains(outsideCode(t, comment), "THEIRS") || strings.Contains(comment, "\n/") {
				t.Errorf("%q gives:\n%s", given, comment)
			}
		}
	}
}

func TestACommentFitsAndKeepsErrorsAndShortDiffs(t *testing.T) {
	const gitHubsLimit = 65536
	for _, count := range []int{3, 2000} {
		reports := []*Report{{Name: "short", Action: "upgrade", Objects: []Object{{Action: change, Diff: "+the short one\n"}}}}
		for i := range count {
			reports = append(reports, &Report{Name: fmt.Sprint("long", i), Action: "install", Objects: []Object{{Action: create, Diff: strings.Repeat("+line\n", 100_000/count)}}})
		}
		comment := NewResult(append(reports, &Report{Name: "last", Error: "the cause"}), nil).Markdown()
		prose := outsideCode(t, comment)
		if len(comment) > gitHubsLimit || !strings.Contains(comment, "the cause") || !strings.Contains(prose, "not fit here") ||
			strings.Contains(prose, "+line") || (count == 3 && !strings.Contains(comment, "+the short one")) {
			t.Errorf("%d releases give %d bytes:\n%.2000s", count, len(comment), comment)
		}
	}
}
