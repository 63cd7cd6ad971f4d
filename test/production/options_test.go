package production

import (
	"fmt"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/harness"
)

func TestAHealthRuleJudgesACustomKind(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	group := s.Namespace + ".example.com"
	s.publishApp("shop", chartrepo.Files{
		"crds/databases.yaml": fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: databases.%[1]s}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: Database, plural: databases}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`, group),
		"templates/database.yaml": "{apiVersion: " + group + "/v1, kind: Database, metadata: {name: orders}}",
	})
	rule := func(current string) string {
		return fmt.Sprintf(`healthRules: [{apiVersion: %s/v1, kind: Database, current: %q, failed: "status.phase == 'Lost'"}]`, group, current)
	}
	setPhase := func(phase string) {
		s.Patch("orders", harness.Kind(group+"/v1", "Database"), `{"status":{"phase":"`+phase+`"}}`)
	}
	s.StartController()
	s.Apply(s.ReleaseYAML("shop", "1.0.0", rule("status.phase ==")))
	s.AwaitStalled("shop", "InvalidSpec", "spec.healthRules[0]")
	s.WantHistory("shop")

	s.Apply(s.ReleaseYAML("shop", "1.0.0", rule("status.phase == 'Serving'")))
	s.awaitNotReady("shop", "Database", "cannot be evaluated yet")
	setPhase("Starting")
	s.awaitNotReady("shop", "not current by its health rule")
	s.WantHistory("shop", "pending-install")
	setPhase("Serving")
	s.AwaitReady("shop")

	setPhase("Lost")
	s.AwaitStalled("shop", "Unhealthy", "failed by its health rule")
	setPhase("Serving")
	s.AwaitReady("shop")
	s.WantHistory("shop", "deployed")
}

func TestPatchesAndImagesReachObjectsAndHooks(t *testing.T) {
	t.Parallel()
	const values = "values: {tag: v1, migrate: true}"
	s := newScenario(t)
	s.StartController()
	s.app("shop", values, "images: [{name: app, newName: mirror.example.com/app}]", `patches:
- patch: '{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, spec: {replicas: 2}}'
- target: {kind: ConfigMap}
  patch: '[{"op": "add", "path": "/data/added", "value": "patched"}]'`)
	s.AwaitReady("shop")
	s.wantData("shop", "added", "patched")
	s.Must(harness.Equal(*s.deployment("shop").Spec.Replicas, 2))
	s.Must(harness.Equal(s.image("shop"), "mirror.example.com/app:v1"))
	var hook batchv1.Job
	s.Get("shop-migrate", &hook)
	s.Must(harness.Equal(hook.Spec.Template.Spec.Containers[0].Image, "mirror.example.com/app:tools"))

	s.app("shop", values, "patches: [{patch: 'not a patch'}]")
	s.AwaitStalled("shop", "RenderFailed")
	s.WantHistory("shop", "deployed")

	s.app("shop", values)
	s.AwaitReady("shop")
	s.wantData("shop", "added", "")
	s.Must(harness.Equal(s.image("shop"), "app:v1"))
}

func TestChartTestsGateOrReportARevision(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.publishApp("tested", chartrepo.Files{"templates/test.yaml": `apiVersion: v1
kind: Pod
metadata: {name: "{{ .Release.Name }}-test", annotations: {helm.sh/hook: test}}
spec: {restartPolicy: Never, containers: [{name: test, image: "test:{{ .Values.message }}"}]}`})
	s.Pods.Finish(node.Image("test:bad"), 3)
	s.StartController()
	tested := func(name string, spec ...string) { s.Apply(s.ReleaseOfYAML(name, "tested", "1.0.0", spec...)) }
	tested("skipped", "values: {message: bad}")
	tested("reported", "values: {message: bad}", "tests: Report")
	tested("required", "tests: Require")
	for _, name := range []string{"skipped", "reported", "required"} {
		s.AwaitReady(name)
	}
	s.WantStarts("skipped-test", 0)
	s.WantStarts("required-test", 1)
	s.awaitEvent("reported TestFailed", "exit code 3")

	tested("required", "tests: Require", "onFailure: Rollback", "values: {message: bad}")
	s.AwaitStalled("required", "RolledBack", "exit code 3")
	s.WantHistory("required", "superseded", "failed", "deployed")
	s.wantData("required", "message", "hello")
}

func TestCreateNamespaceMakesTheTargetAndNeverDeletesIt(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	target := s.in(s.Namespace + "-made")
	s.StartController()
	s.app("shop", "targetNamespace: "+target.Namespace)
	s.AwaitStalled("shop", target.Namespace, "not found")

	s.app("shop", "targetNamespace: "+target.Namespace, "createNamespace: true")
	s.AwaitReady("shop")
	target.WantHistory("shop", "deployed")
	target.wantData("shop", "message", "hello")

	s.Delete("shop", harness.Release())
	s.AwaitGone("shop", harness.Release())
	target.wantAbsent("shop", &corev1.ConfigMap{})
	var namespace corev1.Namespace
	s.Get(target.Namespace, &namespace)
	s.Must(harness.Equal(namespace.Status.Phase, corev1.NamespaceActive))
}
