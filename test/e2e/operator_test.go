//go:build e2e

package e2e

import (
	"fmt"
	"path"
	"strings"
	"testing"
	"testing/fstest"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/windvane-dev/windvane/internal/sandbox/image"
	"github.com/windvane-dev/windvane/test/harness"
)

// operatorManifest has the rights of docs/library.md, and no command: the image's entrypoint is to serve.
const operatorManifest = `---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: operator}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: operator}
rules:
- {apiGroups: [e2e.windvane.dev], resources: [shops, shops/status, shops/finalizers], verbs: [get, list, watch, patch, update]}
- {apiGroups: ["", apps, batch], resources: [secrets, services, deployments, jobs], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [events], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: operator}
subjects: [{kind: ServiceAccount, name: operator}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: operator}
spec:
  selector: {matchLabels: {app: operator}}
  template:
    metadata: {labels: {app: operator}}
    spec:
      serviceAccountName: operator
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: manager
        image: %s
        args: [--leader-elect, --leader-election-id=operator, --health-probe-bind-address=:8081]
        env: [{name: WATCH_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}]
        securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
        readinessProbe: {httpGet: {path: /readyz, port: 8081}, periodSeconds: 2}
`

// buildOperator does what the Dockerfile of docs/operator-sdk.md says, and returns the image's name.
func (s *scenario) buildOperator() string {
	s.t.Helper()
	s.Must(harness.Equal(s.docBlock("operator-sdk.md", "dockerfile"), "FROM registry.example.com/windvane:v0.1.0\nCOPY watches.yaml ./\nCOPY chart chart\n"))
	base, err := image.Pull(s.t.Context(), images+"/windvane:v0.1.0")
	s.Must(err)
	config, err := base.ConfigFile()
	s.Must(err)
	layer := fstest.MapFS{}
	add := func(name, content string) {
		layer[path.Join(strings.TrimPrefix(config.Config.WorkingDir, "/"), name)] = &fstest.MapFile{Data: []byte(content), Mode: 0o644}
	}
	add("watches.yaml", "- {group: e2e.windvane.dev, version: v1, kind: Shop, chart: ./chart}")
	for name, content := range s.ReadChart(root + "/examples/shop/chart") {
		add("chart/"+name, content)
	}
	built, err := image.With(base, layer)
	s.Must(err)
	name := images + "/operator:1"
	s.Must(image.Push(s.t.Context(), name, built))
	return name
}

func TestAnOperatorBuiltOnTheImageRejoinsItsMigration(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.installCRDs(crd("Shop"), "shops.e2e.windvane.dev")
	s.Apply(fmt.Sprintf(operatorManifest, s.buildOperator()))
	shop := func() *unstructured.Unstructured { return harness.Kind("e2e.windvane.dev/v1", "Shop") }
	deploy := func(replicas int) {
		s.Apply(fmt.Sprintf(`{apiVersion: e2e.windvane.dev/v1, kind: Shop, metadata: {name: demo},
  spec: {image: %s/busybox, tag: "1", replicas: %d, migration: {seconds: 15}}}`, images, replicas))
	}
	deploy(1)
	s.AwaitCondition("demo", shop(), "Ready", metav1.ConditionTrue)
	s.Eventually("the shop to answer", func() error {
		page, err := s.Sandbox.Client.CoreV1().Services(s.Namespace).ProxyGet("http", "demo", "80", "/", nil).DoRaw(t.Context())
		if err != nil {
			return err
		}
		return harness.Equal(string(page), "The shop is open.\n")
	})

	leading := s.awaitLeader("operator", leader{})
	deploy(2)
	s.Eventually("the migration to start", func() error { return harness.Equal(len(s.pods(batchv1.JobNameLabel, "demo-migrate")), 1) })
	migration := s.podUIDs(batchv1.JobNameLabel, "demo-migrate")
	s.forceDeleteReplicas(leading.pod)
	s.AwaitCondition("demo", shop(), "Ready", metav1.ConditionTrue)
	s.WantHistory("demo", "superseded", "deployed")
	s.Must(harness.Equal(s.podUIDs(batchv1.JobNameLabel, "demo-migrate"), migration))
	s.Must(harness.Equal(len(s.pods("app.kubernetes.io/instance", "demo")), 2))

	s.Delete("demo", shop())
	s.AwaitGone("demo", shop())
	s.WantHistory("demo")
}
