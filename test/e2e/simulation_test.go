//go:build e2e

package e2e

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/harness"
)

// failingPod is a release of the workload chart that cannot succeed.
type failingPod struct {
	name, tag, values, spec string
	// cause is what Windvane has to say of it.
	cause string
}

func failingPods() []failingPod {
	const (
		exits = "script: exit 3, simulated: {exit-code: 3}"
		// The runtime begins to watch for an OOM kill only after a container has started.
		overeats = "script: sleep 5; exec dd if=/dev/zero of=/dev/null bs=200M, simulated: {exit-code: 137, exit-reason: OOMKilled}"
		limit    = "resources: {limits: {memory: 32Mi}}"
		// With no probe, a real container is Ready for a moment before it crashes.
		probe      = "readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 3}"
		references = "simulated: {check-references: true}, "
		mounts     = references + "container: {volumeMounts: [{name: files, mountPath: /files}]}, "
	)
	return []failingPod{
		{name: "bad-image", tag: node.MissingTag, cause: "ImagePullBackOff"},
		{name: "hook-with-bad-image", tag: node.MissingTag, values: "kind: Job, hook: pre-install", cause: "ImagePullBackOff"},
		{name: "crash-loop", values: exits + ", container: {" + probe + "}", cause: "CrashLoopBackOff after exit code 3"},
		{name: "oom-kill", values: overeats + ", container: {" + probe + ", " + limit + "}", cause: "CrashLoopBackOff after exit code 137 (OOMKilled)"},
		{name: "not-ready", values: "container: {" + probe + "}, simulated: {probe-fails: connection refused}",
			cause: "its readiness probe fails (connection refused)"},
		{name: "unschedulable", values: "container: {resources: {requests: {cpu: 2000}}}", cause: "Insufficient cpu"},
		{name: "secret-in-env", values: references + "container: {env: [{name: A, valueFrom: {secretKeyRef: {name: absent, key: a}}}]}", cause: `secret "absent" not found`},
		{name: "configmap-in-env", values: references + "container: {envFrom: [{configMapRef: {name: absent}}]}", cause: `configmap "absent" not found`},
		{name: "secret-volume", values: mounts + "volumes: [{name: files, secret: {secretName: absent}}]", cause: `secret "absent" not found`},
		{name: "configmap-volume", values: mounts + "volumes: [{name: files, configMap: {name: absent}}]", cause: `configmap "absent" not found`},
		// A Job of the manifest may fail before or after its revision is deployed, unless nothing is waited for.
		{name: "failed-job", spec: "wait: false", values: "kind: Job, " + exits, cause: "exit code 3"},
		{name: "failed-hook", values: "kind: Job, hook: pre-install, " + exits, cause: "exit code 3"},
		{name: "oom-killed-hook", values: "kind: Job, hook: pre-install, container: {" + limit + "}, " + overeats, cause: "exit code 137 (OOMKilled)"},
	}
}

func (p failingPod) releaseSpec() string {
	return fmt.Sprintf("timeout: 1h\nvalues: {image: '%s/busybox:%s', %s}\n%s", images, cmp.Or(p.tag, "1"), p.values, p.spec)
}

// particulars differ between any two clusters: the name of a Pod, the words of a container runtime,
// and what a scheduler says of its nodes.
var particulars = []struct {
	pattern *regexp.Regexp
	neutral string
}{
	{regexp.MustCompile(`(Pod NAMESPACE/[a-z-]+?)(-[a-z0-9]{6,10})?-[a-z0-9]{5}:`), "$1:"},
	{regexp.MustCompile(`(ErrImagePull: ).*not found`), "${1}not found"},
	{regexp.MustCompile(`0/\d+ nodes are available: .*(Insufficient cpu).*`), "$1"},
}

// complaint returns the reason and message of a Release that is not Ready, without particulars.
func complaint(s *harness.Scenario, name string) (string, error) {
	ready, err := s.Condition(name, harness.Release(), "Ready", metav1.ConditionFalse)
	text := ready.Reason + ": " + strings.ReplaceAll(ready.Message, s.Namespace, "NAMESPACE")
	for _, particular := range particulars {
		text = particular.pattern.ReplaceAllString(text, particular.neutral)
	}
	return text, err
}

// Nearly all other tests trust the simulated node, so it is held to the real one.
func TestFailingPodsAreReportedAlikeOnTheSimulatedNode(t *testing.T) {
	t.Parallel()
	s, simulated := newScenario(t), harness.NewSuite(t).Scenario(t)
	simulated.Patience = patience
	s.Publish("workload", "1.0.0", s.ReadChart(workloadChart))
	simulated.Publish("workload", "1.0.0", s.ReadChart(workloadChart))
	s.installWindvane("")
	s.addDeployer(false)
	simulated.StartController()
	for _, p := range failingPods() {
		s.releaseOf(p.name, "workload", "1.0.0", p.releaseSpec())
		simulated.Apply(simulated.ReleaseOfYAML(p.name, "workload", "1.0.0", p.releaseSpec()))
	}

	// A real Pod goes through other states between its back-offs, so each is looked at until it has agreed once.
	agreed := map[string]bool{}
	s.Eventually("both nodes to give the same messages", func() error {
		var differences []error
		for _, p := range failingPods() {
			if agreed[p.name] {
				continue
			}
			onReal, realErr := complaint(s.Scenario, p.name)
			onSimulated, simulatedErr := complaint(simulated, p.name)
			if onReal == onSimulated && strings.Contains(onReal, p.cause) {
				agreed[p.name] = true
				continue
			}
			differences = append(differences, realErr, simulatedErr,
				fmt.Errorf("%s, wanting %q\n  real:      %s\n  simulated: %s", p.name, p.cause, onReal, onSimulated))
		}
		return errors.Join(differences...)
	})
}
