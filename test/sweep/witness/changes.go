package witness

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// JournalAnnotation is on each record that Windvane is at work on.
const JournalAnnotation = "windvane.dev/journal"

// Change is a state that an object came to have.
type Change struct {
	Object  *unstructured.Unstructured
	Deleted bool
}

// Changes are in their true order within each Source.
type Changes []Change

// IsRecord reports whether an object is the record of a Helm revision.
func IsRecord(object *unstructured.Unstructured) bool {
	return object.Object["type"] == "helm.sh/release.v1"
}

// Text returns a string field, or "".
func Text(object *unstructured.Unstructured, path ...string) string {
	text, _, _ := unstructured.NestedString(object.Object, path...)
	return text
}

// Conditions returns those of an object's status, by type.
func Conditions(object *unstructured.Unstructured) (map[string]metav1.Condition, error) {
	var typed struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed); err != nil {
		return nil, err
	}
	conditions := map[string]metav1.Condition{}
	for _, condition := range typed.Status.Conditions {
		conditions[condition.Type] = condition
	}
	return conditions, nil
}

// Holds returns an error unless a condition is True of an object's present generation.
func Holds(object *unstructured.Unstructured, conditionType string) error {
	conditions, err := Conditions(object)
	c := conditions[conditionType]
	if err == nil && (c.Status != metav1.ConditionTrue || c.ObservedGeneration != object.GetGeneration()) {
		err = fmt.Errorf("%s is not %s at generation %d: %+v", Key(object), conditionType, object.GetGeneration(), conditions["Ready"])
	}
	return err
}

// Trails returns, for each Key, the values that read has given in turn. It leaves out "" and repeats.
func (c Changes) Trails(read func(*unstructured.Unstructured) string) map[string][]string {
	trails := map[string][]string{}
	for _, change := range c {
		key, value := Key(change.Object), read(change.Object)
		if trail := trails[key]; value != "" && (trail == nil || trail[len(trail)-1] != value) {
			trails[key] = append(trail, value)
		}
	}
	return trails
}

// Statuses returns the statuses that each record has had.
func (c Changes) Statuses() map[string][]string {
	return c.Trails(func(object *unstructured.Unstructured) string {
		if !IsRecord(object) {
			return ""
		}
		return statusOf(object)
	})
}

// UIDs returns the UIDs that each Key has had.
func (c Changes) UIDs() map[string][]string {
	return c.Trails(func(object *unstructured.Unstructured) string { return string(object.GetUID()) })
}

// Secrets returns the values that a key of each Secret has had.
func (c Changes) Secrets(key string) map[string][]string {
	return c.Trails(func(object *unstructured.Unstructured) string { return Text(object, "data", key) })
}

// Lost returns, sorted, the Key of each object that was deleted or began to be. Jobs and records are left out.
func (c Changes) Lost() []string {
	var lost []string
	seen := map[types.UID]bool{}
	for _, change := range c {
		object := change.Object
		going := change.Deleted || object.GetDeletionTimestamp() != nil
		if going && !seen[object.GetUID()] && !IsRecord(object) && object.GetKind() != "Job" {
			lost, seen[object.GetUID()] = append(lost, Key(object)), true
		}
	}
	slices.Sort(lost)
	return lost
}

// Undeployed returns each change that took a release's last deployed record away. It excuses those during
// an operation of the Helm CLI, which supersedes the old revision before it marks the new one deployed.
func (c Changes) Undeployed() []string {
	var gaps []string
	releases := map[string]Objects{}
	for _, change := range c {
		record := change.Object
		if !IsRecord(record) {
			continue
		}
		release := record.GetLabels()["name"]
		if releases[release] == nil {
			releases[release] = Objects{}
		}
		records := releases[release]
		before := records[Key(record)]
		if records[Key(record)] = record; change.Deleted {
			delete(records, Key(record))
		}
		if before != nil && statusOf(before) == "deployed" && !slices.ContainsFunc(slices.Collect(maps.Values(records)), coversRelease) {
			gaps = append(gaps, record.GetName())
		}
	}
	return gaps
}

func statusOf(record *unstructured.Unstructured) string { return record.GetLabels()["status"] }

func coversRelease(record *unstructured.Unstructured) bool {
	byHelm := record.GetAnnotations()[JournalAnnotation] == ""
	return statusOf(record) == "deployed" || (byHelm && strings.HasPrefix(statusOf(record), "pending-"))
}
