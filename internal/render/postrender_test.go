package render

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

const deployment = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: &labels {app: web}
  annotations: &annotations {note: a}
spec:
  replicas: 1
  selector: {matchLabels: *labels}
  template:
    metadata: {labels: *labels, annotations: *annotations}
    spec:
      containers: [{name: web, image: "web:1"}, {name: proxy, image: "proxy:1"}]
`

func renderObject(t *testing.T, renderer Renderer, template string, options Options) map[string]any {
	t.Helper()
	request := requestFor(chartOf(t, "templates/a.yaml", template), nil)
	request.Options = options
	manifest := mustRender(t, renderer, request).Manifest
	if !strings.HasPrefix(manifest, "---\n# Source: app/templates/a.yaml\n") {
		t.Errorf("the object lost its file:\n%s", manifest)
	}
	return valuesOf(t, manifest)
}

func TestKustomizeAndCommonMetadata(t *testing.T) {
	options := Options{
		Kustomize: []Kustomize{{
			Patches: []Patch{
				{Patch: "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: [{name: web, tty: true}]}}}}"},
				{Patch: `[{"op": "replace", "path": "/spec/replicas", "value": 3}]`, Target: &Selector{Kind: "Deploy.*", LabelSelector: "app=web"}},
			},
			Images: []Image{{Name: "proxy", NewName: "mirror/proxy", NewTag: "2"}},
		}},
		CommonLabels:      map[string]string{"team": "no"},
		CommonAnnotations: map[string]string{"note": "12:30"},
	}
	want := valuesOf(t, `apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {app: web, team: "no"}, annotations: {note: "12:30"}}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}, annotations: {note: a}}
    spec:
      containers: [{name: web, image: "web:1", tty: true}, {name: proxy, image: "mirror/proxy:2"}]
`)
	eachRenderer(t, func(t *testing.T, renderer Renderer) {
		if diff := cmp.Diff(want, renderObject(t, renderer, deployment, options)); diff != "" {
			t.Error(diff)
		}
	})
}

func TestCommonLabelsChangeNothingElse(t *testing.T) {
	labels := map[string]string{"a": "1.10", "b": "yes", "c": "", "d": "x: y\n#z", "e": "checkout"}
	const head = "apiVersion: v1\nkind: ConfigMap\ndata: {old: 0644, word: on, text: \"a\\n b \"}\nmetadata:\n  name: x\n"
	for _, template := range []string{
		deployment, head, head + "  labels:\n", head + "  labels: {a: first, z: first, a: second, z: second}\n",
		head + "  labels: &l {z: first, z: second}\nmore: *l\n", head + "  <<: {labels: {z: merged}}\n",
	} {
		want := valuesOf(t, template)
		for key, value := range labels {
			want = MergeValues(want, map[string]any{"metadata": map[string]any{"labels": map[string]any{key: value}}})
		}
		if diff := cmp.Diff(want, renderObject(t, NewInProcess(), template, Options{CommonLabels: labels})); diff != "" {
			t.Errorf("%s\n%s", template, diff)
		}
	}
}

func TestNoHooksStrategyLeavesHooksAlone(t *testing.T) {
	for strategy, want := range map[string]bool{StrategyCombined: true, StrategySeparate: true, StrategyNoHooks: false} {
		request := requestFor(shopChart(t), nil)
		request.Options = Options{PostRenderStrategy: strategy, CommonLabels: map[string]string{"team": "checkout"}}
		result := mustRender(t, NewInProcess(), request)
		if got := strings.Contains(result.Hooks[0].Manifest, "checkout"); got != want || !strings.Contains(result.Manifest, "checkout") {
			t.Errorf("%s: the hook is labelled: %v", strategy, got)
		}
	}
}

func TestBadPatchIsAnError(t *testing.T) {
	for mention, patch := range map[string]Patch{
		"patch 1 is empty": {},
		"absent":           {Patch: "{apiVersion: v1, kind: Service, metadata: {name: absent}}"},
		"/spec/nothing":    {Patch: `[{"op": "test", "path": "/spec/nothing", "value": 1}]`, Target: &Selector{Name: "web"}},
	} {
		request := requestFor(chartOf(t, "templates/a.yaml", deployment), nil)
		request.Options.Kustomize = []Kustomize{{Patches: []Patch{patch}}}
		_, err := NewInProcess().Render(t.Context(), request)
		wantError(t, err, "kustomize post-renderer 1", mention)
	}
}

func TestEmptyOptionsAddNothingToADigest(t *testing.T) {
	text, err := json.Marshal(Options{Kustomize: []Kustomize{}, CommonLabels: map[string]string{}})
	if err != nil || string(text) != "{}" {
		t.Errorf("got %s, %v", text, err)
	}
}
