package apply

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

func TestAManifestParsesHoweverItWasSaved(t *testing.T) {
	const clean = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: b\n"
	for name, text := range map[string]string{
		"clean":           clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"BOM":             "\ufeff" + clean,
		"empty documents": "---\n# nothing\n---\n\n---\n" + clean + "---\nnull\n---\n{}\n",
		"comments":        strings.ReplaceAll(clean, "---", "--- # next"),
		"a list":          "{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}, {apiVersion: v1, kind: SecretList, items: [{metadata: {name: b}}]}]}",
	} {
		objects, err := Parse(text)
		if got := fmt.Sprint(Refs(objects)); err != nil || got != "[ConfigMap a Secret b]" {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestWhatIsNoObjectIsRefusedWithItsFile(t *testing.T) {
	for text, problem := range map[string]string{
		"metadata: {name: a}": "apiVersion and kind",
		"{apiVersion: v1, kind: Secret, metadata: {name: 7}}": "metadata.name",
		"{apiVersion: v1, kind: List, items: [7]}":            "not an object",
	} {
		_, err := Parse("---\n# Source: shop/templates/a.yaml\n" + text)
		bad, ok := errors.AsType[*ManifestError](err)
		if !ok || bad.Source != "shop/templates/a.yaml" || !strings.Contains(bad.Problem, problem) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
