package ownkind

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/windvane-dev/windvane/internal/kube"
)

// StatusChange is a status as a callback was given it, and as it left it.
type StatusChange struct {
	Before, After map[string]any
}

// save makes the same change to the status as it is now: what others have written meanwhile stays.
func (c StatusChange) save(ctx context.Context, own *kube.Client, object *unstructured.Unstructured) error {
	patch, err := c.mergePatch()
	if err != nil || len(patch) == 0 {
		return err
	}
	ref := kube.NewRef(object.GroupVersionKind(), object.GetNamespace(), object.GetName())
	_, withConditions := patch[conditionsField]
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		metadata := map[string]any{"uid": object.GetUID()}
		if withConditions {
			var now unstructured.Unstructured
			if live, err := own.Get(ctx, ref, &now.Object); live == nil {
				return err
			}
			metadata["resourceVersion"], patch[conditionsField] = now.GetResourceVersion(), c.applyTo(conditionsIn(statusOf(&now)))
		}
		_, err := own.Write(ctx, ref, kube.Write{
			Patch: types.MergePatchType, Subresource: "status", Manager: "windvane", Body: map[string]any{"metadata": metadata, "status": patch},
		})
		return err
	})
	if err != nil {
		return fmt.Errorf("saving its change to the status: %w", err)
	}
	return nil
}

func (c StatusChange) mergePatch() (map[string]any, error) {
	var texts [2][]byte
	for i, status := range []map[string]any{c.Before, c.After} {
		if status == nil {
			status = map[string]any{}
		}
		var err error
		if texts[i], err = json.Marshal(status); err != nil {
			return nil, err
		}
	}
	text, err := jsonpatch.CreateMergePatch(texts[0], texts[1])
	if err != nil {
		return nil, err
	}
	var fields map[string]json.RawMessage // keeps large numbers exact
	err = json.Unmarshal(text, &fields)
	patch := make(map[string]any, len(fields))
	for name, value := range fields {
		patch[name] = value
	}
	return patch, err
}

// applyTo sets and removes the conditions that the callback did.
func (c StatusChange) applyTo(now conditions) conditions {
	before, after := conditionsIn(c.Before), conditionsIn(c.After)
	for _, condition := range after {
		if !reflect.DeepEqual(condition, any(before.find(typeOf(condition)))) {
			now.put(condition)
		}
	}
	for _, condition := range before {
		if after.find(typeOf(condition)) == nil {
			now.remove(typeOf(condition))
		}
	}
	return now
}
