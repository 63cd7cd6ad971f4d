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
  replicas: 12
  strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  selector: {matchLabels: {app: fleet}}
  template:
    metadata:
      labels: {app: fleet}
      annotations: {sandbox.windvane.dev/run-for: 1s}
    spec:
      containers: [{name: web, image: "fleet:{{ .Values.tag }}"}]
`})
	s.installed()
	s.want("values: {tag: v2}", "timeout: 6s", "onFailure: Rollback")
	s.AwaitReady("shop")
	s.WantHistory("shop", "superseded", "deployed")
}
