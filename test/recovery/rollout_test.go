package recovery_test

import (
	"testing"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
)

func TestARollingUpdateThatKeepsProgressingOutlastsTheTimeout(t *testing.T) {
	t.Parallel()
	s := newShop(t, noMigration, chartrepo.Files{"templates/fleet.yaml": `
apiVersion: apps/v1
kind: Deployment
metadata: {name: fleet}
spec:
  replicas: 4
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  selector: {matchLabels: {app: fleet}}
  template:
    metadata:
      labels: {app: fleet}
      annotations: {sandbox.windvane.dev/run-for: 9s}
    spec:
      containers: [{name: web, image: "fleet:{{ .Values.tag }}"}]
`})
	s.installed()
	// Less than the four Pods take, and so much more than one does that a busy machine stays within it.
	s.want("values: {tag: v2}", "timeout: 30s", "onFailure: Rollback")
	s.AwaitReady("shop")
	s.WantHistory("shop", "superseded", "deployed")
}

func TestARolloutThatIsLeftToAPersonIsNotWaitedFor(t *testing.T) {
	t.Parallel()
	const pods = `
  selector: {matchLabels: {app: held}}
  template:
    metadata: {labels: {app: held}}
    spec: {containers: [{name: web, image: "held:{{ .Values.tag }}"}]}
`
	for name, object := range map[string]string{
		"OnDelete": "apiVersion: apps/v1\nkind: DaemonSet\nmetadata: {name: held}\nspec:\n  updateStrategy: {type: OnDelete}" + pods,
		"paused":   "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: held}\nspec:\n  paused: {{ eq .Values.tag `v2` }}" + pods,
		"suspended": `
apiVersion: batch/v1
kind: Job
metadata: {name: "held-{{ .Values.tag }}"}
spec:
  suspend: {{ eq .Values.tag "v2" }}
  template: {spec: {restartPolicy: Never, containers: [{name: task, image: held}]}}
`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, noMigration, chartrepo.Files{"templates/held.yaml": object})
			s.installed()
			s.want("values: {tag: v2}")
			s.AwaitReady("shop")
			s.WantHistory("shop", "superseded", "deployed")
		})
	}
}
