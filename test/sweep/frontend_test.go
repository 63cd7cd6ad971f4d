package sweep

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/test/harness"
)

// frontEnd is one way to ask for a release. Each has a file, with a test that calls sweep.
type frontEnd struct {
	name string
	// everyCrash runs all its crash points even without -all.
	everyCrash bool
	// without names the stories that it cannot tell.
	without []string
	// varying names the fields, of any object, whose values differ between two clean runs.
	// The namespace, times, UIDs, ports and hexadecimal digests are masked already.
	varying []string
	// open prepares one run. charts holds the chart by version.
	open func(s *harness.Scenario, charts map[string]chartrepo.Files) owner
}

// owner is the object that asks for the release in one run. It is called name, as the release is.
// The sweep itself annotates it (to retry, and for the deletion's choices) and deletes it.
type owner interface {
	// resource must be served by the time that open returns.
	resource() schema.GroupVersionResource
	// controller says how to run each controller.
	controller() harness.ControllerOptions
	// apply creates or changes the object.
	apply(want wish)
	// ready and stalled return an error unless the object says so of its present generation.
	// Stalled is whatever it says after a hook has failed.
	ready(object *unstructured.Unstructured) error
	stalled(object *unstructured.Unstructured) error
}

// wish is what a story asks of the owner.
type wish struct {
	// version is the chart's. It is always set by the time that an owner sees it.
	version string
	values  values
	// adopt takes over a release of the Helm CLI.
	adopt bool
	// rollBack answers the first failure with a rollback. Without it, a failure must be retried on request.
	rollBack bool
	// recreate allows deleting an object to change an immutable field.
	recreate bool
}
