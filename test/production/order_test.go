package production

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/harness"
)

const afterDB = "dependsOn: [{name: db}]"

func TestADependentWaitsForItsDependencysNewGeneration(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	c := s.StartController()
	s.app("web", afterDB)
	s.awaitNotReady("web", "DependencyNotReady", "db", "does not exist")
	s.WantHistory("web")
	s.app("db", "values: {tag: v1}")
	s.AwaitReady("web")

	// One kubectl apply, the dependent first. The freeze keeps a busy machine from parting the two changes.
	s.Pods.Hold(node.Image("app:v2"))
	c.Freeze()
	s.Apply(s.ReleaseOfYAML("web", "app", "1.0.0", afterDB, "values: {message: new}") + s.ReleaseOfYAML("db", "app", "1.0.0", "values: {tag: v2}"))
	c.Thaw()
	s.awaitNotReady("web", "DependencyNotReady", "db")
	s.awaitNotReady("db", "rolling out")
	s.WantHistory("web", "deployed")

	s.Pods.Release(node.Image("app:v2"))
	s.AwaitReady("web")
	s.wantData("web", "message", "new")
}

func TestAnUnhealthyDependencyLeavesADeployedDependentReady(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.StartController()
	s.app("db", "values: {tag: v1}")
	s.app("web", afterDB)
	s.AwaitReady("web")

	s.Pods.CrashLoop(node.Named("db"))
	s.awaitNotReady("db", "Unhealthy")
	s.Delete("web", &corev1.ConfigMap{})
	s.awaitData("web", "message", "hello")
	s.AwaitReady("web")
}

func TestDependentsAreUninstalledFirst(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.StartController()
	s.app("db")
	s.app("web", afterDB)
	s.AwaitReady("web")
	s.Patch("web", &corev1.ConfigMap{}, `{"metadata":{"finalizers":["example.com/hold"]}}`)

	s.Delete("db", harness.Release())
	s.Delete("web", harness.Release())
	s.AwaitHistory("web", "uninstalling")
	s.awaitNotReady("db", "DependentsRemain", "web")
	s.WantHistory("db", "deployed")
	s.wantData("db", "message", "hello")

	s.Patch("web", &corev1.ConfigMap{}, `{"metadata":{"finalizers":null}}`)
	s.AwaitGone("db", harness.Release())
	s.wantAbsent("db", &corev1.ConfigMap{})
}

func TestACycleIsNamedAndCanBeBrokenOrDeleted(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.StartController()
	s.app("a", "dependsOn: [{name: b}]")
	s.app("b", "dependsOn: [{name: c}]")
	s.awaitNotReady("a", "DependencyNotReady")
	s.app("c", "dependsOn: [{name: a}]")
	s.AwaitStalled("a", "DependencyCycle", "a -> b -> c -> a")
	s.AwaitStalled("b", "DependencyCycle", "b -> c -> a -> b")
	s.AwaitStalled("c", "DependencyCycle", "c -> a -> b -> c")

	s.app("c")
	s.AwaitReady("a")

	s.app("c", "dependsOn: [{name: a}]")
	for _, name := range []string{"a", "b", "c"} {
		s.Delete(name, harness.Release())
	}
	for _, name := range []string{"a", "b", "c"} {
		s.AwaitGone(name, harness.Release())
	}
}
