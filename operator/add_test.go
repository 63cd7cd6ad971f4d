package operator

import (
	"bytes"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/render"
	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
)

func chartFiles() fstest.MapFS {
	return fstest.MapFS{
		"shop/Chart.yaml":           {Data: []byte("{apiVersion: v2, name: shop, version: 1.0.0}")},
		"shop/charts/db/Chart.yaml": {Data: []byte("{apiVersion: v2, name: db, version: 1.0.0}")},
	}
}

func failure[T client.Object](c Controller[T]) string {
	c.Files = chartFiles()
	_, err := c.config(scheme.Scheme)
	return fmt.Sprint(err)
}

func TestMistakesAreRefusedAtOnce(t *testing.T) {
	type typed = Controller[*corev1.ConfigMap]
	for want, got := range map[string]string{
		"<nil>":               failure(typed{Chart: "./shop/"}),
		"set Chart":           failure(typed{}),
		"file does not exist": failure(typed{Chart: "store"}),
		"Chart.yaml":          failure(typed{Chart: "."}),
		`OnDelete is "Keep"`:  failure(typed{Chart: "shop", Options: Options{OnDelete: "Keep"}}),
		`OnFailure is "undo"`: failure(typed{Chart: "shop", Options: Options{OnFailure: "undo"}}),
		`"a" cannot be set`:   failure(typed{Chart: "shop", Overrides: map[string]string{"a": "b,c"}}),
		"set Kind":            failure(Controller[*unstructured.Unstructured]{Chart: "shop"}),
		"must be a pointer":   failure(Controller[client.Object]{Chart: "shop"}),
	} {
		if !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAnEmbeddedArchive(t *testing.T) {
	repository, download := chartrepo.Start(), httptest.NewRecorder()
	defer repository.Close()
	if err := repository.Publish("shop", "2.0.0", chartrepo.Files{}); err != nil {
		t.Fatal(err)
	}
	repository.ServeHTTP(download, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/shop-2.0.0.tgz", http.NoBody))
	chart, err := loadChart(fstest.MapFS{"shop.tgz": {Data: download.Body.Bytes()}}, "shop.tgz")
	if err != nil || chart.Helm.Metadata.Version != "2.0.0" {
		t.Fatalf("got %v, %v", chart, err)
	}
}

// The plain renderer shows that Helm 4's merge does print these values, in the words that the filter knows.
func TestHelmsMergePrintsNoValue(t *testing.T) {
	chart, err := loadChart(chartFiles(), "shop")
	if err != nil {
		t.Fatal(err)
	}
	defer func(output io.Writer) { log.SetOutput(output) }(log.Writer())
	logOf := func(renderer render.Renderer) string {
		var logged bytes.Buffer
		log.SetOutput(&logged)
		type table = map[string]any
		_, err := renderer.Render(t.Context(), render.Request{Chart: chart, Name: "shop", Nulls: render.NullsAsHelm4, Values: table{
			"global": table{"auth": table{"a": table{"x": 1}, "b": "plain"}},
			"db":     table{"global": table{"auth": table{"a": "first (secret)\nsecret", "b": table{"key": "second-secret"}}}},
		}})
		if err != nil {
			t.Fatal(err)
		}
		log.Print("the program's own (entry)")
		return logged.String()
	}
	if plain := logOf(render.NewInProcess()); !strings.Contains(plain, "first (secret)") || !strings.Contains(plain, "second-secret") {
		t.Fatalf("Helm no longer prints both values: %s", plain)
	}
	if filtered := logOf(discreetRenderer{render.NewInProcess()}); strings.Contains(filtered, "secret") || !strings.Contains(filtered, "own (entry)") {
		t.Errorf("the log holds: %s", filtered)
	}
}
