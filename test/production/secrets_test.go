package production

import (
	"encoding/base64"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/test/harness"
)

const (
	marker     = "zq7Marker_x9/kW4+end"
	fromSecret = "valuesFrom: [{kind: Secret, name: given}]"
)

// wantNoMarker looks at all that can be read without the right to Secrets, and at the records' descriptions.
func (s *scenario) wantNoMarker(c *observed, releases ...string) {
	s.t.Helper()
	outputs := s.shownOf(c, releases...)
	// Parsers quote only the start of a long value.
	for _, form := range []string{marker[:7], base64.StdEncoding.EncodeToString([]byte(marker[:9]))} {
		for where, output := range outputs {
			for line := range strings.Lines(output) {
				if strings.Contains(line, form) {
					s.t.Errorf("the marker shows in %s: %s", where, line)
				}
			}
		}
	}
}

func TestNoFailureShowsAValueFromASecret(t *testing.T) {
	t.Parallel()
	template := func(text string) chartrepo.Files { return chartrepo.Files{"templates/fault.yaml": text} }
	const service = "apiVersion: v1\nkind: Service\nmetadata:\n  name: {{ .Release.Name }}\n"
	const badPorts = "spec: {ports: [{port: 80, name: {{ .Values.password | quote }}}]}"
	cases := map[string]struct {
		files        chartrepo.Files
		spec, reason string
	}{
		"unparsable": {nil, "valuesFrom: [{kind: Secret, name: given, key: broken}]", "ValuesUnavailable"},
		"not-a-map":  {nil, "valuesFrom: [{kind: Secret, name: given, key: password}]", "ValuesUnavailable"},
		"bad-path":   {nil, `valuesFrom: [{kind: Secret, name: given, key: password, targetPath: "a[x]"}]`, "ValuesUnavailable"},
		"fail":       {template(`{{ fail (cat .Values.password (b64enc .Values.password) (b64enc (cat "user" .Values.password))) }}`), fromSecret, "RenderFailed"},
		"long":       {template(`{{ fail (repeat 5000 (cat "is" .Values.password)) }}`), fromSecret, "RenderFailed"},
		"bad-yaml":   {template(`{{ .Values.password }}`), fromSecret, "RenderFailed"},
		"schema":     {chartrepo.Files{"values.schema.json": `{"properties": {"password": {"pattern": "^a$"}}}`}, fromSecret, "RenderFailed"},
		"lookup":     {template(`{{ $s := lookup "v1" "Secret" .Release.Namespace "given" }}{{ fail (cat $s.data.password (b64dec $s.data.password)) }}`), "", "RenderFailed"},
		"refused":    {template(service + badPorts), fromSecret, "ObjectRefused"},
		"mistyped":   {template(service + "spec: {ports: [{port: {{ .Values.password }}}]}"), fromSecret, "ObjectRefused"},
		"hook":       {template(service + "  annotations: {helm.sh/hook: pre-install}\n" + badPorts), fromSecret, "Service"},
		"patch":      {nil, "valuesFrom: [{kind: Secret, name: given, key: password, targetPath: message}]\n" + `patches: [{target: {kind: ConfigMap}, patch: '[{"op": "test", "path": "/data/message", "value": "x"}]'}]`, "RenderFailed"},
		"image":      {template("{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: '{{ .Values.password }}:missing'}]}}"), fromSecret + "\ntimeout: 1s", "ImagePullBackOff"},
		"rule":       {nil, "valuesFrom: [{kind: Secret, name: given, key: password, targetPath: message}]\nhealthRules: [{apiVersion: v1, kind: ConfigMap, current: 'data[data.message] == 1'}]\ntimeout: 1s", "no such key"},
		"kubeconfig": {nil, "kubeConfig: {secretRef: {name: given}, key: password}", "ClusterUnavailable"},
	}
	s := newScenario(t)
	c := s.startObserved("--log-level=debug")
	s.secret("given", "values.yaml", "password: "+marker, "password", marker, "broken", "password: *"+marker)
	var names []string
	for name, test := range cases {
		s.publishApp(name, test.files)
		names = append(names, name)
	}
	for name, test := range cases {
		s.Apply(s.ReleaseYAML(name, "1.0.0", test.spec))
	}
	for name, test := range cases {
		if message := s.AwaitStalled(name, test.reason).Message; len(message) > 2048 {
			t.Errorf("the message of %s has %d bytes", name, len(message))
		}
		s.awaitEvent(name + " ")
	}
	s.AwaitStalled("refused", "spec.ports[0].name", "***")
	s.wantNoMarker(c, names...)
}

func TestASecretStaysMaskedAfterItIsRotatedAndTheControllerRestarts(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	first := s.StartController()
	s.publishApp("shop", chartrepo.Files{"templates/secret.yaml": `{apiVersion: v1, kind: Secret, metadata: {name: made}, stringData: {password: {{ .Values.password | quote }}}}`})
	s.secret("given", "values.yaml", "password: "+marker)
	s.Apply(s.ReleaseYAML("shop", "1.0.0", fromSecret))
	s.AwaitReady("shop")
	first.Kill()

	// What is deployed is still repaired, and a policy refuses that, quoting the object.
	s.secret("given", "values.yaml", "not a map")
	s.Patch("made", &corev1.Secret{}, `{"stringData":{"password":"edited"}}`)
	s.refuseQuotingly("secrets", "made")
	c := s.startObserved("--log-level=debug")
	s.awaitEvent("DriftDetected", "Cannot repair", "***")
	s.wantNoMarker(c, "shop")
}

func TestDriftInASecretIsToldWithoutItsData(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	c := s.startObserved("--log-level=debug")
	s.publishApp("shop", chartrepo.Files{"templates/secret.yaml": `{apiVersion: v1, kind: Secret, metadata: {name: made}, data: {password: {{ b64enc .Values.password }}}}`})
	s.secret("given", "values.yaml", "password: "+marker)
	s.Apply(s.ReleaseYAML("shop", "1.0.0", fromSecret, "drift: {mode: Report}"))
	s.AwaitReady("shop")

	s.Patch("made", &corev1.Secret{}, `{"stringData":{"password":"`+marker+`2"}}`)
	s.awaitEvent("DriftDetected", "data.password")
	s.wantNoMarker(c, "shop")
	s.Patch("shop", harness.Release(), `{"spec":{"drift":{"mode":"Correct"}}}`)
	s.awaitEvent("DriftCorrected", "data.password")
	s.wantNoMarker(c, "shop")
}

func TestAHealthRuleCannotShowTheDataOfAChartsSecret(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	c := s.startObserved()
	s.publishApp("shop", chartrepo.Files{"templates/secret.yaml": `{apiVersion: v1, kind: Secret, metadata: {name: made}, stringData: {password: "` + marker + `"}}`})
	s.Apply(s.ReleaseYAML("shop", "1.0.0"))
	s.AwaitReady("shop")

	s.Apply(s.ReleaseYAML("shop", "1.0.0", "healthRules: [{apiVersion: v1, kind: Secret, current: 'data[data.password] == 1'}]"))
	s.awaitNotReady("shop", "cannot be evaluated")
	s.wantNoMarker(c, "shop")
}
