package production

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/harness"
)

func TestAContainerThatCrashesDuringTheSoakIsRolledBack(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	chart := s.ChartURL("app", "1.0.0")
	s.Windvane("deploy", "web", chart, "--set", "tag=v1", "--ready-for", "1s").Run()
	deploy := s.Windvane("deploy", "web", chart, "--set", "tag=v2", "--ready-for", "1h", "--atomic").Start()
	s.Eventually("the soak", func() error { return holdsAll(deploy.Log(), "has to stay so for 1h") })
	s.Pods.CrashLoop(node.Image("app:v2"))
	if deploy.Wait() == nil {
		t.Error("the deploy has succeeded")
	}
	s.Must(holdsAll(deploy.Log(), "did not stay ready for 1h", "container web ended with exit code 1"))
	s.WantHistory("web", "superseded", "failed", "deployed")
	s.Must(harness.Equal(s.image("web"), "app:v1"))
}

func TestASoakSeesARestartThatNoWorkloadShowsButForgivesEarlierOnes(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	restart := func(count int32) {
		var pods corev1.PodList
		s.Must(s.Client.List(t.Context(), &pods, client.InNamespace(s.Namespace)))
		pod := &pods.Items[0]
		pod.Status.ContainerStatuses[0].RestartCount = count
		s.Must(s.Client.Status().Update(t.Context(), pod))
	}
	s.StartController()
	s.app("web", "values: {tag: v1}")
	s.AwaitReady("web")
	restart(3)
	s.app("web", "readyFor: 2s", "values: {tag: v1, message: two}")
	s.AwaitReady("web")

	s.app("web", "readyFor: 1h", "onFailure: Halt", "values: {tag: v1, message: three}")
	s.awaitNotReady("web", "has to stay so")
	restart(4)
	s.AwaitStalled("web", "RolloutFailed", "a container was restarted")
}

func TestProductionTakesOnlyTheVersionThatStagingHasDeployed(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	staging := s.neighbour()
	s.account("deployer", "admin")
	s.StartControllerWith(harness.ControllerOptions{AlsoWatch: []string{staging.Namespace}})
	chart := fmt.Sprintf("repo: %q, name: app, version: 1.x, interval: 1s", s.Charts.URL)
	staging.Apply(releaseYAML("name: web", chart, "approval: Never"))
	staging.AwaitReady("web")
	s.Apply(releaseYAML("name: web", chart, "serviceAccountName: deployer", neverOpen, "dependsOn: [{name: web, sameVersion: true, namespace: "+staging.Namespace+"}]"))
	s.AwaitStalled("web", "DependencyNotReady", "cannot get")
	s.Kubectl("create", "-n", staging.Namespace, "role", "read", "--verb=get", "--resource=releases.windvane.dev").Run()
	s.Kubectl("create", "-n", staging.Namespace, "rolebinding", "read", "--role=read", "--serviceaccount="+s.Namespace+":deployer").Run()
	digest := s.awaitPlan("web", "app 1.0.0")

	// A newer version appears, which staging has yet to pass.
	staging.Apply(releaseYAML("name: web", chart, always))
	s.Publish("app", "1.1.0", s.ReadChart("testdata/app"))
	staging.awaitPlan("web", "app 1.1.0")
	s.awaitNotReady("web", "DependencyNotReady", "is not Ready")
	staging.Apply(releaseYAML("name: web", staging.appChart()))
	s.Must(harness.Equal(s.awaitPlan("web", "app 1.0.0"), digest))
	s.Windvane("approve", "web", digest, "--now").Run()
	s.AwaitReady("web")
	s.wantData("web", "version", "1.0.0")

	s.Apply(s.ReleaseOfYAML("web", "app", "1.1.0", "serviceAccountName: deployer", "dependsOn: [{name: web, sameVersion: true, namespace: "+staging.Namespace+"}]"))
	s.awaitNotReady("web", `has deployed version "1.0.0" and not "1.1.0"`)
	staging.Apply(releaseYAML("name: web", chart))
	s.awaitData("web", "version", "1.1.0")

	// A dependent in another namespace holds no deletion up.
	staging.Delete("web", harness.Release())
	staging.AwaitGone("web", harness.Release())
}
