package render

import (
	"strings"
	"testing"
)

func TestOutputThatIsSmallAsTextButHugeOnceParsedIsRefused(t *testing.T) {
	list := func(item string, n int) string { return "[" + strings.Repeat(item+",", n) + "]" }
	for mention, text := range map[string]string{
		"1000000 keys and values": strings.Repeat("---\na: &a "+list("1", 500)+"\nb: "+list("*a", 500)+"\n", 5),
		"aliases expanded":        "a: &a " + strings.Repeat("x", 1<<20) + "\nb: " + list("*a", 40),
	} {
		_, err := postRender(map[string]string{"big.yaml": text}, Request{})
		wantError(t, err, "big.yaml", mention)
	}
	if err := CheckManifestSize(map[string]string{"a.yaml": "a: &a {b: '" + strings.Repeat(",", MaxManifestNodes) + "'}\nc: *a"}); err != nil {
		t.Error(err)
	}
}
