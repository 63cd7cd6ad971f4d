package production

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
)

var leakSeed = flag.Uint64("leak-seed", 1, "picks the markers and the template functions that they go through")

const (
	// telltale is in every word of a planted marker, and nowhere else.
	telltale = "zqxj"
	// leakRounds is how often the secrets change, the controller restarts and an upgrade fails.
	leakRounds = 2
)

// newMarker returns a secret with characters that each kind of quoting escapes.
func newMarker(random *rand.Rand) string {
	joints := []string{`"`, "'", `\`, " ", "&", "<", "%", "+", "/", ": ", "#", "\u00e4", "@", "\n"}
	parts := []string{telltale, string(rune('a' + random.IntN(26)))}
	for range 3 + random.IntN(5) {
		parts = append(parts, joints[random.IntN(len(joints))], telltale, string(rune('a'+random.IntN(26))))
	}
	return strings.Join(parts, "")
}

var base64Run = regexp.MustCompile(`[A-Za-z0-9+/]{8,}`)

// tells reports whether a part of a marker is in a text, under so many layers of base64.
func tells(text string, layers int) bool {
	if strings.Contains(strings.ToLower(text), telltale) {
		return true
	}
	return layers > 0 && slices.ContainsFunc(base64Run.FindAllString(text, -1), func(run string) bool {
		return slices.ContainsFunc([]string{run, run[1:], run[2:], run[3:]}, func(aligned string) bool {
			plain, _ := base64.RawStdEncoding.DecodeString(aligned) // what comes before an error counts too
			return tells(string(plain), layers-1)
		})
	})
}

func (s *scenario) wantNoTelltale(outputs map[string]string) {
	s.t.Helper()
	for where, output := range outputs {
		for line := range strings.Lines(output) {
			if tells(line, 2) {
				s.t.Errorf("with seed %d, a marker shows in %s: %s", *leakSeed, where, line)
			}
		}
	}
}

// A secretSource is a way for a secret to come into a chart.
type secretSource struct {
	// expression gives the secret in a template. NAME is the release's, and that of the Secret that the test rotates.
	expression, spec string
	// annotations, if set, are those of a Secret that the chart makes from its own values.
	annotations string
}

const ownPassword = `index .Values.passwords (int .Values.round)`

var secretSources = map[string]secretSource{
	"file":   {expression: ".Values.given.password", spec: "valuesFrom: [{kind: Secret, name: NAME}]"},
	"path":   {expression: ".Values.password", spec: "valuesFrom: [{kind: Secret, name: NAME, key: password, targetPath: password}]"},
	"lookup": {expression: `(lookup "v1" "Secret" .Release.Namespace "NAME").data.password | b64dec`},
	"list":   {expression: `include "listed" .`},
	"own":    {expression: ownPassword, annotations: "{}"},
	"hook":   {expression: ownPassword, annotations: `{helm.sh/hook: "pre-install,pre-upgrade"}`},
}

// A leakFault makes an upgrade fail with a message that would quote $secret.
type leakFault struct {
	// template ends the metadata of the ConfigMap that holds the secret.
	template, spec string
	// reason shows that the failure was this one, and is still told.
	reason string
	// inDiff is what a diff shows, if not the reason.
	inDiff string
}

var leakFaults = map[string]leakFault{
	"fail":     {template: `{{ fail (print "too weak: " $secret) }}`, reason: "too weak: "},
	"function": {template: `{{ mustFromJson (toJson $secret) | mustToDate "2006" }}`, reason: "error calling mustToDate"},
	"invalid":  {template: `labels: {a: {{ print "-" $secret | toJson }}}`, reason: "metadata.labels: Invalid value"},
	"mistyped": {template: `labels: {a: 2.1}`, reason: "cannot unmarshal number"},
	"denied":   {template: `labels: {deny: plainly}`, reason: "may not become"},
	"rule":     {spec: "timeout: 1s\nhealthRules: [{apiVersion: v1, kind: ConfigMap, current: 'data[data.secret] == 1'}]", reason: "no such key", inDiff: "*** (before)"},
}

var templateFunctions = []string{
	"quote", "squote", "toJson", "toRawJson", "toYaml", "urlquery", "b64enc", `printf "%q"`, "html", "js", "indent 4", "nindent 2",
	`dict "a" | toPrettyJson`, `list | toYaml`, `printf "user:%s@db"`,
}

// A planting is a release with markers in one kind of secret, and one way to fail.
type planting struct {
	name    string
	source  secretSource
	fault   leakFault
	markers []string
}

func (p *planting) chart(functions []string) chartrepo.Files {
	values := "round: 0"
	files := chartrepo.Files{
		"Chart.yaml": "{apiVersion: v2, name: " + p.name + ", version: 1.0.0}",
		"templates/_listed.tpl": `{{ define "listed" }}{{ range (lookup "v1" "Secret" .Release.Namespace "").items }}` +
			`{{ if eq .metadata.name $.Release.Name }}{{ b64dec .data.password }}{{ end }}{{ end }}{{ end }}`,
		"templates/config.yaml": fmt.Sprintf(`{{ $secret := %s | %s }}
apiVersion: v1
kind: ConfigMap
data: {secret: {{ toJson $secret }}, round: "{{ .Values.round }}"}
metadata:
  name: {{ .Release.Name }}
  {{ if .Values.round }}%s{{ end }}`, strings.ReplaceAll(p.source.expression, "NAME", p.name), strings.Join(functions, " | "), p.fault.template),
	}
	if p.source.annotations != "" {
		for _, password := range p.markers {
			values += "\n- " + strconv.Quote(password)
		}
		values = strings.Replace(values, "\n", "\npasswords:\n", 1)
		files["templates/secret.yaml"] = `{apiVersion: v1, kind: Secret, metadata: {name: {{ .Release.Name }}-made, annotations: ` +
			p.source.annotations + `}, data: {password: {{ ` + ownPassword + ` | b64enc }} } }`
	}
	return files.With(chartrepo.Files{"values.yaml": values})
}

// plant puts a round's marker into the Secret, and returns that round's Release.
func (s *scenario) plant(p *planting, round int) string {
	s.t.Helper()
	s.secret(p.name, "password", p.markers[round], "values.yaml", "given: {password: "+strconv.Quote(p.markers[round])+"}")
	spec := []string{fmt.Sprintf("values: {round: %d}", round), strings.ReplaceAll(p.source.spec, "NAME", p.name)}
	if round > 0 {
		spec = append(spec, p.fault.spec)
	}
	return s.ReleaseYAML(p.name, "1.0.0", spec...)
}

// publishPlantings makes a chart for each pair of a source and a fault.
func (s *scenario) publishPlantings(random *rand.Rand) (all []*planting) {
	s.t.Helper()
	for _, source := range slices.Sorted(maps.Keys(secretSources)) {
		for _, fault := range slices.Sorted(maps.Keys(leakFaults)) {
			p := &planting{name: source + "-" + fault, source: secretSources[source], fault: leakFaults[fault]}
			if fault == "fail" && p.source.annotations != "" {
				continue // a chart that does not render has made no Secret
			}
			for range leakRounds + 1 {
				p.markers = append(p.markers, newMarker(random))
			}
			functions := []string{templateFunctions[len(all)%len(templateFunctions)], templateFunctions[random.IntN(len(templateFunctions))]}
			s.Publish(p.name, "1.0.0", p.chart(functions))
			all = append(all, p)
		}
	}
	return all
}

// denyPlainly refuses a labelled object, and tells its former and new data with no quotes to know them by.
func denyPlainly(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
	var before, after corev1.ConfigMap
	if json.Unmarshal(request.Object.Raw, &after) != nil || after.Labels["deny"] == "" || json.Unmarshal(request.OldObject.Raw, &before) != nil {
		return admissionv1.AdmissionResponse{Allowed: true}
	}
	return admissionv1.AdmissionResponse{Result: &metav1.Status{Message: "it may not become so: " + before.Data["secret"] + " to " + after.Data["secret"]}}
}

// shownOf returns all that tells of releases without the right to read their Secrets' data.
func (s *scenario) shownOf(c *observed, releases ...string) map[string]string {
	s.t.Helper()
	outputs := map[string]string{"the log": c.Log(), "the events": strings.Join(s.events(), "\n"), "the metrics": c.metrics()}
	for _, name := range releases {
		status, err := json.Marshal(s.release(name).Status)
		s.Must(err)
		outputs["the status of "+name] = string(status)
		for _, revision := range s.History(name) {
			outputs[revision.Secret.Name] = fmt.Sprint(revision.Info.Description, revision.Secret.Annotations, revision.Secret.Labels)
		}
	}
	return outputs
}

// printed returns both output streams of the CLI, whatever its exit code.
func (s *scenario) printed(args ...string) string {
	output, err := s.Windvane(args...).Try()
	return fmt.Sprint(output, err)
}

func TestNoMarkerShowsThroughAnyTemplateFunctionRefusalOrRestart(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.admit("configmaps", denyPlainly)
	plantings := s.publishPlantings(rand.New(rand.NewPCG(*leakSeed, 0)))
	c := s.startObserved("--log-level=debug")
	var names []string
	for _, p := range plantings {
		s.Apply(s.plant(p, 0))
		names = append(names, p.name)
	}
	for _, p := range plantings {
		s.AwaitReady(p.name)
		var config corev1.ConfigMap
		if s.Get(p.name, &config); !tells(config.Data["secret"], 2) {
			t.Fatalf("no marker is found in %s: %q", p.name, config.Data["secret"])
		}
	}
	s.wantNoTelltale(s.shownOf(c, names...))

	for round := 1; round <= leakRounds; round++ {
		c.Kill()
		printed := map[string]string{}
		for _, p := range plantings {
			release := s.plant(p, round)
			if round == 1 || p.fault.spec != "" { // the others would print the same again
				printed["the diff of "+p.name] = s.printed("diff", s.WriteFile(p.name+".yaml", release))
				s.Must(holdsAll(printed["the diff of "+p.name], cmp.Or(p.fault.inDiff, p.fault.reason)))
			}
			s.Apply(release)
		}
		c = s.startObserved("--log-level=debug")
		for _, p := range plantings {
			s.AwaitStalled(p.name, p.fault.reason)
			if p.fault.spec != "" {
				printed["windvane status "+p.name] = s.printed("status", p.name)
			}
		}
		printed["windvane status"] = s.printed("status", "-o", "json")
		s.Eventually("a history between two retries", func() error {
			printed["helm history"] = s.Helm3("history", "lookup-denied").Run()
			return holdsAll(printed["helm history"], "may not become")
		})
		s.wantNoTelltale(printed)
		s.wantNoTelltale(s.shownOf(c, names...))
	}
}

func TestALookedUpPasswordStaysMaskedAfterItsSecretIsGoneAndTheControllerRestarts(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	p := &planting{name: "shop", source: secretSources["lookup"], markers: []string{newMarker(rand.New(rand.NewPCG(*leakSeed, 1)))}}
	s.Publish(p.name, "1.0.0", p.chart([]string{"urlquery"}))
	first := s.StartController()
	s.Apply(s.plant(p, 0))
	s.AwaitReady("shop")
	first.Kill()

	s.Delete("shop", &corev1.Secret{})
	s.Apply(s.ReleaseYAML("shop", "1.0.0", "values: {round: 0}", leakFaults["rule"].spec))
	c := s.startObserved("--log-level=debug")
	s.awaitNotReady("shop", "no such key: ***")
	s.wantNoTelltale(s.shownOf(c, "shop"))
	s.wantNoTelltale(map[string]string{"windvane status": s.printed("status", "shop")})
}

func TestNoRefusalShowsWhatAProgramPutIntoAChartsSecret(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.admit("secrets", func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		var secret corev1.Secret
		err := json.Unmarshal(request.Object.Raw, &secret)
		message := map[string]string{"whole": string(request.Object.Raw), "plainly": string(secret.Data["token"])}[secret.Labels["a"]]
		return admissionv1.AdmissionResponse{Allowed: err == nil && message == "", Result: &metav1.Status{Message: "not " + message}}
	})
	s.publishApp("shop", chartrepo.Files{"templates/secret.yaml": "apiVersion: v1\nkind: Secret\nmetadata:\n  name: keys\n  labels:\n    a: {{ .Values.label }}"})
	c := s.startObserved("--log-level=debug")
	s.Apply(s.ReleaseYAML("shop", "1.0.0", "values: {label: fine}"))
	s.AwaitReady("shop")
	s.Patch("keys", &corev1.Secret{}, `{"stringData":{"token":"`+telltale+`-filled-by-a-job"}}`)

	for label, reason := range map[string]string{"2.1": "metadata.labels of type string", "whole": "not ***", "plainly": "not ***"} {
		release := s.ReleaseYAML("shop", "1.0.0", "values: {label: "+label+"}")
		diff := s.printed("diff", s.WriteFile("shop.yaml", release))
		s.Must(holdsAll(diff, reason))
		s.Apply(release)
		s.AwaitStalled("shop", "ObjectRefused", reason)
		s.wantNoTelltale(map[string]string{"the diff": diff})
	}
	s.wantNoTelltale(s.shownOf(c, "shop"))
}

func TestARefusedChangeOfAPodShowsNoDiff(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.publishApp("shop", chartrepo.Files{"templates/pod.yaml": `{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: app, env: [{name: A, value: {{ .Values.a }} }]}]}}`})
	c := s.startObserved("--log-level=debug")
	s.Apply(s.ReleaseYAML("shop", "1.0.0", "values: {a: "+telltale+"-old}"))
	s.AwaitReady("shop")

	release := s.ReleaseYAML("shop", "1.0.0", "values: {a: "+telltale+"-new}")
	diff := s.printed("diff", s.WriteFile("shop.yaml", release))
	s.Must(holdsAll(diff, "spec.containers[0].env[0].value cannot change"))
	s.wantNoTelltale(map[string]string{"the diff": diff})
	s.Apply(release)
	s.AwaitStalled("shop", "Pod "+s.Namespace+"/p", "change")
	s.wantNoTelltale(s.shownOf(c, "shop"))
}
