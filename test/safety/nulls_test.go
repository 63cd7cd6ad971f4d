package safety

import (
	"fmt"
	"testing"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
)

func TestATakeoverChangesNothingHoweverHelmReadTheNulls(t *testing.T) {
	t.Parallel()
	files := chartrepo.Files{
		"values.yaml":                     "inner: {context: {user: null}}",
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
		})
	}
}
