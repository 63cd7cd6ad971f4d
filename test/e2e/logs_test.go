//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/test/harness"
)

func TestDeployShowsTheLogsOfPodsThatAreThenRemoved(t *testing.T) {
	t.Parallel()
	const hook = `{apiVersion: batch/v1, kind: Job, metadata: {name: work, annotations: {helm.sh/hook: pre-install%s} }, spec: {%s, template: {spec: {restartPolicy: %s, POD} } } }`
	for name, c := range map[string]struct {
		object, script string
		flags          []string
		runs           int
	}{
		"by a delete policy": {fmt.Sprintf(hook, ", helm.sh/hook-delete-policy: hook-failed", "backoffLimit: 0", "Never"), "exit 1", []string{"--logs=failed"}, 1},
		"after restarts":     {fmt.Sprintf(hook, "", "backoffLimit: 1", "OnFailure"), "sleep 3; exit 1", []string{"--logs=failed"}, 2},
		"at a deadline":      {fmt.Sprintf(hook, "", "activeDeadlineSeconds: 90", "Never"), "sleep 600", []string{"--logs=all"}, 1},
		"in a crash loop": {
			`{apiVersion: apps/v1, kind: Deployment, metadata: {name: work}, spec: {replicas: 2, selector: {matchLabels: {app: work} }, template: {metadata: {labels: {app: work} }, spec: {POD} } } }`,
			"exit 1", []string{"--logs=failed", "--timeout=90s"}, 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t)
			s.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: database}, stringData: {PASSWORD: swordfish}}`)
			pod := fmt.Sprintf(`terminationGracePeriodSeconds: 1, containers: [{name: work, image: "%s/busybox:1", envFrom: [{secretRef: {name: database} }],
  readinessProbe: {exec: {command: [sh, -c, exit 1]} }, command: [sh, -c, "echo logging in with $PASSWORD; %s"]}]`, images, c.script)
			s.Publish("shop", "1.0.0", chartrepo.Files{"templates/all.yaml": strings.Replace(c.object, "POD", pod, 1)})
			deploy := s.Windvane(append([]string{"deploy", "shop", s.ChartURL("shop", "1.0.0")}, c.flags...)...).Start()
			s.Must(harness.Equal(deploy.Wait() != nil, true))
			// The run that a Job ends as it begins may have written nothing.
			if shown := strings.Count(deploy.Log(), "  work | logging in with ***\n"); shown < 1 || shown > c.runs {
				t.Errorf("the log is shown %d times, for %d runs", shown, c.runs)
			}
			s.Must(harness.Equal(strings.Contains(deploy.Log(), "kubectl logs -n "+s.Namespace+" job/"), false))
		})
	}
}
