package operator

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

func TestALifeWithTheRightsThatOperatorsHave(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	operator := s.run()
	const hooks = `hooks: "post-install,pre-upgrade,pre-delete", password: first-password`
	s.deploy(hooks)
	s.await("Initialized")
	s.await("Deployed", "InstallSuccessful", "Log in to shop with ***.")
	s.wantHidden("first-password", operator.Log())
	object := s.object()
	want(t, "finalizers", fmt.Sprint(object.GetFinalizers()), "["+sdkPrefix+"uninstall-release]")
	want(t, "deployedRelease", fmt.Sprint(object.Object["status"].(map[string]any)["deployedRelease"]), "map[name:shop]")
	var deployment appsv1.Deployment
	s.Get(name, &deployment)
	want(t, "controlled by the object", metav1.IsControlledBy(&deployment, object), true)
	want(t, "the chart's label", deployment.Labels[sdkPrefix+"chart"], "shop")

	s.Patch(name, &corev1.ConfigMap{}, `{"data": {"greeting": "vandalized"}}`)
	s.awaitSetting("greeting", "hello")

	s.deploy(hooks + ", tag: v2")
	s.await("Deployed", "UpgradeSuccessful")
	s.WantHistory(name, "superseded", "deployed")

	s.remove()
	s.AwaitGone(name, &appsv1.Deployment{})
	s.WantHistory(name)
	s.WantStarts("migrate", 3)
	want(t, "times it said that it polls Jobs", strings.Count(operator.Log(), `"resource":"jobs"`), 1)
}

func TestNoSpecInstallsTheDefaults(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	s.run()
	s.Apply("{apiVersion: " + apiVersion + ", kind: App, metadata: {name: shop}}")
	s.await("Ready")
	s.awaitSetting("greeting", "hello")
}

func TestOverridesAreStringsAndCanBeHidden(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	operator := s.StartControllerWith(harness.ControllerOptions{
		Args: []string{s.watchesFile(`overrideValues: {greeting: '{{ add $BASE 1 }}'}`), "--suppress-override-values"}, Env: []string{"BASE=987654320"},
	})
	s.deploy("greeting: mine")
	s.awaitSetting("greeting", "987654321")
	s.awaitSetting("type", "string")
	s.awaitEvent(`OverrideValuesInUse: Chart value "greeting" overridden to "****"`)
	s.wantHidden("987654321", operator.Log())
}

func TestObjectsOutsideTheSelectorAreCountedAndLeftAlone(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	s.Apply("{apiVersion: " + apiVersion + ", kind: App, metadata: {name: other}}")
	s.Apply("{apiVersion: " + apiVersion + ", kind: App, metadata: {name: shop, labels: {team: a}}}")
	operator := s.run("selector: {matchLabels: {team: a}}")
	s.await("Ready")
	s.awaitLog(operator.Process, `"selector":"team=a","count":1`)
	want(t, "writes to the other", len(operator.Proxy.Requests(proxy.Is("", "apps", "other"))), 0)
}

func TestAClusterScopedKind(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "ClusterApp")
	s.StartController(s.watchesFile())
	s.deploy("")
	var config corev1.ConfigMap
	s.Get(name, &config)
	want(t, "controlled by the object", metav1.IsControlledBy(&config, s.object()), true)
	s.remove()
	s.WantHistory(name)
	want(t, "the ConfigMap exists", s.Exists(name, &config), false)
}

func TestAFailureIsReportedAndNothingIsUninstalled(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	s.run()
	s.Pods.Finish(node.Image("migrate:v1"), 1)
	s.setSpec("hooks: post-install")
	s.await("ReleaseFailed", "InstallError", "migrate")
	uid := s.UID(name, &appsv1.Deployment{})

	s.deploy("hooks: post-install, tag: v2")
	want(t, "the Deployment", s.UID(name, &appsv1.Deployment{}), uid)
	if _, err := s.Condition(name, s.empty(), "ReleaseFailed", metav1.ConditionTrue); err == nil {
		t.Error("ReleaseFailed has stayed")
	}
	s.setSpec("reject: this")
	s.await("ReleaseFailed", "UpgradeError", "cannot use this")
	s.await("Deployed")
}

