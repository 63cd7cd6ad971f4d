package render

import (
	"os"
	"path/filepath"
	"testing"
)

func checkSchema(t *testing.T, schema, values string, files ...string) error {
	chart := chartOf(t, append(files, "values.schema.json", schema)...)
	_, err := NewInProcess().Render(t.Context(), requestFor(chart, valuesOf(t, values)))
	return err
}

func TestSchemaViolationsNameChartAndValue(t *testing.T) {
	request := requestFor(shopChart(t), valuesOf(t, "{replicas: many, sessions: {enabled: true, size: big}}"))
	eachRenderer(t, func(t *testing.T, renderer Renderer) {
		_, err := renderer.Render(t.Context(), request)
		wantError(t, err, "shop/values.schema.json", "'/replicas'", "shop/charts/sessions/values.schema.json", "'/size'")
		skipping := request
		skipping.Options.SkipSchema = true
		mustRender(t, renderer, skipping)
	})
	wantError(t, checkSchema(t, "{\n\n,}", ""), "app/values.schema.json", "line 3")
}

func TestSchemaMessageIsStable(t *testing.T) {
	const schema = `{"additionalProperties": false, "properties": {"a": {"type": "null"}, "b": {"type": "null"}, "c": {"type": "null"}}}`
	const values = "{a: 1, b: 1, c: 1, d: 1, e: 1, f: 1}"
	err := checkSchema(t, schema, values)
	wantError(t, err)
	first := err.Error()
	for range 20 {
		wantError(t, checkSchema(t, schema, values), first)
	}
}

func TestSchemaRefersToFilesInsideTheChart(t *testing.T) {
	files := []string{
		"v1.33/_definitions.json", `{"definitions": {"port": {"$ref": "port.json"}}}`,
		"v1.33/port.json", `{"type": "integer"}`,
	}
	for _, location := range []string{"file://./helm-charts/nginx-ingress/v1.33/_definitions.json", "v1.33/_definitions.json"} {
		schema := `{"properties": {"port": {"$ref": "` + location + `#/definitions/port"}}}`
		if err := checkSchema(t, schema, "port: 80", files...); err != nil {
			t.Error(err)
		}
		wantError(t, checkSchema(t, schema, "port: http", files...), "'/port'")
	}
}

func TestSchemaCannotReadTheDisk(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "outside.json")
	if err := os.WriteFile(outside, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	wantError(t, checkSchema(t, `{"$ref": "file://`+outside+`"}`, ""), "only to files inside its chart")
}
