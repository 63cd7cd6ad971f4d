package production

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/test/harness"
)

// echoChart shows its values as JSON, and as a template prints them, which is where numbers differ.
func echoChart() chartrepo.Files {
	return chartrepo.Files{
		"values.yaml": "limits: {cpu: 1, memory: 2}",
		"templates/echo.yaml": `apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data:
  json: {{ toJson .Values | quote }}
  printed: {{ printf "%v" .Values | quote }}`,
	}
}

func TestValuesRenderAsHelmRendersThem(t *testing.T) {
	t.Parallel()
	const (
		file    = "stamp: 20270102123456\nratio: 1.10\nagent: \"007\"\ny: why\n\"n\": quoted\nlimits: {cpu: null}\n"
		literal = "a,b=c"
		fromKey = "{kind: Secret, name: given, key: password, targetPath: db.password}"
	)
	s := newScenario(t)
	s.Publish("echo", "1.0.0", echoChart())
	s.StartController()
	var want corev1.ConfigMap
	rendered := s.Helm4("template", s.ChartURL("echo", "1.0.0"), "-f", s.WriteFile("values.yaml", file), "--set-literal", "db.password="+literal).Run()
	s.Must(yaml.Unmarshal([]byte(rendered), &want))
	s.Must(holdsAll(want.Data["json"], `"007"`, literal, `"limits":{"memory":2}`))

	s.secret("given", "password", literal, "values.yaml", file, "saved", "\ufeff# Saved on Windows\r\n---\r\n"+strings.ReplaceAll(file, "\n", "\r\n"))
	forms := map[string][]string{
		"text":   {fmt.Sprintf("values: %q", file), "valuesFrom: [" + fromKey + "]"},
		"object": {"values:\n  " + strings.ReplaceAll(file, "\n", "\n  "), "valuesFrom: [" + fromKey + "]"},
		"secret": {"valuesFrom: [" + fromKey + ", {kind: Secret, name: given}]"},
		"saved":  {"valuesFrom: [" + fromKey + ", {kind: Secret, name: given, key: saved}]"},
	}
	for name, spec := range forms {
		s.Apply(s.ReleaseOfYAML(name, "echo", "1.0.0", spec...))
	}
	for name := range forms {
		s.AwaitReady(name)
		var got corev1.ConfigMap
		s.Get(name, &got)
		if diff := cmp.Diff(want.Data, got.Data); diff != "" {
			t.Errorf("values given as %s (-helm +windvane):\n%s", name, diff)
		}
	}
}

func TestValuesAreMergedInOrderAndFollowedWithNoLabel(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.Publish("echo", "1.0.0", echoChart())
	s.StartController()
	s.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: first}, data: {values.yaml: "{a: first, b: first, c: first, d: first}", d: path}}`)
	s.secret("second", "values.yaml", "{b: second, c: second, d: second}")
	s.Apply(s.ReleaseYAML("echo", "1.0.0", "values: {c: inline, d: inline}", `valuesFrom:
- {kind: ConfigMap, name: first, key: d, targetPath: d}
- {kind: ConfigMap, name: first}
- {kind: Secret, name: second}
- {kind: Secret, name: second, key: absent, optional: true}
- {kind: ConfigMap, name: late, optional: true}`))
	values := func(a string) string {
		return `{"a":"` + a + `","b":"second","c":"inline","d":"path","limits":{"cpu":1,"memory":2}}`
	}
	s.AwaitReady("echo")
	s.wantData("echo", "json", values("first"))

	s.Patch("second", &corev1.Secret{}, `{"stringData":{"unused":"key"}}`)
	s.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: late}, data: {values.yaml: "a: late"}}`)
	s.awaitData("echo", "json", values("late"))
	s.AwaitHistory("echo", "superseded", "deployed")
	s.Delete("late", &corev1.ConfigMap{})
	s.awaitData("echo", "json", values("first"))
	s.AwaitHistory("echo", "superseded", "superseded", "deployed")
}

func TestCorrectingTheValuesSecretOfAFailedReleaseUpgradesOnce(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.StartController()
	s.secret("given", "values.yaml", "tag: first")
	s.app("shop", "valuesFrom: [{kind: Secret, name: given}]")
	s.AwaitReady("shop")
	s.secret("given", "values.yaml", "tag: missing")
	s.app("shop", "valuesFrom: [{kind: Secret, name: given}]", "timeout: 1s")
	s.AwaitHistory("shop", "deployed", "failed")
	s.app("shop", "valuesFrom: [{kind: Secret, name: given}]")
	s.AwaitStalled("shop", "RolloutFailed")

	s.timed("until the corrected Secret is applied", func() {
		s.secret("given", "values.yaml", "tag: third")
		s.Eventually("the new image", func() error { return harness.Equal(s.image("shop"), "app:third") })
	})
	s.AwaitReady("shop")
	s.WantHistory("shop", "superseded", "failed", "deployed")
}

func TestValuesThatCannotBeHadAreNamedAndChangeNothing(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.StartController()
	s.app("shop", "valuesFrom: [{kind: Secret, name: given}]")
	s.AwaitStalled("shop", "ValuesUnavailable", "given", "does not exist")
	s.secret("given", "other", "message: kept")
	s.AwaitStalled("shop", `"values.yaml"`, "does not exist")
	s.secret("given", "values.yaml", "message: kept")
	s.AwaitReady("shop")

	s.Delete("given", &corev1.Secret{})
	s.AwaitStalled("shop", "ValuesUnavailable")
	s.wantData("shop", "message", "kept")
	s.secret("given", "values.yaml", "message: kept")
	s.AwaitReady("shop")

	s.app("shop", `values: "message: [unclosed"`)
	s.AwaitStalled("shop", "InvalidSpec", "spec.values", "line 1")
	s.app("shop", "values: [a, list]")
	s.AwaitStalled("shop", "InvalidSpec", "must be an object")
	s.wantData("shop", "message", "kept")
	s.WantHistory("shop", "deployed")
}
