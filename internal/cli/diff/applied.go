package diff

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/kube"
)

// applied returns an object of the files, as JSON, as it would be after `kubectl apply`. That drops nulls, and keeps what
// others have added. Of an object that kubectl has never applied, only the identity and the status are kept.
func applied(ctx context.Context, client *kube.Client, object *apply.Object) ([]byte, error) {
	var live unstructured.Unstructured
	if _, err := client.Get(ctx, object.Ref, &live.Object); err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	last := live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]
	if last == "" {
		var fresh unstructured.Unstructured
		fresh.Object, _ = withoutNulls(object.Body).(map[string]any)
		fresh.SetUID(live.GetUID())
		fresh.SetGeneration(live.GetGeneration())
		fresh.Object["status"] = live.Object["status"]
		return json.Marshal(fresh.Object)
	}
	wanted, err := json.Marshal(object.Body)
	if err != nil {
		return nil, err
	}
	current, err := json.Marshal(live.Object)
	if err != nil {
		return nil, err
	}
	patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch([]byte(last), wanted, current)
	if err != nil { // its text quotes the objects
		return nil, fmt.Errorf("%s cannot be merged with its annotation %s", object.Ref, corev1.LastAppliedConfigAnnotation)
	}
	if current, err = jsonpatch.MergePatch(current, patch); err != nil {
		return nil, fmt.Errorf("%s cannot be merged with the live object", object.Ref)
	}
	return current, nil
}

func withoutNulls(value any) any {
	switch value := value.(type) {
	case map[string]any:
		kept := map[string]any{}
		for key, inner := range value {
			if inner != nil {
				kept[key] = withoutNulls(inner)
			}
		}
		return kept
	case []any:
		kept := make([]any, len(value))
		for i, item := range value {
			kept[i] = withoutNulls(item)
		}
		return kept
	}
	return value
}

// nullsIn returns the paths of the nulls in a map and the maps inside it.
func nullsIn(path string, value any) (paths []string) {
	table, _ := value.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(table)) {
		if table[key] == nil {
			paths = append(paths, path+"."+key)
		}
		paths = append(paths, nullsIn(path+"."+key, table[key])...)
	}
	return paths
}
