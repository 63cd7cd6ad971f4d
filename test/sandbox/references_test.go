package sandbox_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
)

func TestAPodThatChecksItsReferencesStartsOnceTheyExist(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	s.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: web, annotations: {%s: "true"}}, spec: {
  volumes: [{name: keys, secret: {secretName: keys}}, {name: extra, configMap: {name: extra, optional: true}}],
  containers: [{name: main, image: web, envFrom: [{configMapRef: {name: settings}}]}]}}`, node.CheckReferencesAnnotation))
	awaitWaiting(t, s, "ContainerCreating")
	s.Apply("{apiVersion: v1, kind: Secret, metadata: {name: keys}}")
	awaitWaiting(t, s, "CreateContainerConfigError")
	s.WantStarts("web", 0)
	s.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}")
	s.AwaitCondition("web", &corev1.Pod{}, "Ready", metav1.ConditionTrue)
}
