package production

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/harness"
)

func TestReleasesThatNeverGetReadyHoldNoWorker(t *testing.T) {
	t.Parallel()
	const stuck = 200
	s := newScenario(t)
	s.Patience *= 3
	s.StartController("--max-concurrent-reconciles=1")
	for i := range stuck {
		s.app(fmt.Sprintf("stuck-%d", i), "values: {tag: missing}", "timeout: 1h")
	}
	s.Await(fmt.Sprintf("stuck-%d", stuck-1), &appsv1.Deployment{})
	for i := range stuck {
		s.awaitNotReady(fmt.Sprintf("stuck-%d", i), "ImagePullBackOff")
	}

	s.timed("a healthy release behind 200 stuck ones", func() {
		s.app("healthy", "values: {tag: v1}")
		s.AwaitReady("healthy")
	})
	s.WantHistory("healthy", "deployed")
	var pending corev1.SecretList
	s.Must(s.Client.List(t.Context(), &pending, client.InNamespace(s.Namespace), client.MatchingLabels{"status": "pending-install"}))
	s.Must(harness.Equal(len(pending.Items), stuck))
}

func TestAFixDoesNotWaitForTheRolloutThatItFixes(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.StartController()
	s.app("shop", "values: {tag: missing}", "timeout: 1h")
	s.awaitNotReady("shop", "ImagePullBackOff")

	s.timed("until the fix is applied", func() {
		s.app("shop", "values: {tag: v2}", "timeout: 1h")
		s.Eventually("the new image", func() error { return harness.Equal(s.image("shop"), "app:v2") })
	})
	s.AwaitReady("shop")
	s.Must(harness.Equal(s.release("shop").Status.DeployedRevision, 2))
}

func TestStatusNamesThePodAndStaysCurrent(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.StartController()
	s.Pods.RemoveImage("app:v1")
	s.app("shop", "values: {tag: v1}")
	s.awaitNotReady("shop", "Pod "+s.Namespace+"/shop-", "ImagePullBackOff")
	s.Pods.PublishImage("app:v1")
	s.AwaitReady("shop")

	s.Pods.CrashLoop(node.Named("shop"))
	s.awaitNotReady("shop", "Unhealthy", "Pod "+s.Namespace+"/shop-", "CrashLoopBackOff", "exit code 1")
	s.Pods.Release(node.Named("shop"))
	s.AwaitReady("shop")
	s.WantHistory("shop", "deployed")
}
