package apply

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/go-openapi/jsonpointer"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/render"
)

// leaveToOthers returns the object with the fields that others manage as they
// are live. It then names the resourceVersion that those were read at.
func (w *writer) leaveToOthers(ctx context.Context, object *Object, current *liveBody) (*Object, error) {
	rules := slices.DeleteFunc(slices.Clone(w.Ignore), func(rule IgnoreRule) bool { return rule.DriftOnly && !w.repairing })
	paths := ignoredPaths(rules, object)
	paths = slices.DeleteFunc(paths, func(path string) bool { return path == "" })
	if w.repairing {
		paths = append(paths, queuePaths(object)...)
	}
	if current.live == nil || (len(paths) == 0 && current.live.Readiness.Replicas == nil) {
		return object, nil
	}
	object = object.Clone()
	if len(paths) > 0 {
		body, err := current.read(ctx)
		if body == nil {
			return object, err
		}
		for _, path := range paths {
			if err := keepLive(object.Body, body.Object, path, w.repairing); err != nil {
				return nil, &RefusedError{Ref: object.Ref, Cause: fmt.Errorf("ignoring %q: %w", path, err)}
			}
		}
	}
	object.Set(current.live.ResourceVersion, "metadata", "resourceVersion")
	return object, w.scalers.leaveReplicas(ctx, object, current.live)
}

// IgnoreRule names fields that are set when an object is made and then left to others.
type IgnoreRule struct {
	// Paths are JSON pointers. The empty one exempts whole objects from drift correction.
	Paths []string
	// Target is nil for all objects.
	Target *render.Selector
	// DriftOnly lets an upgrade set the fields again.
	DriftOnly bool
}

// The limits on all of a release's rules together. Each rule is tried on each object.
const (
	maxIgnoreRules = 500
	maxIgnoreBytes = 64 << 10
	maxIgnoreSteps = 50_000
)

// CheckIgnoreRules refuses rules that are past a limit together. Ask it before Validate, whose work it bounds.
func CheckIgnoreRules(rules []IgnoreRule) error {
	if len(rules) > maxIgnoreRules {
		return fmt.Errorf("there are more than the limit of %d rules", maxIgnoreRules)
	}
	size, steps := 0, 0
	var patterns []string
	for _, rule := range rules {
		for _, path := range rule.Paths {
			size += max(len(path), 1)
		}
		if t := rule.Target; t != nil {
			size += len(t.Group) + len(t.Version) + len(t.Kind) + len(t.Namespace) + len(t.Name) + len(t.LabelSelector) + len(t.AnnotationSelector)
			patterns = append(patterns, t.Group, t.Version, t.Kind, t.Namespace, t.Name)
		}
	}
	if size > maxIgnoreBytes {
		return fmt.Errorf("the rules' paths and targets are together longer than the limit of %d KiB", maxIgnoreBytes>>10)
	}
	for _, text := range slices.DeleteFunc(patterns, func(text string) bool { return text == "" }) {
		pattern, _ := wholePattern(text) // Validate names the rule that is at fault
		steps += pattern.Steps
		if steps > maxIgnoreSteps {
			return fmt.Errorf("the rules' regular expressions, with their repeats written out, are together longer than the limit of %d steps", maxIgnoreSteps)
		}
	}
	return nil
}

func wholePattern(text string) (bound.Pattern, error) {
	return bound.CompilePattern("^(?:" + text + ")$")
}

// Validate says what is wrong with the rule.
func (r IgnoreRule) Validate() error {
	for _, path := range r.Paths {
		if _, err := jsonpointer.New(path); err != nil {
			return fmt.Errorf("path %q: %w", path, err)
		}
	}
	_, err := r.matches(&Object{})
	return err
}

func (r IgnoreRule) matches(object *Object) (bool, error) {
	if r.Target == nil {
		return true, nil
	}
	target, ref, matches := r.Target, object.Ref, true
	for _, pair := range [][2]string{
		{target.Group, ref.Group}, {target.Version, ref.Version}, {target.Kind, ref.Kind}, {target.Namespace, ref.Namespace}, {target.Name, ref.Name},
	} {
		if pair[0] != "" {
			pattern, err := wholePattern(pair[0])
			if err != nil {
				return false, fmt.Errorf("target %.200q: %w", pair[0], err)
			}
			matches = matches && pattern.MatchString(pair[1])
		}
	}
	for i, text := range []string{target.LabelSelector, target.AnnotationSelector} {
		if text == "" {
			continue
		}
		selector, err := labels.Parse(text)
		if err != nil {
			return false, fmt.Errorf("target %q: %w", text, err)
		}
		meta := object.unstructured()
		matches = matches && selector.Matches([]labels.Set{meta.GetLabels(), meta.GetAnnotations()}[i])
	}
	return matches, nil
}

func ignoredPaths(rules []IgnoreRule, object *Object) []string {
	var paths []string
	for _, rule := range rules {
		if matches, err := rule.matches(object); matches && err == nil {
			paths = append(paths, rule.Paths...)
		}
	}
	return paths
}

// keepLive gives desired the live value at path. Where live has none, a repair
// leaves it so, while an upgrade sets it: it may be new to the chart.
func keepLive(desired, live map[string]any, path string, repairing bool) error {
	pointer, err := jsonpointer.New(path)
	if err != nil {
		return err
	}
	if _, ok := lookUp(desired, path); !ok {
		return nil
	}
	if value, ok := lookUp(live, path); ok {
		_, err = pointer.Set(desired, value)
		return err
	}
	cut := strings.LastIndex(path, "/")
	parent, _ := lookUp(desired, path[:cut])
	if fields, ok := parent.(map[string]any); ok && repairing {
		delete(fields, jsonpointer.Unescape(path[cut+1:]))
	}
	return nil
}

func lookUp(document map[string]any, path string) (any, bool) {
	pointer, err := jsonpointer.New(path)
	if err != nil {
		return nil, false
	}
	value, _, err := pointer.Get(document)
	return value, err == nil && value != nil
}
