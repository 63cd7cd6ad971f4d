package intent

import (
	"testing"
	"testing/fstest"

	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/render"
	"github.com/windvane-dev/windvane/internal/source"
)

// Journals hold these digests. If they changed, a new build would upgrade every release and run its hooks.
func TestTheDigestsOfInputsNeverChange(t *testing.T) {
	chart, err := source.LoadFS(fstest.MapFS{
		"Chart.yaml":       {Data: []byte("{apiVersion: v2, name: shop, version: 1.0.0}")},
		"templates/a.yaml": {Data: []byte("kind: A")},
	})
	if err != nil {
		t.Fatal(err)
	}
	desired := Desired{
		Chart: chart, Source: "somewhere", Values: map[string]any{"tag": "v2", "replicas": 2.0},
		Render: render.Options{Kustomize: []render.Kustomize{{Images: []render.Image{{Name: "shop", NewTag: "v3"}}}}},
	}
	got, err := desired.Inputs()
	if want := (record.Inputs{Chart: "kvUL2g3LW1yz--kLs0pd", Config: "HSKM597_j2Ese3yYj1aL", Source: "krY1nHIfz2-BXyG8Q0v_"}); err != nil || got != want {
		t.Errorf("got %#v, %v; want %#v", got, err, want)
	}
}
