package movein_test

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

// shop shows all of its values in its Pods, so any that an import changed would restart them.
func shop() chartrepo.Files {
	return chartrepo.Files{
		"values.yaml": "tag: v1\nlimits: {cpu: 1, memory: 1Gi}\nmotto: none",
		"templates/app.yaml": `apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
data: {motto: {{ printf "say=%s" .Values.motto | b64enc }}, random: {{ randAlphaNum 16 | b64enc }}, user: {{ .Values.user | default "none" | b64enc }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }}}
data: {build: "{{ .Values.build }}"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
      annotations: {values: {{ omit .Values "build" | toJson | sha256sum }}}
    spec: {containers: [{name: web, image: "shop:{{ .Values.tag }}"}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: {{ .Release.Name }}-migrate, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}}
`,
	}
}

// takeOver applies an import, and checks that the releases are Ready with nothing added or started.
func (s scenario) takeOver(manifest string, releases ...string) {
	s.t.Helper()
	starts, revisions := s.Pods.StartsByName(), map[string]int{}
	for _, name := range releases {
		revisions[name] = len(s.History(name))
	}
	s.kubectlApply(manifest)
	for _, name := range releases {
		s.AwaitReady(name)
		s.Must(harness.Equal(len(s.History(name)), revisions[name]))
	}
	if now := s.Pods.StartsByName(); !maps.Equal(starts, now) {
		s.t.Errorf("the starts of Pods went from %v to %v", starts, now)
	}
}

const awkwardValues = `limits: {cpu: null}
motto: carpe-diem-7
user: shopkeeper
ratio: 1.10
size: 5000000
words: ["on", "010", "1e3", "~", "a: b", "  c\n\n"]
empty: {}
db: {host: db.example.com, password: hunter2-pass, existingSecret: from-vault}
backup: "mysqldump -phunter2-pass"
env: [{name: MODE, value: fast}, {name: API_TOKEN, value: t0ken-in-env}]
broker: amqp://shop:in-the-url@broker
`

func TestWhatHelmInstalledIsTakenOverAsItRuns(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.Publish("shop", "1.0.0", shop())
	s.Publish("shop", "2.0.0", shop())
	s.Helm3("repo", "add", "ours", s.Charts.URL).Run()
	values := s.WriteFile("values.yaml", awkwardValues)
	s.Helm3("install", "three", "ours/shop", "--version", "1.0.0", "--wait", "-f", values, "--set", "build=9007199254740993").Run()
	s.Helm4("install", "four", "ours/shop", "--wait", "-f", values).Run()
	s.Helm3("install", "gone", "ours/shop").Run()
	s.Helm3("uninstall", "gone", "--keep-history").Run()

	p := s.NewProxy("")
	refusal := p.On(proxy.Writes, proxy.Fail(http.StatusTeapot))
	out := scenario{s.Through(p), t}.windvane(0, "import", "--rbac")
	s.Must(harness.Equal(refusal.Hits(), 0))
	secrets := []string{"carpe-diem-7", "shopkeeper", "hunter2-pass", "t0ken-in-env", "in-the-url"}
	s.wantNotIn(out.stdout+out.stderr, append(secrets, "gone")...)
	s.wantIn(out.stdout, "cpu: null", "size: 5000000", `build: "9007199254740993"`, "host: db.example.com", "existingSecret: from-vault", "version: 1.0.0")
	file := s.Namespace + ".secrets.yaml"
	s.wantIn(s.read(file), secrets...)
	info, err := os.Stat(s.path(file))
	s.Must(err)
	s.Must(harness.Equal(info.Mode().Perm(), 0o600))
	s.wantIn(s.windvane(0, "import", "four", "--show-secrets").stdout, secrets...)

	s.Must(harness.Equal(s.windvane(0, "import", "--rbac").stdout, out.stdout))
	s.WriteFile("three.secrets.yaml", "mine")
	s.wantIn(s.windvane(2, "import", "three").stderr, "three.secrets.yaml exists")
	s.Must(harness.Equal(s.read("three.secrets.yaml"), "mine"))

	s.StartControllerWith(harness.ControllerOptions{Untrusted: true})
	s.takeOver(s.read(file)+out.stdout, "three", "four")
	again := s.windvane(0, "import")
	s.Must(harness.Equal(again.stdout, ""))
	s.wantIn(again.stderr, "Release "+s.Namespace+"/three manages it")
}

func TestWhatWouldChangeIsSaidAndSuspended(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.Publish("shop", "1.0.0", shop())
	s.Publish("lost", "1.0.0", shop())
	s.Helm3("install", "edited", s.ChartURL("shop", "1.0.0"), "--wait").Run()
	s.Helm3("install", "holed", s.ChartURL("lost", "1.0.0"), "--wait").Run()
	s.Delete("holed", &corev1.ConfigMap{})
	s.Publish("shop", "1.0.0", shop().With(chartrepo.Files{"values.yaml": "tag: republished\nmotto: none"}))

	out := s.windvane(1, "import")
	s.wantIn(out.stderr, "The repository of the chart shop 1.0.0 is unknown")
	if s.TryApply(out.stdout) == nil {
		t.Error("a Release with no repository was accepted")
	}

	out = s.windvane(1, "import", "--repo", s.Charts.URL)
	for _, text := range []string{out.stdout, out.stderr} {
		s.wantIn(text, "upgrade the release, as revision 2", "restarts the Pods of Deployment "+s.Namespace+"/edited", "runs the hooks Job "+s.Namespace+"/edited-migrate",
			"make again what has been deleted: ConfigMap "+s.Namespace+"/holed")
	}
	s.StartController()
	s.kubectlApply(out.stdout)
	for _, name := range []string{"edited", "holed"} {
		s.AwaitCondition(name, harness.Release(), "Ready", "False", "Suspended")
		s.WantHistory(name, "deployed")
	}
	s.wantIn(s.windvane(2, "import", "absent").stderr, `no Helm release or HelmRelease "absent"`)
}

func TestTheRepositoryWithTheDeployedChartIsChosen(t *testing.T) {
	t.Parallel()
	s, other := newScenario(t), newScenario(t)
	s.Publish("shop", "1.0.0", shop())
	other.Publish("shop", "1.0.0", shop().With(chartrepo.Files{"values.yaml": "tag: impostor\nmotto: none"}))
	behind, err := url.Parse(s.Charts.URL)
	s.Must(err)
	private := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "my-own-login" {
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		httputil.NewSingleHostReverseProxy(behind).ServeHTTP(w, r)
	}))
	defer private.Close()
	down := httptest.NewServer(http.NotFoundHandler())
	defer down.Close()
	s.Helm3("repo", "add", "other", other.Charts.URL).Run()
	s.Helm3("repo", "add", "private", private.URL, "--username", "me", "--password", "my-own-login").Run()
	s.Helm3("install", "shop", "private/shop", "--wait").Run()
	// Its name is taken by a Release of another Helm release, which applying the output must not rewrite.
	s.Apply(s.ReleaseYAML("shop", "1.0.0", "releaseName: another", "suspend: true"))

	out := s.windvane(0, "import", "--repo", strings.Replace(down.URL, "//", "//me:in-the-flag@", 1))
	s.wantIn(out.stdout, "repo: "+private.URL, "secretRef:", "name: shop-2", "releaseName: shop")
	s.wantIn(out.stderr, "Cannot search "+down.URL, "with the keys password, username")
	s.wantNotIn(out.stdout+out.stderr, "my-own-login", "in-the-flag")
}
