package safety

import (
	"fmt"
	"strings"
	"testing"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

func (w *world) helm(major int, args ...string) {
	w.t.Helper()
	if major == 3 {
		w.Helm3(args...).Run()
	} else {
		w.Helm4(args...).Run()
	}
}

// keyed has each of the keys as an env var, a label, a port, and in a ConfigMap and a Secret's stringData.
func keyed(keys ...string) chartrepo.Files {
	var pairs, env, ports []string
	for _, key := range keys {
		pairs = append(pairs, key+": value")
		env = append(env, fmt.Sprintf("{name: %s, value: value}", key))
		ports = append(ports, fmt.Sprintf("{name: %s, port: %d}", key, key[0]))
	}
	all := strings.Join(pairs, ", ")
	return chart(
		deployment("env: ["+strings.Join(env, ", ")+"]"),
		`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [`+strings.Join(ports, ", ")+`]} }`,
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: own, labels: {`+all+`} }, data: {`+all+`} }`,
		`{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {`+all+`} }`,
	)
}

func (w *world) wantKeys(keys ...string) {
	w.t.Helper()
	w.wantField("Deployment/web", envNames, strings.Join(keys, " "))
	w.wantField("Service/web", ".spec.ports[*].name", strings.Join(keys, " "))
	w.wantField("ConfigMap/own", ".data.*", strings.TrimSpace(strings.Repeat("value ", len(keys))))
	w.wantField("Secret/key", ".data.*", strings.TrimSpace(strings.Repeat("dmFsdWU= ", len(keys))))
	w.Must(harness.Equal(strings.Count(w.field("ConfigMap/own", ".metadata.labels"), `"value"`), len(keys)))
}

func TestATakeoverAndTheWayBackRestartNoPodAndLeaveNoField(t *testing.T) {
	t.Parallel()
	for _, from := range []int{3, 4} {
		for _, to := range []int{3, 4} {
			t.Run(fmt.Sprintf("from Helm %d to Helm %d", from, to), func(t *testing.T) {
				t.Parallel()
				w := newWorld(t)
				w.helm(from, "install", shop, w.publish(shop, keyed("a", "b", "c")))
				w.specify(shop, "adopt: true")
				w.AwaitReady(shop)
				w.WantHistory(shop, "deployed")
				w.deploy(shop, keyed("a", "b", "c")) // the first write of each object
				w.WantStarts("web", 1)

				w.deploy(shop, keyed("a", "b"), "deletion: {policy: Orphan}")
				w.wantKeys("a", "b")
				w.uninstall()
				template := w.field("Deployment/web", ".spec.template")
				w.helm(to, "upgrade", shop, w.publish(shop, keyed("a", "b")))
				w.wantField("Deployment/web", ".spec.template", template)
				w.helm(to, "upgrade", shop, w.publish(shop, keyed("a")))
				w.wantField("Deployment/web", envNames, "a")
				w.wantField("ConfigMap/own", ".data.b", "")
				w.helm(to, "uninstall", shop)
				w.wantGone("Deployment/web", "Secret/key")
			})
		}
	}
}

func TestATakeoverThatIsAlsoAnUpgradeDropsFieldsButNotOtherPeoples(t *testing.T) {
	t.Parallel()
	for _, from := range []int{3, 4} {
		t.Run(fmt.Sprint("from Helm ", from), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.helm(from, "install", shop, w.publish(shop, keyed("a", "b")))
			w.helm(from, "upgrade", shop, w.publish(shop, keyed("a", "b", "c")))
			w.patch("ConfigMap/own", `{"metadata":{"labels":{"team":"theirs"}}}`)
			w.deploy(shop, keyed("a"), "adopt: true")
			w.wantKeys("a")
			w.wantField("ConfigMap/own", ".metadata.labels.team", "theirs")
		})
	}
}

func TestAReleaseIsNotTakenOverUnasked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.helm(3, "install", shop, w.publish(shop, chart(configMap("own"))))
	w.specify(shop)
	w.AwaitStalled(shop, "ReleaseExists", `"adopt":true`)
	w.uninstall()
	w.WantHistory(shop, "deployed")
	w.wantNoDeletes()
}

func TestATakeoverKeepsARandomPassword(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.helm(3, "install", shop, w.publish(shop, chart(strings.Replace(secret, "not-to-be-lost", `"{{ randAlphaNum 20 }}"`, 1))))
	password := w.field("Secret/key", ".data.key")
	w.specify(shop, "adopt: true")
	w.AwaitReady(shop)
	w.WantHistory(shop, "deployed")
	w.wantField("Secret/key", ".data.key", password)
}

// untidy is a Deployment that server-side apply refuses.
func untidy(env string) chartrepo.Files {
	return chart(deployment("env: [{name: A, value: one}, {name: A, value: two}" + env + "], ports: [{containerPort: 80}, {containerPort: 80}], unknown: field"))
}

func TestWhatServerSideApplyRefusesInstallsAndUpgrades(t *testing.T) {
	t.Parallel()
	for name, step := range map[string]struct{ from, to, path, want string }{
		"repeated env":         {deployment(envA), deployment("env: [{name: A, value: a}, {name: A, value: b}]"), ".spec.template.spec.containers[0].env[*].value", "a b"},
		"repeated env mended":  {deployment("env: [{name: A}, {name: A}, {name: B}]"), deployment(envA), envNames, "A"},
		"repeated port":        {deployment("ports: [{containerPort: 80}, {containerPort: 80}], "+envAB, "minReadySeconds: 1"), deployment("ports: [{containerPort: 80}, {containerPort: 80}], " + envA), ".spec.minReadySeconds}{" + envNames, "A"},
		"unknown field":        {deployment(envAB, "colour: red"), deployment(envA, "colour: red"), envNames, "A"},
		"nulls":                {deployment(envAB), deployment("env: null, resources: null", "strategy: null"), envNames, ""},
		"moving to Recreate":   {deployment(""), deployment("", "strategy: {type: Recreate}"), ".spec.strategy", `{"type":"Recreate"}`},
		"moving from Recreate": {deployment("", "strategy: {type: Recreate}"), deployment(""), ".spec.strategy.type", "RollingUpdate"},
		"another probe handler": {
			deployment("livenessProbe: {httpGet: {port: 80} }, env: [{name: A}, {name: A}]"), deployment("livenessProbe: {tcpSocket: {port: 80} }"),
			".spec.template.spec.containers[0].livenessProbe.httpGet", "",
		},
	} {
		for _, first := range []string{"Windvane", "Helm 3"} {
			t.Run(name+" after "+first, func(t *testing.T) {
				t.Parallel()
				w := newWorld(t)
				if first == "Windvane" {
					w.deploy(shop, chart(step.from))
				} else {
					w.helm(3, "install", shop, w.publish(shop, chart(step.from)), "--disable-openapi-validation")
				}
				wantSame := w.remember("Deployment/web")
				w.deploy(shop, chart(step.to), "adopt: true")
				w.wantField("Deployment/web", step.path, step.want)
				w.wantField("Release/shop", ".status.drift", "")
				w.Must(harness.Equal(w.events(w.Namespace, "DriftCorrected"), ""))
				wantSame()
			})
		}
	}
}

func TestHelmUpgradesAReleaseThatNeededTheFallback(t *testing.T) {
	t.Parallel()
	for _, major := range []int{3, 4} {
		t.Run(fmt.Sprint("Helm ", major), func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.deploy(shop, untidy(", {name: B}"))
			w.deploy(shop, untidy(", {name: B}, {name: C}"), "deletion: {policy: Orphan}")
			w.uninstall()
			w.helm(major, "upgrade", shop, w.publish(shop, untidy(", {name: C}")), "--disable-openapi-validation")
			if names := w.field("Deployment/web", envNames); strings.Contains(names, "B") || !strings.Contains(names, "C") {
				t.Fatalf("the env vars are %s, want A and C", names)
			}
		})
	}
}

func TestAnUnchangedObjectThatNeedsTheFallbackIsNotWrittenAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, untidy(""))
	w.restart()
	w.deploy(shop, untidy(""))
	w.Must(harness.Equal(len(w.controller.Proxy.Requests(proxy.Is("patch", "deployments", ""))), 0))
	w.WantStarts("web", 1)
}

// ageRecord makes the first record name APIs that have been removed since.
func (w *world) ageRecord() {
	w.t.Helper()
	record := w.History(shop)[0].Secret
	aged := strings.NewReplacer("policy/v1", "policy/v1beta1", "apps/v1", "extensions/v1beta1",
		"apiVersion: v1, kind: ServiceAccount", "apiVersion: policy/v1beta1, kind: PodSecurityPolicy").Replace(string(w.Payload(&record)))
	w.SetPayload(&record, []byte(aged))
	w.Must(w.Client.Update(w.t.Context(), &record))
}

func TestAStoredManifestMayNameRemovedAPIs(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const budget = `{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {maxUnavailable: 1} }`
	w.helm(3, "install", shop, w.publish(shop, chart(deployment(""), budget, account()[0])))
	w.ageRecord()
	if _, err := w.Helm3("upgrade", shop, w.publish(shop, chart(deployment("")))).Try(); err == nil {
		t.Fatal("Helm itself should be stuck on this record")
	}
	wantSame := w.remember("Deployment/web")
	w.specify(shop, "adopt: true")
	w.AwaitReady(shop)
	wantSame()
	w.WantStarts("web", 1)
	w.wantGone("PodDisruptionBudget/web")
	w.uninstall()
	w.wantGone("Deployment/web")
}

func TestATakeoverIsNotMisledByAChartThatLooksUpItsOwnSecret(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const password = `{{ dig "data" "key" (randAlphaNum 21 | b64enc) (lookup "v1" "Secret" .Release.Namespace "key") `
	w.helm(3, "install", shop, w.publish(shop, chart(
		`{apiVersion: v1, kind: Secret, metadata: {name: key}, data: {key: "`+password+`}}"} }`,
		deployment(`env: [{name: CHECKSUM, value: "`+password+`| sha256sum }}"}]`),
	)))
	key := w.field("Secret/key", ".data.key")
	w.specify(shop, "adopt: true")
	w.AwaitReady(shop)
	w.WantHistory(shop, "deployed")
	w.WantStarts("web", 1)
	w.wantField("Secret/key", ".data.key", key)
}

func TestATakeoverWithOtherValuesUpgradesAChartThatLooksUpItsOwnSecret(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.helm(3, "install", shop, w.publish(shop, chart(`{apiVersion: v1, kind: Secret, metadata: {name: key}, data: {tag: "{{ .Values.tag | b64enc }}",
  key: "{{ dig "data" "key" (randAlphaNum 21 | b64enc) (lookup "v1" "Secret" .Release.Namespace "key") }}"} }`)), "--set=tag=one")
	key := w.field("Secret/key", ".data.key")
	w.specify(shop, "adopt: true", "values: {tag: two}")
	w.AwaitReady(shop)
	w.wantField("Secret/key", ".data.tag", "dHdv")
	w.wantField("Secret/key", ".data.key", key)
}
