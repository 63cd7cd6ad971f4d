package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/windvane-dev/windvane/internal/kube"
)

// cannotChange reports whether a refused change needs the object to be made anew. Validation
// errors have no type for that, so it asks whether a new object would be valid.
func (w *writer) cannotChange(ctx context.Context, object *Object, refusal error) bool {
	if !apierrors.IsInvalid(refusal) {
		return false
	} else if saysImmutable(refusal.Error()) {
		return true
	}
	_, err := w.View.DryRun(ctx, object.Ref, kube.Write{Body: object.Body})
	return apierrors.IsAlreadyExists(err)
}

func saysImmutable(message string) bool {
	return slices.ContainsFunc([]string{"immutable", "may not change", "cannot change", "updates to statefulset spec"},
		func(wording string) bool { return strings.Contains(message, wording) })
}

func immutableError(ref kube.Ref, fields []string) error {
	return &RefusedError{Ref: ref, Immutable: true, Cause: fmt.Errorf("%s cannot change once the object exists", strings.Join(fields, ", "))}
}

func (t *Target) mayRecreate(ref kube.Ref, live *kube.Live) bool {
	return t.Recreate && !MayHoldData(ref) && !live.Keep
}

// recreate deletes an object so that it can be made anew, if that is allowed;
// otherwise it names the fields that cannot change.
func (w *writer) recreate(ctx context.Context, object *Object, current *liveBody, fields []string) error {
	body, err := current.read(ctx)
	if err != nil {
		return err
	} else if body == nil {
		return &kube.Wait{For: object.Ref.String() + " to be made again", Poll: quickPoll}
	}
	if !w.mayRecreate(object.Ref, current.live) {
		return immutableError(object.Ref, fields)
	}
	if _, err := w.TryCreating(ctx, object); err != nil {
		return err
	}
	dependents := metav1.DeletePropagationBackground
	if object.Ref.Is(kube.StatefulSet) {
		dependents = metav1.DeletePropagationOrphan
		// First, since only the old StatefulSet shows a successor that a size has been raised.
		if err := w.growClaims(ctx, object, body.Object); err != nil {
			return err
		}
	}
	if err := w.View.DeleteWith(ctx, object.Ref, current.live, dependents); err != nil {
		return err
	}
	return awaitDeletion(object.Ref)
}

// immutableFields names the fields behind a refusal. Where the API server
// blames a whole spec, they are the ones that the chart changes in it.
func immutableFields(object *Object, live *unstructured.Unstructured, refusal error) []string {
	var fields []string
	var status apierrors.APIStatus
	if errors.As(refusal, &status) && status.Status().Details != nil {
		for _, cause := range status.Status().Details.Causes {
			if saysImmutable(cause.Message) || !saysImmutable(refusal.Error()) {
				fields = append(fields, cause.Field)
			}
		}
	}
	if len(fields) > 0 && !slices.Contains(fields, "spec") {
		return fields
	}
	var changed []string
	if live != nil {
		for _, at := range differences(path{}.field("spec"), object.Field("spec"), live.Object["spec"], true) {
			mutable := object.Ref.Kind == "StatefulSet" && len(at) > 1 && slices.Contains([]string{"replicas", "template", "updateStrategy"}, at[1].key)
			if !mutable {
				changed = append(changed, at.String())
			}
		}
	}
	if len(changed) == 0 {
		return []string{"spec"}
	}
	return changed
}
