package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/kube"
)

// isImmutable reports whether a change was refused because the field cannot
// change. Validation errors have no type for that, only these wordings.
func isImmutable(err error) bool {
	return apierrors.IsInvalid(err) && saysImmutable(err.Error())
}

func saysImmutable(message string) bool {
	return slices.ContainsFunc([]string{"immutable", "may not change", "cannot change", "updates to statefulset spec"},
		func(wording string) bool { return strings.Contains(message, wording) })
}

// recreate deletes an object so that it can be made anew, if that is allowed;
// otherwise it names the fields that cannot change.
func (w *writer) recreate(ctx context.Context, object *Object, current *liveBody, refusal error) error {
	body, err := current.read(ctx)
	if err != nil {
		return err
	} else if body == nil {
		return &kube.Wait{For: object.Ref.String() + " to be made again", Poll: quickPoll}
	}
	if !w.Recreate || MayHoldData(object.Ref) || current.live.Keep {
		fields := strings.Join(immutableFields(object, body.Object, refusal), ", ")
		return &RefusedError{Ref: object.Ref, Immutable: true, Cause: fmt.Errorf("%s cannot change once the object exists", fields)}
	}
	// "Already exists" comes after validation and admission: the new object would be accepted.
	if _, err := w.View.DryRun(ctx, object.Ref, kube.Write{Body: object.Body}); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	dependents := metav1.DeletePropagationBackground
	if object.Ref.Kind == "StatefulSet" {
		dependents = metav1.DeletePropagationOrphan
	}
	if err := w.View.DeleteWith(ctx, object.Ref, current.live, dependents); err != nil {
		return err
	}
	return awaitDeletion(object.Ref)
}

// immutableFields names the fields behind a refusal. Where the API server
// blames a whole spec, they are the ones that the chart changes in it.
func immutableFields(object *Object, live map[string]any, refusal error) []string {
	var fields []string
	var status apierrors.APIStatus
	if errors.As(refusal, &status) && status.Status().Details != nil {
		for _, cause := range status.Status().Details.Causes {
			if saysImmutable(cause.Message) {
				fields = append(fields, cause.Field)
			}
		}
	}
	if len(fields) > 0 && !slices.Contains(fields, "spec") {
		return fields
	}
	var changed []string
	for _, path := range differences("spec", object.Field("spec"), live["spec"], true) {
		mutable := object.Ref.Kind == "StatefulSet" && slices.ContainsFunc([]string{"replicas", "template", "updateStrategy"},
			func(name string) bool { return strings.HasPrefix(path, "spec."+name) })
		if !mutable {
			changed = append(changed, path)
		}
	}
	if len(changed) == 0 {
		return []string{"spec"}
	}
	return changed
}
