package health

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windvane-dev/windvane/internal/kube"
)

// Rule judges the objects of one kind by CEL expressions over their top-level
// fields, such as status and metadata. InProgress and Failed are optional, and
// are asked first; if no expression is true the object is in progress.
type Rule struct {
	// Kind.Kind is empty for every kind of the group.
	Kind                        schema.GroupKind
	Current, InProgress, Failed string
}

// Validate says what is wrong with the rule's expressions.
func (r Rule) Validate() error {
	for _, expression := range []string{r.Current, r.InProgress, r.Failed} {
		if expression != "" {
			if _, err := parse(expression); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r Rule) appliesTo(ref kube.Ref) bool {
	return r.Kind.Group == ref.Group && (r.Kind.Kind == "" || r.Kind.Kind == ref.Kind)
}

type verdict struct {
	rule            Rule
	resourceVersion string
	unready         *Unready
}

func (c *Checker) judgeByRule(ctx context.Context, view *kube.View, ref kube.Ref, live *kube.Live, rule Rule) (*Unready, error) {
	if known := c.verdicts[ref.ID()]; known.rule == rule && known.resourceVersion == live.ResourceVersion {
		return known.unready, nil
	}
	var object unstructured.Unstructured
	now, err := view.Get(ctx, ref, &object.Object)
	if now == nil {
		return &Unready{Message: "it does not exist"}, err
	}
	if c.verdicts == nil {
		c.verdicts = map[kube.ID]verdict{}
	}
	unready := rule.judge(&object)
	c.verdicts[ref.ID()] = verdict{rule, now.ResourceVersion, unready}
	return unready, nil
}

func (r Rule) judge(object *unstructured.Unstructured) *Unready {
	if observed, found, err := unstructured.NestedInt64(object.Object, "status", "observedGeneration"); err == nil && found && observed != object.GetGeneration() {
		return &Unready{Message: "its controller has not seen the latest generation"}
	}
	for _, test := range []struct {
		expression string
		verdict    *Unready
	}{
		{r.InProgress, &Unready{Message: "it is in progress by its health rule"}},
		{r.Failed, &Unready{Message: "it has failed by its health rule", Failed: true}},
		{r.Current, nil},
	} {
		if test.expression == "" {
			continue
		}
		// A field that its controller has yet to write is an error in CEL.
		if holds, err := Holds(test.expression, object.Object); err != nil && object.GroupVersionKind() == kube.Secret {
			return &Unready{Message: "its health rule cannot be evaluated yet"} // the error may quote its data
		} else if err != nil {
			return &Unready{Message: "its health rule cannot be evaluated yet: " + err.Error()}
		} else if holds {
			return test.verdict
		}
	}
	return &Unready{Message: "it is not current by its health rule"}
}
