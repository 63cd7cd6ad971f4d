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

func TestRelease(t *testing.T) {
	t.Parallel()
	sweep(t, &frontEnd{name: "Release", everyCrash: true, open: openRelease})
}

type releaseOwner struct{ s *harness.Scenario }

func openRelease(s *harness.Scenario, charts map[string]chartrepo.Files) owner {
	for version, files := range charts {
		s.Publish(name, version, files)
	}
	return releaseOwner{s}
}

func (releaseOwner) resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "windvane.dev", Version: "v1alpha1", Resource: "releases"}
}

func (releaseOwner) controller() harness.ControllerOptions { return harness.ControllerOptions{} }

func (o releaseOwner) apply(want wish) {
	text, err := json.Marshal(want.values)
	o.s.Must(err)
	spec := []string{fmt.Sprintf("values: %s\nadopt: %t\nrecreate: %t", text, want.adopt, want.recreate)}
	if want.rollBack {
		spec = append(spec, "onFailure: Rollback")
	}
	o.s.Apply(o.s.ReleaseYAML(name, want.version, spec...))
}

func (releaseOwner) ready(object *unstructured.Unstructured) error {
	return witness.Holds(object, "Ready")
}

func (releaseOwner) stalled(object *unstructured.Unstructured) error {
	return witness.Holds(object, "Stalled")
}
