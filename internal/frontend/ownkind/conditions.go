package ownkind

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const conditionsField = "conditions"

// conditions stay as decoded JSON, since an author's own may have any shape.
type conditions []any

func conditionsIn(status map[string]any) conditions {
	list, _ := status[conditionsField].([]any)
	return list
}

func typeOf(condition any) string {
	fields, _ := condition.(map[string]any)
	name, _ := fields["type"].(string)
	return name
}

func (c *conditions) index(name string) int {
	return slices.IndexFunc(*c, func(condition any) bool { return typeOf(condition) == name })
}

// find returns nil if there is no such condition.
func (c *conditions) find(name string) map[string]any {
	var fields map[string]any
	if i := c.index(name); i >= 0 {
		fields, _ = (*c)[i].(map[string]any)
	}
	return fields
}

func (c *conditions) put(condition any) {
	if i := c.index(typeOf(condition)); i >= 0 {
		(*c)[i] = condition
	} else {
		*c = append(*c, condition)
	}
}

func (c *conditions) remove(name string) {
	*c = slices.DeleteFunc(*c, func(condition any) bool { return typeOf(condition) == name })
}

// sort puts these types last, in this order, so that a status does not depend on when it was written.
func (c *conditions) sort(names ...string) {
	slices.SortStableFunc(*c, func(a, b any) int { return slices.Index(names, typeOf(a)) - slices.Index(names, typeOf(b)) })
}

// set keeps the time of the last transition unless the status changes.
func (c *conditions) set(condition metav1.Condition) {
	fields := map[string]any{
		"type": condition.Type, "status": string(condition.Status), "reason": condition.Reason, "message": condition.Message,
		"lastTransitionTime": time.Now().UTC().Format(time.RFC3339),
	}
	if condition.ObservedGeneration != 0 {
		fields["observedGeneration"] = condition.ObservedGeneration
	}
	if old := c.find(condition.Type); old["status"] == fields["status"] && old["lastTransitionTime"] != nil {
		fields["lastTransitionTime"] = old["lastTransitionTime"]
	}
	c.put(fields)
}

// raise sets a condition that is there only while something is amiss, or clears it.
// helm-operator-plugins leaves such conditions as False, and those stay.
func (c *conditions) raise(name string, amiss bool, reason, message string) {
	if amiss {
		c.set(metav1.Condition{Type: name, Status: metav1.ConditionTrue, Reason: reason, Message: message})
	} else if c.find(name)["status"] != string(metav1.ConditionFalse) {
		c.remove(name)
	}
}
