package render

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/source"
)

// schemaServer serves documents by path, and counts the requests.
func schemaServer(t *testing.T, document func(path string) string) (address string, requests *atomic.Int32) {
	requests = &atomic.Int32{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		if text := document(r.URL.Path); text == "" {
			http.NotFound(w, r)
		} else {
			fmt.Fprint(w, text)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, requests
}

// renderPatiently asks again for as long as the renderer says to wait, as the engine does.
func renderPatiently(t *testing.T, renderer Renderer, schema, values string) (*Result, error) {
	request := requestFor(chartOf(t, "values.schema.json", schema), valuesOf(t, values))
	for {
		result, err := renderer.Render(t.Context(), request)
		if _, waits := errors.AsType[*kube.Wait](err); !waits {
			return result, err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// wantUnchecked checks that the value "a: text" passes, with a warning that mentions the text.
func wantUnchecked(t *testing.T, renderer Renderer, schema, mention string) {
	t.Helper()
	result, err := renderPatiently(t, renderer, schema, "a: text")
	if err != nil {
		t.Fatalf("%s: %v", schema, err)
	}
	if said := strings.Join(result.Warnings, "\n"); !strings.Contains(said, mention) || strings.Contains(said, "hunter2") {
		t.Errorf("%s: the warnings should mention %q, and no secret: %s", schema, mention, said)
	}
}

func TestRemoteReferencesAreFetchedOnceAndEnforced(t *testing.T) {
	t.Parallel()
	eachRenderer(t, func(t *testing.T, renderer Renderer) {
		address, requests := schemaServer(t, func(path string) string {
			return map[string]string{"/k8s.json": `{"definitions": {"port": {"$ref": "port.json"}}}`, "/port.json": `{"type": "integer"}`}[path]
		})
		for _, schema := range []string{
			`{"properties": {"a": {"$ref": "` + address + `/k8s.json#/definitions/port"}}}`,
			`{"$id": "` + address + `/values.json", "properties": {"a": {"$ref": "k8s.json#/definitions/port"}}}`,
			`{"$id": "` + address + `/values.json", "properties": {"a": {"$ref": "#/$defs/n"}}, "$defs": {"n": {"type": "integer"}}}`,
			`{"$schema": "` + address + `/dialect", "properties": {"a": {"not": {"not": {"$ref": "` + address + `/port.json"}}}}}`,
		} {
			if result, err := renderPatiently(t, renderer, schema, "a: 80"); err != nil || result.Warnings != nil {
				t.Errorf("%s: got %+v, %v", schema, result, err)
			}
			_, err := renderPatiently(t, renderer, schema, "a: text")
			wantError(t, err, "'/a'")
		}
		if requests.Load() != 2 {
			t.Errorf("%d requests for two documents", requests.Load())
		}
	})
}

func TestAReferenceThatCannotBeHadAcceptsAnythingAndIsNamed(t *testing.T) {
	t.Parallel()
	address, _ := schemaServer(t, func(path string) string {
		return map[string]string{
			"/page": "<p>hunter2", "/other.json": `{"type": "hunter2"}`, "/empty.json": "{}", "/next.json": `{"$ref": "gone.json"}`,
			"/large.json": "{}" + strings.Repeat(" ", source.MaxDocumentBytes), "/good.json": `{"required": ["a"]}`,
		}[path]
	})
	const gone = `{"$ref": "URL/gone.json?key=hunter2#/definitions/io.k8s.Affinity"}`
	eachRenderer(t, func(t *testing.T, renderer Renderer) {
		for rule, mention := range map[string]string{
			gone: address + "/gone.json: not found",
			`{"oneOf": [` + gone + `, {"type": "string"}]}`:                             "gone.json",
			`{"not": {"$ref": "#/properties/a/$defs/r"}, "$defs": {"r": ` + gone + `}}`: "gone.json",
			`{"if": ` + gone + `, "then": false}`:                                       "gone.json",
			`{"not": {"$ref": "URL/next.json"}}`:                                        "gone.json",
			`{"$ref": "urn:example:a"}`:                                                 "urn:example:a",
			`{"$ref": "URL/page"}`:                                                      "/page: it is not a JSON schema",
			`{"$ref": "URL/other.json"}`:                                                "/other.json: it is not a JSON schema",
			`{"$ref": "URL/empty.json#/absent"}`:                                        "/empty.json: it is not a JSON schema",
			`{"$ref": "URL/large.json"}`:                                                "limit of 8 MiB",
		} {
			schema := strings.ReplaceAll(`{"$ref": "URL/good.json", "properties": {"a": `+rule+`}}`, "URL", address)
			wantUnchecked(t, renderer, schema, mention)
			_, err := renderPatiently(t, renderer, schema, "")
			wantError(t, err, "missing property 'a'")
		}
	})
}

func TestEndlessReferencesAreCutOff(t *testing.T) {
	t.Parallel()
	for width, want := range map[int]int32{1: MaxSchemaDepth, 300: MaxSchemaDocuments} {
		address, requests := schemaServer(t, func(path string) string {
			references := make([]string, width)
			for i := range references {
				references[i] = fmt.Sprintf(`{"$ref": "%s/%d"}`, path, i)
			}
			if strings.Count(path, "/") > 1 && width > 1 {
				return "{}"
			}
			return `{"allOf": [` + strings.Join(references, ",") + `]}`
		})
		wantUnchecked(t, NewInProcess(), `{"$ref": "`+address+`/start"}`, "beyond the limit")
		if requests.Load() != want {
			t.Errorf("%d requests, want %d", requests.Load(), want)
		}
	}
}

func TestASlowSchemaHoldsUpNoRenderProcess(t *testing.T) {
	t.Parallel()
	answer := make(chan struct{})
	defer close(answer)
	address, _ := schemaServer(t, func(string) string {
		<-answer
		return "{}"
	})
	renderer := isolated(t, IsolatedOptions{MaxChildren: 1})
	_, err := renderer.Render(t.Context(), requestFor(chartOf(t, "values.schema.json", `{"$ref": "`+address+`/slow.json"}`), nil))
	if waiting, ok := errors.AsType[*kube.Wait](err); !ok || !strings.Contains(waiting.For, "/slow.json") {
		t.Errorf("got %v, want to be told to wait", err)
	}
	mustRender(t, renderer, notesRequest(t, "a neighbour"))
}
