package cli_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func chartPath(t *testing.T) string {
	t.Helper()
	path, err := filepath.Abs("testdata/shop")
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// lines leaves out the empty ones, in which releases of Helm differ.
func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

func TestValuesMeanWhatTheyMeanToHelm(t *testing.T) {
	t.Parallel()
	const plain = "tag: v2\nmore:\n  big: 12345678901\n  flag: yes\n  text: |\n    one\n    two\n"
	for name, c := range map[string]struct {
		file string
		args []string
	}{
		"CRLF":          {file: strings.ReplaceAll(plain, "\n", "\r\n")},
		"BOM":           {file: "\ufeff" + plain},
		"comments":      {file: "# prod\ntag: v2 # pinned\n# more:\n"},
		"only comments": {file: "# nothing yet\n"},
		"empty":         {},
		"anchors":       {file: "base: &base {a: 1, b: [x]}\nmore:\n  <<: *base\n  b: 2\n  copy: *base\n"},
		"documents":     {file: "---\n---\n" + plain + "---\nmore: {big: 1}\ncolour: null\n"},
		"set family": {file: plain, args: []string{
			"--set-literal", "more.l=a,b=c", "--set", "more.l=0,more.n=007,more.list[1]=x,more.j=2,more.id=12345678901", "--set-string", "more.s=1",
			"--set-file", "more.f=values.yaml", "--set-json", `more.j={"a":1}`, "--set-json", `{"more":{"k":[null]}}`, "--set", "more.flag=null",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := suite.Scenario(t)
			args := slices.Concat([]string{chartPath(t), "-f", s.WriteFile("values.yaml", c.file)}, c.args)
			s.Helm4(append([]string{"install", "theirs"}, args...)...).Run()
			s.Windvane(append([]string{"deploy", "--wait=false", "ours"}, args...)...).Run()
			theirs, ours := s.History("theirs")[0], s.History("ours")[0]
			if diff := cmp.Diff(theirs.Values, ours.Values); diff != "" {
				t.Errorf("values (-Helm +Windvane):\n%s", diff)
			}
			if diff := cmp.Diff(lines(strings.ReplaceAll(theirs.Manifest, "theirs", "ours")), lines(ours.Manifest)); diff != "" {
				t.Errorf("manifest (-Helm +Windvane):\n%s", diff)
			}
		})
	}
}
