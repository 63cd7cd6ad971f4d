package apply

import (
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/windvane-dev/windvane/internal/kube"
)

// Alike reports whether stored could have been another of the renders: whether
// it has all that they have in common. What differs among them, such as a
// random password, and what tells the time, may differ in it too.
func Alike(stored []*Object, renders [][]*Object, now time.Time) bool {
	aligned := make([][]*Object, len(renders))
	for i, objects := range renders {
		if len(objects) != len(stored) {
			return false
		}
		aligned[i] = align(objects, stored)
	}
	for i, object := range stored {
		samples := make([]any, len(renders))
		for r := range aligned {
			samples[r] = aligned[r][i].Body
		}
		if !(likeness{now: now, opaque: object.Ref.Is(kube.Secret)}).alike(object.Body, samples) {
			return false
		}
	}
	return true
}

// AsksForNewPods reports whether a Pod template differs between two renders of the same
// inputs, where no Secret does: the way in which a chart has each deploy restart its Pods.
func AsksForNewPods(render, other []*Object, isHook func(*Object) bool) bool {
	if len(render) != len(other) {
		return false
	}
	asks := false
	for i, namesake := range align(other, render) {
		object := render[i]
		if object.Ref.Is(kube.Secret) && !reflect.DeepEqual(object.Body["data"], namesake.Body["data"]) {
			return false
		}
		asks = asks || (!isHook(object) && !reflect.DeepEqual(podTemplate(object), podTemplate(namesake)))
	}
	return asks
}

// align orders objects as their namesakes are in model. Those with none, whose names may be random, keep their order.
func align(objects, model []*Object) []*Object {
	byID := map[kube.ID][]*Object{}
	for _, object := range objects {
		byID[object.Ref.ID()] = append(byID[object.Ref.ID()], object)
	}
	aligned, placed := make([]*Object, len(model)), map[*Object]bool{}
	for i, object := range model {
		if namesakes := byID[object.Ref.ID()]; len(namesakes) > 0 {
			aligned[i], placed[namesakes[0]], byID[object.Ref.ID()] = namesakes[0], true, namesakes[1:]
		}
	}
	rest := slices.DeleteFunc(slices.Clone(objects), func(object *Object) bool { return placed[object] })
	for i := range aligned {
		if aligned[i] == nil {
			aligned[i], rest = rest[0], rest[1:]
		}
	}
	return aligned
}

type likeness struct {
	now time.Time
	// opaque says that a string which varies may do so in any way.
	opaque bool
}

func (l likeness) alike(stored any, samples []any) bool {
	switch first := samples[0].(type) {
	case map[string]any:
		fields, isMap := stored.(map[string]any)
		keys := slices.AppendSeq(slices.Collect(maps.Keys(first)), maps.Keys(fields))
		slices.Sort(keys)
		return (isMap || stored == nil) && !slices.ContainsFunc(slices.Compact(keys), func(key string) bool {
			return !l.alike(fields[key], pick(samples, func(sample any) any { return field(sample, key) }))
		})
	case []any:
		items, _ := stored.([]any)
		if len(items) != len(first) {
			return false
		}
		for i, item := range items {
			if !l.alike(item, pick(samples, func(sample any) any { return at(sample, i) })) {
				return false
			}
		}
		return true
	case string:
		text, isText := stored.(string)
		return isText && (text == first || l.alikeText(text, samples))
	case nil:
		fields, isMap := stored.(map[string]any) // post-rendering leaves empty maps behind
		return stored == nil || (isMap && len(fields) == 0)
	}
	return reflect.DeepEqual(stored, samples[0]) || (varies(samples) && reflect.TypeOf(stored) == reflect.TypeOf(samples[0]))
}

var (
	word   = regexp.MustCompile(`[A-Za-z0-9+/=]+`)
	digits = regexp.MustCompile(`[0-9]+`)
)

// alikeText compares word by word where it can, so that a random word in a
// script does not excuse any change to the script.
func (l likeness) alikeText(stored string, samples []any) bool {
	texts := make([]string, len(samples))
	for i, sample := range samples {
		texts[i], _ = sample.(string)
	}
	if l.tellsTheTime(texts[0]) && digits.ReplaceAllString(stored, "0") == digits.ReplaceAllString(texts[0], "0") {
		return true
	}
	if !varies(samples) {
		return false
	}
	frame := word.ReplaceAllString(texts[0], "w")
	if l.opaque || slices.ContainsFunc(texts, func(text string) bool { return word.ReplaceAllString(text, "w") != frame }) {
		return true
	}
	if word.ReplaceAllString(stored, "w") != frame {
		return false
	}
	words := make([][]string, len(texts))
	for i, text := range texts {
		words[i] = word.FindAllString(text, -1)
	}
	for i, got := range word.FindAllString(stored, -1) {
		if got != words[0][i] && !slices.ContainsFunc(words, func(other []string) bool { return other[i] != words[0][i] }) {
			return false
		}
	}
	return true
}

// tellsTheTime spots the output of `now`, which renders made in the same second share.
func (l likeness) tellsTheTime(text string) bool {
	const epochDigits = 7
	epoch := strconv.FormatInt(l.now.Unix(), 10)[:epochDigits]
	return slices.ContainsFunc([]string{l.now.Format("2006-01-02 15"), l.now.Format("2006-01-02T15"), l.now.Format("2006010215"), epoch},
		func(mark string) bool { return strings.Contains(text, mark) })
}

func varies(samples []any) bool {
	return slices.ContainsFunc(samples, func(sample any) bool { return !reflect.DeepEqual(sample, samples[0]) })
}

func pick(samples []any, part func(any) any) []any {
	parts := make([]any, len(samples))
	for i, sample := range samples {
		parts[i] = part(sample)
	}
	return parts
}

func at(list any, i int) any {
	if items, ok := list.([]any); ok && i >= 0 && i < len(items) {
		return items[i]
	}
	return nil
}
