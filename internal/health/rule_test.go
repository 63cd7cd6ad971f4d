package health

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestARuleAsksInProgressThenFailedThenCurrent(t *testing.T) {
	rule := Rule{InProgress: "status.?busy.orValue(false)", Failed: "status.phase == 'Lost'", Current: "status.ready >= 2.0"}
	for status, want := range map[string]string{
		`{"phase": "Up", "ready": 2}`:                          "",
		`{"phase": "Up", "ready": 1}`:                          "not current",
		`{"phase": "Lost", "ready": 2}`:                        "has failed",
		`{"phase": "Lost", "busy": true}`:                      "in progress",
		`{"phase": "Up", "ready": 2, "observedGeneration": 1}`: "has not seen the latest generation",
		`{}`: "no such key: phase",
	} {
		var object unstructured.Unstructured
		if err := object.UnmarshalJSON([]byte(`{"kind": "Database", "metadata": {"generation": 2}, "status": ` + status + `}`)); err != nil {
			t.Fatal(err)
		}
		got := rule.judge(&object)
		if (got == nil) != (want == "") || (got != nil && (!strings.Contains(got.Message, want) || got.Failed != (want == "has failed"))) {
			t.Errorf("%s is judged %+v, want %q", status, got, want)
		}
	}
}

func TestAnExpressionThatGivesNoVerdictIsAnError(t *testing.T) {
	for expression, want := range map[string]string{
		"items ==":    "Syntax error",
		"size(items)": "not a bool",
		"items.all(a, items.all(b, items.all(c, a == c || true)))": "cost limit",
	} {
		if _, err := Holds(expression, map[string]any{"items": make([]int, 200)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", expression, err, want)
		}
	}
}
