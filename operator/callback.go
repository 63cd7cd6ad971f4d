package operator

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/frontend/ownkind"
)

// Callback is Go code around an operation. It should be quick and safe to repeat.
//
// Its changes to the object's status are saved when it returns, even with an
// error; other changes are dropped. An error holds the operation and makes the
// object Stalled, and the callback is called again after a second, doubling to
// five minutes. To hold the operation without failing it, return [Wait].
type Callback[T client.Object] func(ctx context.Context, object T, operation Operation) error

// Operation is what a [Callback] is called about.
type Operation struct {
	Action Action
	// ReleaseName and Namespace name the Helm release.
	ReleaseName, Namespace string
	// Values are a copy of those wanted, without the chart's defaults. In an
	// uninstall they are nil if they can no longer be had.
	Values map[string]any
	// Reader is the one that [Controller.Values] gets.
	Reader client.Reader

	// Revision, Manifest and Notes are set for After alone. They are not masked.
	Revision        int
	Manifest, Notes string
}

// Action is the kind of an operation.
type Action string

// The actions.
const (
	Install   Action = "install"
	Upgrade   Action = "upgrade"
	Uninstall Action = "uninstall"
)

// Wait is what Values or a [Callback] returns when it is too early to go on. The
// object says "Waiting for " and what, and holds no worker. The function is called
// again after the given time, or sooner if something from its reader changes.
func Wait(what string, again time.Duration) error {
	return &ownkind.WaitError{For: what, Again: again}
}

func (callback Callback[T]) adapt(scheme *runtime.Scheme) ownkind.Callback {
	if callback == nil {
		return nil
	}
	return func(ctx context.Context, call ownkind.Call) (ownkind.StatusChange, error) {
		object, err := decode[T](call.Object)
		if err != nil {
			return ownkind.StatusChange{}, err
		}
		before, err := statusOf(object)
		if err != nil {
			return ownkind.StatusChange{}, err
		}
		failure := callback(ctx, object, newOperation(call, scheme))
		after, err := statusOf(object)
		if err != nil {
			return ownkind.StatusChange{}, err
		}
		return ownkind.StatusChange{Before: before, After: after}, failure
	}
}

func newOperation(call ownkind.Call, scheme *runtime.Scheme) Operation {
	operation := Operation{
		Action: Action(call.Action), ReleaseName: call.Release.Name, Namespace: call.Release.Namespace,
		Values: runtime.DeepCopyJSON(call.Values), Reader: reader{call.Inputs, scheme},
	}
	if record := call.Record; record != nil {
		operation.Revision, operation.Manifest, operation.Notes = record.Version, record.Manifest, record.Info.Notes
	}
	return operation
}
