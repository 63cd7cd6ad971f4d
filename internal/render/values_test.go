package render

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestParseValuesReadsAsHelmDoes(t *testing.T) {
	const clean = "big: 20270102123456\nv: 1.10\nid: \"007\"\ny: on\ngone: null\nm:\n  a: 1\n  b: |\n    x\n"
	want := map[string]any{
		"big": 20270102123456.0, "v": 1.1, "id": "007", "true": true, "gone": nil, "m": map[string]any{"a": 1.0, "b": "x\n"},
	}
	for name, text := range map[string]string{
		"clean":             clean,
		"CRLF":              strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":               "\ufeff" + clean,
		"BOM and separator": "\ufeff---\n" + clean,
		"no last newline":   strings.TrimSpace(clean),
		"several documents": "# first\n---\nm: {a: 2}\n---\n---\n" + clean + "---\n",
		"aliases":           "m: &m {a: 1}\nv: *m\n---\n" + clean,
	} {
		if diff := cmp.Diff(want, valuesOf(t, text)); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestParseValuesRefuses(t *testing.T) {
	for mention, text := range map[string]string{
		"line 2":           "a: 1\n\tb: 2",
		"cannot unmarshal": "- a list",
		"limit of 4 MiB":   "a: " + strings.Repeat("x", 4<<20),
		"aliases expanded": "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 10) + "]",
		"200 levels":       "a: " + strings.Repeat("[", 300) + strings.Repeat("]", 300),
	} {
		_, err := ParseValues([]byte(text))
		wantError(t, err, mention)
	}
}

func TestMergeValuesMutatesNeither(t *testing.T) {
	const baseText, overText = "{m: {a: 1, b: 2}, l: [1, 2], keep: 1}", "{m: {b: null, c: 3}, l: [3]}"
	base, over := valuesOf(t, baseText), valuesOf(t, overText)
	got := []map[string]any{MergeValues(base, over), base, over}
	want := []map[string]any{valuesOf(t, "{m: {a: 1, b: null, c: 3}, l: [3], keep: 1}"), valuesOf(t, baseText), valuesOf(t, overText)}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestManyDocumentsCostNoMoreEachThanFew(t *testing.T) {
	bytesPerDocument := func(documents int) uint64 {
		var text strings.Builder
		for i := range documents {
			fmt.Fprintf(&text, "---\nm: {k%d: 1}\n", i)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		merged, _ := valuesOf(t, text.String())["m"].(map[string]any)
		runtime.ReadMemStats(&after)
		if len(merged) != documents {
			t.Fatalf("%d of %d documents were merged", len(merged), documents)
		}
		return (after.TotalAlloc - before.TotalAlloc) / uint64(documents)
	}
	if few, many := bytesPerDocument(100), bytesPerDocument(4000); many > 2*few {
		t.Errorf("each of many documents allocates %d bytes, and each of few %d", many, few)
	}
}