func TestAReleaseOfAnotherChartIsRefusedAndSpared(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	s.Publish("other", "1.0.0", s.ReadChart(s.chart))
	s.Helm3("install", name, s.ChartURL("other", "1.0.0")).Run()
	s.run()
	s.setSpec("")
	s.await("Irreconcilable", "ReconcileError", "another chart")
	s.remove()
	s.WantHistory(name, "deployed")
}

func TestTheOriginalsAnnotations(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	s.run()
	s.Apply(fmt.Sprintf(`{apiVersion: %s, kind: App, spec: {hooks: pre-install}, metadata: {name: shop, annotations: {
		%[2]sinstall-disable-hooks: "true", %[2]sinstall-description: by hand, %[2]suninstall-wait: "true", %[2]sreconcile-period: soon}}}`, apiVersion, sdkPrefix))
	s.await("Ready")
	s.WantStarts("migrate", 0)
	want(t, "the description", s.History(name)[0].Info.Description, "by hand")
	s.awaitEvent("reconcile-period is ignored")

	s.Patch(name, &corev1.ConfigMap{}, `{"metadata": {"finalizers": ["example.com/hold"]}}`)
	s.Delete(name, s.empty())
	s.AwaitCondition(name, s.empty(), "Deployed", metav1.ConditionFalse, "UninstallSuccessful")
	s.Patch(name, &corev1.ConfigMap{}, `{"metadata": {"finalizers": null}}`)
	s.AwaitGone(name, s.empty())
}

func TestUnwatchedDependentsAreRepairedOnlyEachPeriod(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	s.run("watchDependentResources: false", "reconcilePeriod: 1h")
	s.deploy("")
	s.Patch(name, &corev1.ConfigMap{}, `{"data": {"greeting": "edited"}}`)
	s.Consistently("the edit", time.Second, func() error {
		var config corev1.ConfigMap
		s.Get(name, &config)
		return harness.Equal(config.Data["greeting"], "edited")
	})
	s.annotate(sdkPrefix+"reconcile-period", "200ms")
	s.awaitSetting("greeting", "hello")
}

func TestAServerDryRunFollowsLookupsButNotRandomValues(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	s.run("dryRunOption: server", "reconcilePeriod: 200ms")
	s.deploy("lookup: true, random: true")
	s.awaitSetting("found", "nothing")
	s.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: outside}, data: {value: something}}")
	s.awaitSetting("found", "something")
	s.AwaitHistory(name, "superseded", "deployed")
	s.Consistently("two revisions", time.Second, func() error { return s.CheckHistory(name, "superseded", "deployed") })
}

func TestAStrictStatusSchemaStillTakesApprovals(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "StrictApp")
	s.run()
	s.setSpec("random: true")
	s.await("Ready")
	s.Kubectl("annotate", "strictapp", name, "windvane.dev/approval=Always").Run()
	s.setSpec("random: true, hooks: pre-upgrade")
	var digest string
	s.Eventually("the plan", func() error {
		status := s.Kubectl("get", "strictapp", name, "-o", "yaml").Run()
		digest = regexp.MustCompile(`\b[0-9a-f]{20}\b`).FindString(status)
		return harness.Equal(digest != "", true)
	})
	s.Windvane("approve", "strictapp/"+name, digest).Run()
	s.AwaitHistory(name, "superseded", "deployed")
}

func TestAStrictStatusSchemaSettlesAndResumes(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "StrictApp")
	first := s.run("reconcilePeriod: 100ms")
	s.Pods.Hold(node.Named("migrate"))
	s.setSpec("hooks: pre-install, random: true")
	s.AwaitStarts("migrate", 1)
	first.Kill()
	second := s.run("reconcilePeriod: 100ms")
	s.Pods.Release(node.Named("migrate"))
	s.await("Ready")
	s.WantHistory(name, "deployed")
	s.WantStarts("migrate", 1)
	// What the schema drops is offered once more, to no effect.
	writes := len(second.Proxy.Requests(proxy.Writes))
	s.Consistently("rest", 2*time.Second, func() error { return harness.Equal(len(second.Proxy.Requests(proxy.Writes)) <= writes+2, true) })
}
