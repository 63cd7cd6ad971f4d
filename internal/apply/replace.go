package apply

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/kube"
)

// replace drops all that others have added to an object, as Helm's --force does. The write that follows puts
// the object under server-side apply again. What may hold data, or runs once, is never replaced.
func (w *writer) replace(ctx context.Context, object *Object, current *liveBody) error {
	if !w.replacing || MayHoldData(object.Ref) || object.RunsToCompletion() {
		return nil
	}
	live, err := current.read(ctx)
	if live == nil {
		return err
	}
	bare := object.Clone()
	bare.Remove("metadata", "annotations", kube.AppliedAnnotation) // or a successor would take the object for finished
	// Dropping these would scale a workload down, or cut it off from those who clean up after it.
	for _, at := range [][]string{{"metadata", "resourceVersion"}, {"metadata", "finalizers"}, {"metadata", "ownerReferences"}, {"spec", "replicas"}} {
		if value := field(live.Object, at...); value != nil {
			bare.Set(value, at...)
		}
	}
	written, err := w.View.Write(ctx, object.Ref, kube.Write{Patch: types.JSONPatchType, Body: replacing(live.Object, bare.Body)})
	if apierrors.IsInvalid(err) {
		return nil // the write that follows names the field, or needs no change of it
	} else if err == nil {
		current.live, current.body = written, nil
	}
	return err
}
