package safety

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/harness"
)

const repeatedEnv = `env: [{name: MODE, value: a}, {name: MODE, value: b}]`

// withPodSpec adds entries to the Pod's spec of a workload.
func withPodSpec(workload, entries string) string {
	return strings.Replace(workload, "spec: {containers", "spec: {"+entries+", containers", 1)
}

func TestAClientSideWriteDropsWhatTheChartDropsAndKeepsWhatOthersAdd(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(withPodSpec(deployment(repeatedEnv), "nodeSelector: {pool: old}")))
	w.Kubectl("patch", "deployment", "web", "--type=json", "-p", `[{"op": "add", "path": "/spec/template/spec/containers/0", "value": {"name": "sidecar", "image": "proxy"}}]`).Run()
	w.deploy(shop, chart(withPodSpec(deployment(repeatedEnv, "strategy: {type: Recreate}"), "nodeSelector: {tier: new}")))
	w.wantField("Deployment/web", ".spec.template.spec.nodeSelector", `{"tier":"new"}`)
	w.wantField("Deployment/web", ".spec.template.spec.containers[*].name", "sidecar web")
	w.wantField("Deployment/web", ".spec.template.spec.containers[1].env[*].value", "a b")
}

func TestADroppedServiceAccountNameIsGone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(account()[0], withPodSpec(deployment(""), "serviceAccountName: deployer")))
	w.deploy(shop, chart(deployment("")))
	w.wantField("Deployment/web", ".spec.template.spec.serviceAccountName", "")
}

func TestALongRunningPodChangesInPlaceAndComesBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const pod = `{apiVersion: v1, kind: Pod, metadata: {name: tool, labels: {rev: "%d"} }, spec: {volumes: [{name: tmp, emptyDir: {} }],
  containers: [{name: tool, image: tool, volumeMounts: [{name: tmp, mountPath: /tmp}], ` + repeatedEnv + `}]} }`
	const once = `{apiVersion: v1, kind: Pod, metadata: {name: once}, spec: {` + runOnce + `} }`
	w.deploy(shop, chart(fmt.Sprintf(pod, 1), once))
	wantSame := w.remember("Pod/tool")
	w.deploy(shop, chart(fmt.Sprintf(pod, 2), once))
	wantSame()
	w.wantField("Pod/tool", ".metadata.labels.rev", "2")

	w.Delete("once", &corev1.Pod{})
	w.AwaitGone("once", &corev1.Pod{})
	w.Delete("tool", &corev1.Pod{})
	w.AwaitStarts("tool", 2)
	w.wantGone("Pod/once")
}

func TestWhatCannotChangeIsNamedAndCanBeRecreated(t *testing.T) {
	t.Parallel()
	const class = `{apiVersion: %s, kind: %s, metadata: {name: "{{ .Release.Namespace }}"}, %s}`
	for name, c := range map[string]struct{ before, after, field string }{
		"headless": {strings.Replace(service, "ports", "clusterIP: None, ports", 1), service, "spec.clusterIP"},
		"storage": {
			fmt.Sprintf(class, "storage.k8s.io/v1", "StorageClass", `provisioner: disk.example.test, parameters: {copies: "1"}`),
			fmt.Sprintf(class, "storage.k8s.io/v1", "StorageClass", `provisioner: disk.example.test, parameters: {copies: "2"}`), "parameters",
		},
		"priority": {fmt.Sprintf(class, "scheduling.k8s.io/v1", "PriorityClass", "value: 1"), fmt.Sprintf(class, "scheduling.k8s.io/v1", "PriorityClass", "value: 2"), "alue"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.deploy(shop, chart(c.before))
			w.ask(shop, chart(c.after))
			w.follow(w.AwaitStalled(shop, "ImmutableField", c.field).Message, "to delete and recreate")
			w.AwaitReady(shop)
			w.WantHistory(shop, "superseded", "deployed")
			if name == "headless" {
				w.Must(holds(w.field("Service/web", ".spec.clusterIP"), "10.96."))
			}
		})
	}
}

func TestAHookOfHelmsBecomesAnObjectInPlaceAndTheReleaseKeepsItsLabels(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Helm3("install", shop, w.publish(shop, chart(configMap("settings", hookAt("post-install")), service)), "--labels", "team=a").Run()
	w.Helm3("install", "other", w.publish("other", chart(configMap("theirs", hookAt("post-install"))))).Run()
	wantSame := w.remember("ConfigMap/settings")
	w.Windvane("deploy", shop, w.publish(shop, chart(configMap("settings")))).Run()
	wantSame()
	w.wantField("ConfigMap/settings", `.metadata.annotations.helm\.sh/hook`, "")
	w.Must(harness.Equal(w.History(shop)[1].Secret.Labels["team"], "a"))

	_, err := w.Windvane("deploy", shop, w.publish(shop, chart(configMap("theirs")))).Try()
	w.Must(holds(fmt.Sprint(err), "belongs to no release"))
}

func TestAReleaseFollowsTheAPIsThatItsChartAsksAbout(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	asks := fmt.Sprintf(`{{ if .Capabilities.APIVersions.Has "%s/v1/Widget" }}`, w.group())
	w.deploy(shop, chart(service, asks+w.widget("monitor", "size: s")+"{{ end }}"))
	w.create(w.crd())
	w.AwaitHistory(shop, "superseded", "deployed")
	w.read("Widget/monitor")
}

func TestAChartIsNotMisledByTheAPIThatItBringsItself(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	unless := fmt.Sprintf("{{ if not (.Capabilities.APIVersions.Has \"%s/v1\") }}\n", w.group())
	w.deploy(shop, chartrepo.Files{"templates/crd.yaml": unless + w.crd() + "\n{{ end }}", "templates/settings.yaml": settings}, "pruneData: true")
	w.restart()
	w.patchAs("kubectl-edit", "ConfigMap/settings", strict)
	w.awaitField("ConfigMap/settings", ".data.mode", "lenient")
	w.WantHistory(shop, "deployed")
}

// Helm 3 leaves Windvane's digest on an object whatever it writes.
func TestAnObjectThatHelmHasRolledBackIsWrittenAgain(t *testing.T) {
	t.Parallel()
	for _, then := range []string{"taken over", "resumed"} {
		t.Run(then, func(t *testing.T) {
			t.Parallel()
			w := &world{Scenario: suite.Scenario(t), t: t, versions: map[string]int{}}
			hook := job(hookAt("pre-upgrade"), "backoffLimit: 0")
			first, second := w.publish(shop, chart(settings)), w.publish(shop, chart(strings.Replace(settings, "blue", "red", 1), hook))
			w.Windvane("deploy", shop, first).Run()
			w.Windvane("deploy", shop, second).Run()
			w.Helm3("rollback", shop, "1").Run()
			if then == "taken over" {
				w.Windvane("deploy", shop, first).Run()
			} else {
				w.Pods.Finish(node.Named("migrate"), 1)
				_, err := w.Windvane("deploy", shop, second).Try()
				w.Must(holds(fmt.Sprint(err), "exit code 1"))
				w.Pods.Release(node.Named("migrate"))
			}
			w.Windvane("deploy", shop, second).Run()
			w.wantField("ConfigMap/settings", ".data.colour", "red")
		})
	}
}
