package safety

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

const (
	envA  = "env: [{name: A, value: a}]"
	envAB = "env: [{name: A, value: a}, {name: B, value: b}]"
)

func TestGoingBackUndoesAFailedRevision(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	when := func(then, otherwise string) string {
		return "{{ if .Values.more }}" + then + "{{ else }}" + otherwise + "{{ end }}"
	}
	w.deploy(shop, chart(deployment(when(envAB, envA)), when(configMap("added"), ""), when(refused, "")))
	w.specify(shop, "values: {more: true}")
	w.AwaitStalled(shop, "ObjectRefused")
	w.read("ConfigMap/added")
	w.wantField("Deployment/web", envNames, "A B")
	w.restart()
	w.specify(shop)
	w.AwaitReady(shop)
	w.wantGone("ConfigMap/added")
	w.wantField("Deployment/web", envNames, "A")
}

func TestAPruneReachesBackAcrossSeveralFailedRevisions(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(configMap("first")), "maxHistory: 1")
	for _, name := range []string{"second", "third"} {
		w.ask(shop, chart(configMap(name), refused), "maxHistory: 1")
		w.AwaitStalled(shop, "ObjectRefused")
	}
	w.deploy(shop, chart(configMap("fourth")), "maxHistory: 1")
	w.wantGone("ConfigMap/first", "ConfigMap/second", "ConfigMap/third")
}

func TestListsAndGeneratedNamesInstallAndUpgrade(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	list := func(items ...string) string {
		return "apiVersion: v1\nkind: List\nitems: [" + strings.Join(items, ", ") + "]"
	}
	hook := hookJob("generateName: migrate-", "pre-install,pre-upgrade", 0)
	w.deploy(shop, chart(list(configMap("one"), configMap("two")), hook))
	wantSame := w.remember("ConfigMap/one")
	w.read("ConfigMap/two")
	w.deploy(shop, chart(list(configMap("one")), list(), hook))
	wantSame()
	w.wantGone("ConfigMap/two")
	starts := 0
	for name, count := range w.Pods.StartsByName() {
		w.Must(holds(name, "migrate-"))
		starts += count
	}
	w.Must(harness.Equal(starts, 2))
}

func TestManagedFieldsFromALookupAreNotSentBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	files := chart(`{{ with lookup "v1" "Secret" .Release.Namespace "key" }}{{ toYaml . }}{{ else }}` + secret + `{{ end }}`)
	w.deploy(shop, files)
	wantSame := w.remember("Secret/key")
	w.deploy(shop, files)
	w.deploy(shop, files)
	wantSame()
	w.wantField("Secret/key", ".data.key", base64.StdEncoding.EncodeToString([]byte("not-to-be-lost")))
}

func noise(size int) string {
	data := make([]byte, size)
	rand.NewChaCha8([32]byte{}).Read(data) //nolint:errcheck // it never fails
	return string(data)
}

func TestAChartWithLargeFilesInstallsAndHelmStillListsIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(configMap("own")).With(chartrepo.Files{"files/blob": noise(2 << 20)}))
	w.Must(holds(w.Helm3("list").Run(), "shop-1.0.0", "deployed"))
	w.Must(holds(w.Helm4("get", "manifest", shop).Run(), "name: own"))
	w.Helm4("rollback", shop, "1").Run()
	w.AwaitReady(shop)
}

func TestAManifestThatFitsNoRecordIsRefusedBeforeAnyChange(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(configMap("own")))
	blob := base64.StdEncoding.EncodeToString([]byte(noise(1 << 20)))
	large := func(name, text string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {blob: %q} }", name, text)
	}
	w.ask(shop, chart(large("one", blob[:len(blob)/2]), large("two", blob[len(blob)/2:])))
	w.AwaitStalled(shop, "RecordTooLarge", "KiB")
	w.WantHistory(shop, "deployed")
	w.wantGone("ConfigMap/one")
	w.wantNoDeletes()
}

