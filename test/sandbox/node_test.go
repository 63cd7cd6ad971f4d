package sandbox_test

import (
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/harness"
)

func deployment(name, image string) string {
	return fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec: {containers: [{name: main, image: "%[2]s"}]}
`, name, image)
}

func job(name, podAnnotations string) string {
	return fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata: {name: %s}
spec:
  backoffLimit: 0
  template:
    metadata: {annotations: {%s}}
    spec: {restartPolicy: Never, containers: [{name: main, image: job}]}
`, name, podAnnotations)
}

func podsOf(t *testing.T, s *harness.Scenario) []corev1.Pod {
	t.Helper()
	var pods corev1.PodList
	s.Must(s.Client.List(t.Context(), &pods, client.InNamespace(s.Namespace)))
	return pods.Items
}

// awaitWaiting waits until the namespace's only Pod waits for this reason.
func awaitWaiting(t *testing.T, s *harness.Scenario, reason string) {
	t.Helper()
	s.Eventually(reason, func() error {
		pods := podsOf(t, s)
		if len(pods) != 1 || len(pods[0].Status.ContainerStatuses) == 0 || pods[0].Status.ContainerStatuses[0].State.Waiting == nil {
			return fmt.Errorf("pods: %v", pods)
		}
		return harness.Equal(pods[0].Status.ContainerStatuses[0].State.Waiting.Reason, reason)
	})
}

func TestAJobSucceedsAtOnceAndEachStartCounts(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	for starts := 1; starts <= 2; starts++ {
		s.Apply(job("migrate", ""))
		s.AwaitCondition("migrate", &batchv1.Job{}, "Complete", metav1.ConditionTrue)
		s.WantStarts("migrate", starts)
		s.Delete("migrate", &batchv1.Job{})
	}
	s.Must(harness.Equal(s.Pods.TotalStarts(), 2))
}

func TestAHeldJobEndsWithTheGivenCode(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	s.Pods.Hold(node.Named("migrate"))
	s.Apply(job("migrate", "") + "---" + job("other", ""))
	s.AwaitStarts("migrate", 1)
	s.AwaitCondition("other", &batchv1.Job{}, "Complete", metav1.ConditionTrue)

	s.Pods.Finish(node.Named("migrate"), 3)
	s.AwaitCondition("migrate", &batchv1.Job{}, "Failed", metav1.ConditionTrue)
	s.Must(harness.Equal(podsOf(t, s)[0].Status.ContainerStatuses[0].State.Terminated.ExitCode, 3))
	s.WantStarts("migrate", 1)
}

func TestDeletingARunningPodFailsItsJob(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	s.Pods.Hold(node.Image("job"))
	s.Apply(job("migrate", ""))
	s.AwaitStarts("migrate", 1)
	pod := podsOf(t, s)[0].Name
	s.Delete(pod, &corev1.Pod{})
	s.AwaitCondition("migrate", &batchv1.Job{}, "Failed", metav1.ConditionTrue)
	s.AwaitGone(pod, &corev1.Pod{})
}

func TestAnnotationsDirectAPod(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	s.Apply(job("migrate", node.RunForAnnotation+`: 2s, `+node.ExitCodeAnnotation+`: "7"`))
	s.AwaitCondition("migrate", &batchv1.Job{}, "Failed", metav1.ConditionTrue)
	status := podsOf(t, s)[0].Status
	end := status.ContainerStatuses[0].State.Terminated
	if ran := end.FinishedAt.Sub(status.StartTime.Time); end.ExitCode != 7 || ran < 2*time.Second {
		t.Fatalf("exit code %d after %s, want 7 after 2s", end.ExitCode, ran)
	}
}

func TestABadAnnotationStopsAPodFromStarting(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	s.Apply(job("migrate", node.RunForAnnotation+": soon"))
	awaitWaiting(t, s, "CreateContainerConfigError")
	s.WantStarts("migrate", 0)
}

func TestAPodWaitsForItsImageAndCanCrashLoop(t *testing.T) {
	t.Parallel()
	for _, image := range []string{"app:v1", "app:" + node.MissingTag} {
		s := suite.Scenario(t)
		s.Pods.RemoveImage("app:v1")
		s.Apply(deployment("app", image))
		awaitWaiting(t, s, "ImagePullBackOff")
		s.WantStarts("app", 0)

		s.Pods.PublishImage(image)
		s.AwaitCondition("app", &appsv1.Deployment{}, "Available", metav1.ConditionTrue)

		s.Pods.CrashLoop(node.Named("app"))
		awaitWaiting(t, s, "CrashLoopBackOff")
		s.AwaitCondition("app", &appsv1.Deployment{}, "Available", metav1.ConditionFalse)

		s.Pods.Release(node.Image(image))
		s.AwaitCondition("app", &appsv1.Deployment{}, "Available", metav1.ConditionTrue)
		s.WantStarts("app", 1)
	}
}

func TestAGatedPodDoesNotStart(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	s.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: hook},
  spec: {restartPolicy: Never, schedulingGates: [{name: wait}], containers: [{name: main, image: hook}]}}`)
	s.Consistently("the gate", time.Second, func() error { return harness.Equal(s.Pods.TotalStarts(), 0) })
	s.Patch("hook", &corev1.Pod{}, `{"spec": {"schedulingGates": null}}`)
	s.AwaitStarts("hook", 1)
}
