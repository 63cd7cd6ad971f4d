// Package controller is the one reconcile loop, and the process around it. It
// looks after finalizers, status writes, events and wake-ups for any kind of
// object; a FrontEnd only translates between that kind and the engine.
package controller

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/engine/intent"
)

// Finalizer holds an object until its release has been uninstalled.
const Finalizer = "windvane.dev/uninstall"

// FrontEnd translates one kind of object.
type FrontEnd interface {
	Kind() schema.GroupVersionKind
	// NewObject returns an empty object of the kind.
	NewObject() client.Object
	// Finalizers are all removed when a deletion ends. The first is added to an object that has none of them.
	Finalizers() []string
	// Translate fills in pass.Desired from pass.Object, which it must not
	// change. What is wrong with the inputs becomes an Obstacle there. An error
	// is for when the release's cluster cannot be reached at all.
	Translate(ctx context.Context, pass *Pass) error
	// Report writes an outcome into the status of object, a copy of pass.Object.
	Report(ctx context.Context, pass *Pass, outcome *intent.Outcome, object client.Object) error
	// DeployedVersion returns the chart version that an object's status says is deployed, or "".
	DeployedVersion(object client.Object) string
}

// Ordered is a FrontEnd whose objects can name their dependencies in the spec.
type Ordered interface {
	DependsOn(object client.Object) []Dependency
}

// Interceptor is a FrontEnd that has work of its own to do around the engine's step.
type Interceptor interface {
	// Step calls step at most once, and returns the outcome to report.
	Step(ctx context.Context, pass *Pass, step func() intent.Outcome) intent.Outcome
}
