package engine_test

import (
	"fmt"
	"maps"
	"strings"

	"helm.sh/helm/v4/pkg/chart/loader/archive"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/sandbox/memory"
	"github.com/windvane-dev/windvane/internal/source"
)

// testChart is a version of the chart shop, with a line for each object.
type testChart struct {
	*source.Chart
	version string
	lines   []string
	// unavailable says that its repository is down.
	unavailable bool
}

func (w *world) newChart(version string, lines []string) *testChart {
	files := []*archive.BufferedFile{{Name: "Chart.yaml", Data: fmt.Appendf(nil, "apiVersion: v2\nname: shop\nversion: %s.0.0\n", version)}}
	for i, line := range lines {
		text := []byte(line)
		if !strings.HasPrefix(line, "{{") {
			var err error
			text, err = yaml.Marshal(w.newObject(strings.Fields(line), "v"+version+"{{.Values.tag}}").Object)
			w.must(err)
		}
		files = append(files, &archive.BufferedFile{Name: fmt.Sprintf("templates/%d.yaml", i+1), Data: text})
	}
	chart, err := source.LoadFiles(files)
	w.must(err)
	return &testChart{Chart: chart, version: version, lines: lines}
}

func (c *testChart) supply(desired *intent.Desired, values map[string]any) {
	desired.Source, desired.Values = "shop-"+c.version, map[string]any{}
	maps.Copy(desired.Values, values)
	if c.unavailable {
		desired.Obstacle = &intent.Obstacle{Reason: intent.ReasonChartUnavailable, Message: "The repository is down.", Stalled: true}
	} else {
		desired.Chart = c.Chart
	}
}

// ref reads KIND/NAME.
func (w *world) ref(text string) kube.Ref {
	name, objectName, _ := strings.Cut(text, "/")
	kind, served := memory.Kind(name)
	if !served {
		kind.Group, kind.Version, kind.Kind = "unknown.example.com", "v1", name
	}
	if kind == kube.Namespace {
		return kube.NewRef(kind, "", objectName)
	}
	return kube.NewRef(kind, namespace, objectName)
}

// newObject reads KIND/NAME and options. The tag goes into all that may change, so that each version of a chart changes it.
func (w *world) newObject(words []string, tag string) *unstructured.Unstructured {
	ref := w.ref(words[0])
	pod := func(restartPolicy, tag string) string {
		return fmt.Sprintf("{restartPolicy: %s, containers: [{name: main, image: 'shop:%s'}]}", restartPolicy, tag)
	}
	text := map[string]string{
		"Deployment": "spec: {selector: {matchLabels: {app: shop}}, template: {metadata: {labels: {app: shop}}, spec: " + pod("Always", tag) + "}}",
		"Job":        "spec: {template: {spec: " + pod("Never", "tools") + "}}",
		"Pod":        "spec: " + pod("Never", "tools"),
		"ConfigMap":  "data: {tag: '" + tag + "'}",
		"Widget":     "spec: {tag: '" + tag + "'}",
	}[ref.Kind]
	fields := map[string]any{}
	w.must(yaml.Unmarshal([]byte(text+"\nmetadata: {}"), &fields))
	object := &unstructured.Unstructured{Object: fields}
	object.SetGroupVersionKind(ref.GVK())
	object.SetName(ref.Name)
	annotations := map[string]string{"hook": "helm.sh/hook", "delete": "helm.sh/hook-delete-policy", "policy": kube.PolicyAnnotation}
	for _, option := range words[1:] {
		key, text, _ := strings.Cut(option, "=")
		var value any
		w.must(yaml.Unmarshal([]byte(text), &value))
		path := []string{"spec", key}
		if annotation, ok := annotations[key]; ok {
			path = []string{"metadata", "annotations", annotation}
		} else if key == "finalizer" {
			path, value = []string{"metadata", "finalizers"}, []any{text}
		}
		w.must(unstructured.SetNestedField(object.Object, value, path...))
	}
	return object
}
