package safety

import (
	"fmt"
	"testing"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
)

func TestATakeoverChangesNothingHoweverHelmReadNullsAndBlankLines(t *testing.T) {
	t.Parallel()
	files := chartrepo.Files{
		"values.yaml":                     "inner: {context: {user: null}}",
		"templates/text.yaml":             "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: text}\ndata:\n  text: |+\n    line\n\n\n",
		"charts/inner/Chart.yaml":         "{apiVersion: v2, name: inner, version: 1.0.0}",
		"charts/inner/values.yaml":        "context: {user: 1000, group: null}",
		"charts/inner/templates/out.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: out}\ndata: {context: {{ toJson .Values.context | quote }} }",
	}
	for _, major := range []int{3, 4} {
		t.Run(fmt.Sprint("Helm ", major), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.helm(major, "install", shop, w.publish(shop, files))
			w.specify(shop, "adopt: true")
			w.AwaitReady(shop)
			w.WantHistory(shop, "deployed")
			w.deploy(shop, files, "adopt: true")
			w.wantField("ConfigMap/text", ".data.text", "line\n")
		})
	}
}
