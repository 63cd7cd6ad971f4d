package sweep

import (
	"encoding/json"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/test/harness"
	"github.com/windvane-dev/windvane/test/sweep/witness"
)

const appCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: apps.watches.example}
spec:
  group: watches.example
  scope: Namespaced
  names: {kind: App, plural: apps}
  versions:
    - {name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

func TestWatches(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	s.Must(s.Sandbox.InstallCRDs(t.Context(), appCRD))
	sweep(t, &frontEnd{
		name: "watches", open: openWatches,
		// A watches file has one chart, and cannot ask to wait for a rollout, roll back or recreate.
		without: []string{"upgrade", "overtaken", "rollback", "recreation", "crd-upgrade"},
		varying: []string{"seals"},
	})
}

type watchesOwner struct {
	s    *harness.Scenario
	file string
}

func openWatches(s *harness.Scenario, charts map[string]chartrepo.Files) owner {
	metadata := fmt.Sprintf("{apiVersion: v2, name: %s, version: %s}", name, firstVersion)
	for path, text := range charts[firstVersion].With(chartrepo.Files{"Chart.yaml": metadata}) {
		s.WriteFile("chart/"+path, text)
	}
	return watchesOwner{s, s.WriteFile("watches.yaml", "- {group: watches.example, version: v1, kind: App, chart: chart}")}
}

func (watchesOwner) resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "watches.example", Version: "v1", Resource: "apps"}
}

func (o watchesOwner) controller() harness.ControllerOptions {
	return harness.ControllerOptions{Args: []string{"--watches-file=" + o.file}}
}

func (o watchesOwner) apply(want wish) {
	spec, err := json.Marshal(want.values)
	o.s.Must(err)
	o.s.Apply(fmt.Sprintf(`apiVersion: watches.example/v1
kind: App
metadata:
  name: %s
  annotations: {helm.sdk.operatorframework.io/uninstall-wait: "true"}
spec: %s`, name, spec))
}

func (watchesOwner) ready(object *unstructured.Unstructured) error {
	return witness.Holds(object, "Ready")
}

func (watchesOwner) stalled(object *unstructured.Unstructured) error {
	return witness.Holds(object, "Stalled")
}
