// Package sandbox_test holds the sandbox and the harness to what scenario tests rely on.
package sandbox_test

import (
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

var suite = harness.Suite{ClusterOnly: true}

func TestMain(m *testing.M) { os.Exit(suite.Run(m)) }

func clientFor(s *harness.Scenario, config *rest.Config) *kubernetes.Clientset {
	client, err := kubernetes.NewForConfig(config)
	s.Must(err)
	return client
}

func TestBothHelmsInstallFromTheRepository(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	chart := chartrepo.Files{"templates/app.yaml": deployment("app", "app:{{ .Chart.Version }}") + `---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
 spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: app}, spec: {type: LoadBalancer, ports: [{port: 80}]}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {nodeSelector: {kubernetes.io/os: linux}, containers: [{name: main, image: agent}]}
`}
	s.Publish("shop", "1.0.0", chart)
	s.Publish("shop", "1.1.0", chart)

	s.Helm3("install", "shop", s.ChartURL("shop", "1.0.0"), "--wait").Run()
	s.Helm4("upgrade", "shop", "shop", "--repo", s.Charts.URL, "--wait").Run()

	s.WantHistory("shop", "superseded", "deployed")
	s.Must(harness.Equal(s.History("shop")[1].Chart.Metadata.Version, "1.1.0"))
	s.Must(harness.Equal(s.Charts.Downloads(chartrepo.IndexFile), 1))
	s.WantStarts("app", 2)
	s.AwaitStarts("agent", 1)

	s.Helm4("uninstall", "shop").Run()
	s.AwaitGone("data", &corev1.PersistentVolumeClaim{})
	s.Eventually("the Pods to go", func() error { return harness.Equal(len(podsOf(t, s)), 0) })
}

func TestServiceAccountsHaveOnlyTheirOwnRights(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	p := s.NewProxy("")
	impersonating := p.Config()
	impersonating.Impersonate.UserName = "system:serviceaccount:" + s.Namespace + ":default"
	configs := []*rest.Config{s.NewProxy("default").Config(), impersonating}
	list := func(config *rest.Config) error {
		_, err := clientFor(s, config).CoreV1().Secrets(s.Namespace).List(t.Context(), metav1.ListOptions{})
		return err
	}

	for _, config := range configs {
		if err := list(config); !apierrors.IsForbidden(err) {
			t.Fatalf("got %v, want Forbidden", err)
		}
	}
	s.Must(harness.Equal(p.Requests(proxy.Any)[0].As, impersonating.Impersonate.UserName))
	s.Kubectl("create", "rolebinding", "admin", "--clusterrole=admin", "--serviceaccount="+s.Namespace+":default").Run()
	for _, config := range configs {
		s.Eventually("the binding to count", func() error { return list(config) })
	}
}

func TestAFailedCommandShowsItsError(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	if _, err := s.Helm4("status", "nothing").Try(); err == nil || !strings.Contains(err.Error(), "release: not found") {
		t.Fatalf("got %v", err)
	}
}

func TestSignalsReachABackgroundProcess(t *testing.T) {
	t.Parallel()
	s := suite.Scenario(t)
	p := s.Program("/bin/sh", "-c", `trap 'echo bye; exit 0' TERM; echo up; while sleep 0.1; do :; done`).Start()
	s.Eventually("the trap", func() error { return harness.Equal(p.Log(), "up\n") })
	p.Freeze()
	p.Thaw()
	p.Terminate()
	s.Must(harness.Equal(p.Log(), "up\nbye\n"))
}
