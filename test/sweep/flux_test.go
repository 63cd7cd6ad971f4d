package sweep

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/test/flux/fluxsim"
	"github.com/windvane-dev/windvane/test/harness"
	"github.com/windvane-dev/windvane/test/sweep/witness"
)

func TestFlux(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	s.Must(s.Sandbox.InstallCRDs(t.Context(), fluxsim.CRDs()))
	sweep(t, &frontEnd{
		name: "HelmRelease", without: []string{"recreation"}, // no field of Flux's asks for it
		varying: []string{"lastAttemptedValuesChecksum"}, // the records' seals
		open: func(s *harness.Scenario, charts map[string]chartrepo.Files) owner {
			return openFlux(t.Context(), s, charts)
		},
	})
}

type fluxOwner struct{ s *harness.Scenario }

func openFlux(ctx context.Context, s *harness.Scenario, charts map[string]chartrepo.Files) owner {
	for version, files := range charts {
		s.Publish(name, version, files)
		fluxsim.Offer(ctx, s, "HelmChart", "v"+version, fluxsim.Published(s, name, version))
	}
	return fluxOwner{s}
}

func (fluxOwner) resource() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "helm.toolkit.fluxcd.io", Version: "v2", Resource: "helmreleases"}
}

func (fluxOwner) controller() harness.ControllerOptions {
	return harness.ControllerOptions{Args: []string{"--flux"}}
}

func (o fluxOwner) apply(want wish) {
	text, err := json.Marshal(want.values)
	o.s.Must(err)
	o.s.Apply(fluxsim.HelmReleaseYAML(name, fmt.Sprintf(
		"chartRef: {kind: HelmChart, name: v%s}\nvalues: %s\nupgrade: {crds: CreateReplace, remediation: {remediateLastFailure: %t}}",
		want.version, text, want.rollBack)))
}

func (fluxOwner) ready(object *unstructured.Unstructured) error {
	return witness.Holds(object, "Ready")
}

func (fluxOwner) stalled(object *unstructured.Unstructured) error {
	return witness.Holds(object, "Stalled")
}
