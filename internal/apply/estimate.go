package apply

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/windvane-dev/windvane/internal/kube"
)

// estimate returns what writing an object would make of the live one, from its former versions and with no dry run.
func (w *writer) estimate(ctx context.Context, object *Object, current *liveBody) (map[string]any, error) {
	stated := object
	object, err := w.leaveHandedOver(ctx, object, current)
	if err == nil {
		object, err = w.leaveToOthers(ctx, object, current)
	}
	if err != nil {
		return nil, err
	}
	former, err := w.removableFormer(ctx, object, current.live)
	if err != nil {
		return nil, err
	}
	var last map[string]any
	if w.repairing {
		last = asStored(object.Ref, stated.Body)
	} else if len(former) > 0 {
		last = asStored(object.Ref, former[0].Body)
	}
	live, server := current.body.Object, serversPart{otherWriters(current.body.GetManagedFields())}
	return runtime.DeepCopyJSON(server.restoreInMap(nil, asStored(object.Ref, merge(object, former, live)), live, last)), nil
}

// asStored spells a body as the API server would: a built-in kind has one form for each quantity, and
// loses empty and unknown fields. A body that does not fit its kind stays as it is.
func asStored(ref kube.Ref, body map[string]any) map[string]any {
	typed, err := scheme.Scheme.New(ref.GVK())
	if err != nil {
		return body
	}
	text, err := json.Marshal(body)
	if err != nil || utiljson.Unmarshal(text, typed) != nil {
		return body
	}
	if service, ok := typed.(*corev1.Service); ok { // this default follows another field, so the live one cannot stand for it
		for i := range service.Spec.Ports {
			port := &service.Spec.Ports[i]
			port.TargetPort = cmp.Or(port.TargetPort, intstr.FromInt32(port.Port))
		}
	}
	stored, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return body
	}
	return stored
}

// serversPart finds what defaults and admission have made of the last manifest, and would make of the next one too:
// all in which the live object differs from it, and that no other writer has set.
type serversPart struct{ others []otherWriter }

func (s serversPart) setByOthers(at path) bool {
	pointer := at.pointer()
	return slices.ContainsFunc(s.others, func(other otherWriter) bool { return other.wrote(pointer) })
}

// restore returns next with the server's part of live. last is what the last manifest had there.
func (s serversPart) restore(at path, next, live, last any) any {
	if live == nil || reflect.DeepEqual(next, live) {
		return next
	}
	switch next := next.(type) {
	case map[string]any:
		if liveMap, ok := live.(map[string]any); ok {
			return s.restoreInMap(at, next, liveMap, last)
		}
	case []any:
		liveList, _ := live.([]any)
		lastList, _ := last.([]any)
		return s.restoreInList(at, next, liveList, lastList)
	}
	if reflect.DeepEqual(next, last) && !s.setByOthers(at) {
		return live
	}
	return next
}

func (s serversPart) restoreInMap(at path, next, live map[string]any, last any) map[string]any {
	restored := maps.Clone(next)
	for key, value := range next {
		switch was, exists := live[key]; {
		case was != nil || !isEmpty(value) || (value != nil && !reflect.DeepEqual(value, field(last, key))):
			restored[key] = s.restore(at.field(key), value, was, field(last, key))
		case exists: // the server has made a null of this empty value before, or dropped it
			restored[key] = nil
		default:
			delete(restored, key)
		}
	}
	if kind, ok := next["type"].(string); ok && kind != live["type"] {
		return restored // its defaults went with the type
	}
	for key, value := range live {
		if next[key] == nil && field(last, key) == nil && !s.setByOthers(at.field(key)) {
			restored[key] = value
		}
	}
	return restored
}

func (s serversPart) restoreInList(at path, next, live, last []any) []any {
	restored := slices.Clone(next)
	for i, name := range itemNames(next) {
		restored[i] = s.restore(at.item(i, name), next[i], counterpart(next, i, name, live), counterpart(next, i, name, last))
	}
	if len(last) > 0 && len(live) > len(last) && reflect.DeepEqual(next, last) && !s.setByOthers(at) {
		restored = append(restored, live[len(last):]...) // admission has added these
	}
	return restored
}

// counterpart finds an item of a list in another version of that list: by its name, by its content, or else by its place.
func counterpart(list []any, i int, name string, other []any) any {
	if name != "" {
		return at(other, slices.Index(itemNames(other), name))
	}
	holdsItem := func(candidate any) bool { return len(differences(nil, list[i], candidate, true)) == 0 }
	if i < len(other) && holdsItem(other[i]) {
		return other[i]
	} else if found := slices.IndexFunc(other, holdsItem); found >= 0 {
		return other[found]
	} else if len(list) == len(other) {
		return other[i]
	}
	return nil
}