func TestOnlyReleasesThatUseADeadAPIWaitForIt(t *testing.T) { //nolint:paralleltest // it disturbs the whole cluster
	w := newWorld(t)
	name, api := "v1."+w.group(), harness.Kind("apiregistration.k8s.io/v1", "APIService")
	w.Apply(fmt.Sprintf(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: %s},
  spec: {group: %s, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {name: absent, namespace: %s} } }`, name, w.group(), w.Namespace))
	api.SetName(name)
	remove := func() { w.Must(client.IgnoreNotFound(w.Client.Delete(t.Context(), api))) }
	defer remove()
	w.AwaitCondition(name, api, "Available", metav1.ConditionFalse)

	w.ask("user", chart(w.widget("one", "")))
	w.AwaitCondition("user", harness.Release(), "Ready", metav1.ConditionFalse, w.group())
	w.deploy(shop, chart(configMap("old")))
	w.deploy(shop, chart(configMap("new")))
	w.uninstall()
	w.WantHistory("user")

	remove()
	w.create(w.crd())
	w.AwaitReady("user")
}

func TestAnImmutableFieldIsNamedAndRecreationIsOptIn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(deployment("")))
	wantSame := w.remember("Deployment/web")
	w.ask(shop, chart(strings.Replace(deployment(""), "{app: web}", "{app: web, tier: front}", 1)))
	w.AwaitStalled(shop, "ImmutableField", w.named("Deployment/web"), "spec.selector", `"recreate":true`)
	wantSame()
	w.specify(shop, "recreate: true")
	w.AwaitReady(shop)
	w.wantField("Deployment/web", ".spec.selector.matchLabels.tier", "front")
	w.WantHistory(shop, "superseded", "deployed")
}

func TestARecreatedStatefulSetKeepsItsPods(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(workload("StatefulSet", "", "serviceName: web")))
	wantSame := w.remember("Pod/web-0")
	w.ask(shop, chart(workload("StatefulSet", "", "serviceName: web", "podManagementPolicy: Parallel")))
	w.AwaitStalled(shop, "ImmutableField", "spec.podManagementPolicy")
	w.specify(shop, "recreate: true")
	w.AwaitReady(shop)
	w.wantField("StatefulSet/web", ".spec.podManagementPolicy", "Parallel")
	wantSame()
}

func TestRecreationNeverAppliesToDataNorToAnObjectThatWouldBeRefused(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]struct{ from, to, says string }{
		"claim":   {claim, strings.Replace(claim, "ReadWriteOnce", "ReadWriteMany", 1), "spec.accessModes"},
		"secret":  {secret, strings.Replace(secret, "stringData", "type: example.com/key, stringData", 1), "type cannot change"},
		"invalid": {deployment(""), strings.Replace(deployment(""), "{app: web}", "{app: other}", 1), "does not match"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			w.deploy(shop, chart(change.from), "recreate: true")
			w.ask(shop, chart(change.to), "recreate: true")
			w.AwaitStalled(shop, change.says)
			w.wantNoDeletes()
		})
	}
}

const autoscaler = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
  spec: {maxReplicas: 10, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web} } }`

// autoscale does what an autoscaler would: the sandbox runs none.
func (w *world) autoscale(replicas int32) {
	w.t.Helper()
	web := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: "web"}}
	scale := &autoscalingv1.Scale{Spec: autoscalingv1.ScaleSpec{Replicas: replicas}}
	w.Must(w.Client.SubResource("scale").Update(w.t.Context(), web, client.WithSubResourceBody(scale), client.FieldOwner("kube-controller-manager")))
}

func TestReplicasUnderAnAutoscalerAreLeftAlone(t *testing.T) {
	t.Parallel()
	for name, setUp := range map[string]func(*world) (inChart string){
		"the chart's own": func(w *world) string {
			w.deploy(shop, chart(deployment("", "replicas: 2"), autoscaler))
			w.autoscale(8)
			return autoscaler
		},
		"someone else's": func(w *world) string {
			w.deploy(shop, chart(deployment("", "replicas: 2")))
			w.create(autoscaler)
			w.autoscale(8)
			return ""
		},
		"handed over before it has acted": func(w *world) string {
			w.deploy(shop, chart(deployment("", "replicas: 8")))
			return autoscaler
		},
		"handed over in a takeover": func(w *world) string {
			w.Helm3("install", shop, w.publish(shop, chart(deployment("", "replicas: 8")))).Run()
			return autoscaler
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			inChart := setUp(w)
			// Each write is checked, and not only the last: a dip would have killed Pods.
			watch, err := w.Client.Watch(t.Context(), &appsv1.DeploymentList{}, client.InNamespace(w.Namespace))
			w.Must(err)
			defer watch.Stop()
			for _, spec := range []string{"replicas: 2, minReadySeconds: 0", "paused: false", "revisionHistoryLimit: 3"} {
				w.deploy(shop, chart(deployment("", spec), inChart), "adopt: true")
			}
			for event := range watch.ResultChan() {
				web, isDeployment := event.Object.(*appsv1.Deployment)
				w.Must(harness.Equal(isDeployment, true))
				w.Must(harness.Equal(*web.Spec.Replicas, 8))
				if *web.Spec.RevisionHistoryLimit == 3 {
					return
				}
			}
			t.Fatal("the watch ended early")
		})
	}
}

func TestReplicasReturnToTheChartWhenItsAutoscalerGoes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.deploy(shop, chart(deployment("", "replicas: 1"), autoscaler))
	w.autoscale(3)
	w.deploy(shop, chart(deployment("", "replicas: 1")))
	w.wantField("Deployment/web", ".spec.replicas", "1")
}

func TestTheRulesOfAnAggregatedRoleAreLeftToKubernetes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const head = "apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole"
	part := fmt.Sprintf(`{%s, metadata: {name: %[2]s-part, labels: {part-of: %[2]s} }, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}`, head, w.Namespace)
	whole := func(version string) string {
		return fmt.Sprintf(`{%s, metadata: {name: %[2]s, labels: {version: %s} }, rules: [], aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: %[2]s} }]} }`, head, w.Namespace, version)
	}
	w.deploy(shop, chart(part, whole("one")))
	w.Eventually("the rules to be aggregated", func() error { return holds(w.field("ClusterRole/"+w.Namespace, ".rules"), "pods") })
	w.deploy(shop, chart(part, whole("two")))
	for _, write := range w.controller.Proxy.Requests(proxy.Is("patch", "clusterroles", w.Namespace)) {
		if strings.Contains(string(write.Body), `"rules"`) {
			t.Fatalf("the rules were overwritten, which takes them away for a moment: %s", write.Body)
		}
	}
}
