//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/test/harness"
)

const workloadChart = "testdata/workload"

// Kubernetes by itself would wait for the Pod with the bad image for ever.
func TestAStatefulSetWithABadImageRecoversByTheCorrectedRevision(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.Publish("workload", "1.0.0", s.ReadChart(workloadChart))
	s.installWindvane("")
	s.addDeployer(false)
	deploy := func(image string) {
		s.release("workload", "1.0.0", fmt.Sprintf("values: {kind: StatefulSet, image: '%s/%s'}", images, image))
	}
	deploy("busybox:1")
	s.AwaitReady("workload")
	deploy("fixture:mistyped")
	s.AwaitCondition("workload", harness.Release(), "Ready", metav1.ConditionFalse, "workload-0", "fixture:mistyped")

	deploy("fixture:1")
	s.AwaitReady("workload")
	s.awaitEvent("PodReplaced", "workload-0")
	var pod corev1.Pod
	s.AwaitCondition("workload-0", &pod, "Ready", metav1.ConditionTrue)
	s.Must(harness.Equal(pod.Spec.Containers[0].Image, images+"/fixture:1"))
}
