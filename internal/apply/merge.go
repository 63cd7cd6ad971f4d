package apply

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
)

// merge returns live as it is once the object has been written over it: with
// all that the object sets, without what only its former versions set, and with
// all that others have added. It changes none of them. Kubernetes' own three-way
// patch does not serve, since it mangles a list that repeats a key.
func merge(object *Object, former []*Object, live map[string]any) map[string]any {
	var shape strategicpatch.LookupPatchMeta
	if typed, err := scheme.Scheme.New(object.Ref.GVK()); err == nil {
		shape = strategicpatch.PatchMetaFromStruct{T: reflect.TypeOf(typed).Elem()}
	} else {
		shape = strategicpatch.PatchMetaFromStruct{T: reflect.TypeFor[metav1.PartialObjectMetadata]()}
	}
	bodies := make([]any, len(former))
	for i, version := range former {
		bodies[i] = version.Body
	}
	return mergeMap(shape, object.Body, bodies, live)
}

// openMaps are those to which others add keys. A chart that drops one drops only its own.
var openMaps = []string{"labels", "annotations", "data", "binaryData"}

// mergeMap takes a nil shape for a type that is not known, whose lists are replaced whole.
func mergeMap(shape strategicpatch.LookupPatchMeta, wanted map[string]any, former []any, live map[string]any) map[string]any {
	merged := maps.Collect(maps.All(live))
	for _, version := range former {
		fields, _ := version.(map[string]any)
		for key, value := range fields {
			// What another has put where a chart left nothing was never the chart's.
			if wanted[key] == nil && (!isEmpty(value) || isEmpty(merged[key])) {
				dropField(shape, merged, key, former)
			}
		}
	}
	for key, value := range wanted {
		if value != nil || isEmpty(merged[key]) { // a null removes only what the chart had set
			merged[key] = mergeField(shape, key, value, former, live[key])
		}
	}
	if shape != nil && isEmpty(merged["serviceAccountName"]) && wanted["serviceAccount"] == nil && !isEmpty(live["serviceAccountName"]) {
		delete(merged, "serviceAccount") // the API server would copy this former name of the field back
	}
	return merged
}

func dropField(shape strategicpatch.LookupPatchMeta, merged map[string]any, key string, former []any) {
	var rest any
	switch live := merged[key].(type) {
	case map[string]any:
		if slices.Contains(openMaps, key) {
			rest = mergeField(shape, key, map[string]any{}, former, live)
		}
	case []any:
		rest = mergeField(shape, key, []any{}, former, live)
	}
	merged[key] = rest
	if isEmpty(rest) {
		delete(merged, key)
	}
}

// mergeField merges one field of maps of the given shape. former holds those maps, and not the field.
func mergeField(shape strategicpatch.LookupPatchMeta, key string, wanted any, former []any, live any) any {
	former = pick(former, func(parent any) any { return field(parent, key) })
	switch wanted := wanted.(type) {
	case map[string]any:
		inner, rules := lookUpShape(shape, key, strategicpatch.LookupPatchMeta.LookupPatchMetadataForStruct)
		liveMap, _ := live.(map[string]any)
		merged := mergeMap(inner, wanted, former, liveMap)
		// The API server defaulted these parameters, and they are invalid for any other strategy.
		if kind := wanted["type"]; inner != nil && (key == "strategy" || key == "updateStrategy") && kind != nil && kind != "RollingUpdate" {
			delete(merged, "rollingUpdate")
		}
		return withoutStaleMembers(rules, merged, wanted, liveMap)
	case []any:
		inner, rules := lookUpShape(shape, key, strategicpatch.LookupPatchMeta.LookupPatchMetadataForSlice)
		if liveList, ok := live.([]any); ok && slices.Contains(rules.GetPatchStrategies(), "merge") {
			return mergeList(inner, rules, wanted, former, liveList)
		}
	}
	return wanted
}

type shapeLookup func(strategicpatch.LookupPatchMeta, string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error)

func lookUpShape(shape strategicpatch.LookupPatchMeta, key string, lookUp shapeLookup) (strategicpatch.LookupPatchMeta, *strategicpatch.PatchMeta) {
	if shape != nil {
		if inner, rules, err := lookUp(shape, key); err == nil {
			return inner, &rules
		}
	}
	return nil, &strategicpatch.PatchMeta{}
}

// withoutStaleMembers leaves only the wanted members of a union that changes, such as a volume's source.
func withoutStaleMembers(rules *strategicpatch.PatchMeta, merged, wanted, live map[string]any) map[string]any {
	if slices.Contains(rules.GetPatchStrategies(), "retainKeys") && !reflect.DeepEqual(merged, live) {
		maps.DeleteFunc(merged, func(key string, _ any) bool { return wanted[key] == nil })
	}
	return merged
}

// mergeList puts the wanted items, in their order, where the release's were. Those of others stay in their places.
func mergeList(shape strategicpatch.LookupPatchMeta, rules *strategicpatch.PatchMeta, wanted []any, former []any, live []any) []any {
	wantedKeys, liveKeys := itemKeys(wanted, rules), itemKeys(live, rules)
	ours, earlier, present := map[string]bool{}, map[itemKey][]any{}, map[itemKey]any{}
	for _, version := range former {
		items, _ := version.([]any)
		for i, key := range itemKeys(items, rules) {
			ours[key.value], earlier[key] = true, append(earlier[key], items[i])
		}
	}
	for i, key := range liveKeys {
		present[key] = live[i]
	}
	next := slices.Clone(wanted)
	for i, key := range wantedKeys {
		ours[key.value] = true
		if fields, ok := wanted[i].(map[string]any); ok {
			liveItem, _ := present[key].(map[string]any)
			next[i] = withoutStaleMembers(rules, mergeMap(shape, fields, earlier[key], liveItem), fields, liveItem)
		}
	}
	merged, afterOurs := []any{}, 0
	for i, key := range liveKeys {
		if !ours[key.value] {
			merged = append(merged, live[i])
		} else if len(next) > 0 {
			merged, next = append(merged, next[0]), next[1:]
			afterOurs = len(merged)
		}
	}
	return slices.Insert(merged, afterOurs, next...)
}

// itemKey tells apart the items of a list that is merged, also where a chart repeats a key.
type itemKey struct {
	value      string
	occurrence int
}

func itemKeys(list []any, rules *strategicpatch.PatchMeta) []itemKey {
	keys, seen := make([]itemKey, len(list)), map[string]int{}
	for i, item := range list {
		if name := rules.GetPatchMergeKey(); name != "" {
			item = field(item, name)
		}
		value := fmt.Sprint(item)
		keys[i] = itemKey{value, seen[value]}
		seen[value]++
	}
	return keys
}
