package apply

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/go-openapi/jsonpointer"
)

// itemPrefix begins the part of a pointer that picks a list's item by its name.
const itemPrefix = "name="

// path leads to a field of an object.
type path []pathStep

// pathStep is a map's key, or else a list's index with the item's name, if it has one of its own.
type pathStep struct {
	key    string
	inList bool
	index  int
}

func (p path) field(key string) path { return append(slices.Clip(p), pathStep{key: key}) }

func (p path) item(index int, name string) path {
	return append(slices.Clip(p), pathStep{key: name, inList: true, index: index})
}

// String returns the path as the API server's messages write it.
func (p path) String() string {
	var text strings.Builder
	for _, step := range p {
		if step.inList {
			fmt.Fprintf(&text, "[%d]", step.index)
		} else {
			text.WriteString("." + step.key)
		}
	}
	return strings.TrimPrefix(text.String(), ".")
}

// pointer returns the path in a form that still holds when others insert items
// into lists, such as "/webhooks/name=check/failurePolicy". It ends at a list whose items have no names.
func (p path) pointer() string {
	var text strings.Builder
	for _, step := range p {
		switch {
		case !step.inList:
			text.WriteString("/" + jsonpointer.Escape(step.key))
		case step.key == "":
			return text.String()
		default:
			text.WriteString("/" + itemPrefix + jsonpointer.Escape(step.key))
		}
	}
	return text.String()
}

// overlaps reports whether two pointers lead to the same field, or one into the other.
func overlaps(a, b string) bool {
	return strings.HasPrefix(a+"/", b+"/") || strings.HasPrefix(b+"/", a+"/")
}

// itemNames returns the name of each item of a list, or "" for one that has none or shares it.
func itemNames(list []any) []string {
	names, count := make([]string, len(list)), map[string]int{}
	for i, item := range list {
		names[i], _ = field(item, "name").(string)
		count[names[i]]++
	}
	for i, name := range names {
		if count[name] > 1 {
			names[i] = ""
		}
	}
	return names
}

// follow returns the value that a pointer leads to, or nil.
func follow(value any, pointer string) any {
	for _, part := range strings.Split(pointer, "/")[1:] {
		part = jsonpointer.Unescape(part)
		if list, ok := value.([]any); ok {
			name := strings.TrimPrefix(part, itemPrefix)
			value = at(list, slices.IndexFunc(list, func(item any) bool { return field(item, "name") == name }))
		} else {
			value = field(value, part)
		}
	}
	return value
}

// copyField makes a field of to what it is in from, or takes it out if from
// has none. It does nothing where either lacks what holds the field.
func copyField(to, from map[string]any, pointer string) {
	cut := strings.LastIndex(pointer, "/")
	if cut < 0 {
		return
	}
	source, ok := follow(from, pointer[:cut]).(map[string]any)
	if !ok {
		return
	}
	target, ok := follow(to, pointer[:cut]).(map[string]any)
	if !ok {
		return
	}
	key := jsonpointer.Unescape(pointer[cut+1:])
	if value, found := source[key]; found {
		target[key] = value
	} else {
		delete(target, key)
	}
}

// isEmpty reports whether a JSON value holds nothing. False and 0 are values.
func isEmpty(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == nil || value == ""
}

// emptyFields returns pointers to the fields that are there but hold nothing.
func emptyFields(at path, value any) []string {
	var pointers []string
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			if isEmpty(inner) {
				pointers = append(pointers, at.field(key).pointer())
			} else {
				pointers = append(pointers, emptyFields(at.field(key), inner)...)
			}
		}
	case []any:
		for i, name := range itemNames(value) {
			if name != "" {
				pointers = append(pointers, emptyFields(at.item(i, name), value[i])...)
			}
		}
	}
	return pointers
}

// differences returns the paths at which two JSON values differ. With partial,
// what only got has, such as a default, is no difference.
func differences(at path, want, got any, partial bool) []path {
	var paths []path
	wantMap, isMap := want.(map[string]any)
	gotMap, _ := got.(map[string]any)
	wantList, isList := want.([]any)
	gotList, _ := got.([]any)
	switch {
	case isMap && gotMap != nil:
		keys := slices.Collect(maps.Keys(wantMap))
		if !partial {
			keys = slices.AppendSeq(keys, maps.Keys(gotMap))
		}
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			paths = append(paths, differences(at.field(key), wantMap[key], gotMap[key], partial)...)
		}
	case isList && len(wantList) == len(gotList):
		gotNames := itemNames(gotList)
		for i, name := range itemNames(wantList) {
			if name != gotNames[i] {
				name = ""
			}
			paths = append(paths, differences(at.item(i, name), wantList[i], gotList[i], partial)...)
		}
	case !reflect.DeepEqual(want, got) && (!partial || want != nil):
		paths = append(paths, at)
	}
	return paths
}
