package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
)

// Scenario is one test's part of the sandbox. Its methods end the test when something goes wrong,
// so they are for the test's own goroutine.
type Scenario struct {
	// Namespace belongs to this test alone. Put it in the names of cluster-scoped objects too.
	Namespace string
	// Client has an administrator's rights and no cache.
	Client client.WithWatch
	// Pods directs the namespace's Pods and counts their starts.
	Pods *node.Pods
	// Charts is this test's chart repository.
	Charts  *chartrepo.Repository
	Sandbox *sandbox.Sandbox
	// Patience bounds each wait. It is far above what a step takes, as the machine may be busy.
	Patience time.Duration

	t     *testing.T
	suite *Suite
	// home is HOME for the commands that the test runs.
	home       string
	kubeconfig string
}

// Scenario gives a test a new namespace. It is left behind, since deleting one costs more than most tests do.
func (s *Suite) Scenario(t *testing.T) *Scenario {
	t.Helper()
	return s.ScenarioIn(t, namespaceFor(t.Name(), s.namespaces.Add(1)))
}

// ScenarioIn is Scenario for a test that needs its new namespace to have a certain name.
func (s *Suite) ScenarioIn(t *testing.T, namespace string) *Scenario {
	t.Helper()
	s.dependOnSources(t)
	scenario := &Scenario{
		Namespace: namespace,
		Client:    s.client,
		Pods:      s.sandbox.Node.In(namespace),
		Charts:    chartrepo.Start(),
		Sandbox:   s.sandbox,
		Patience:  2 * time.Minute,
		t:         t,
		suite:     s,
		home:      t.TempDir(),
	}
	t.Cleanup(scenario.wantNoRace)
	t.Cleanup(scenario.Charts.Close)
	scenario.kubeconfig = scenario.writeKubeconfig(s.sandbox.Config(), namespace)
	scenario.Must(s.client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))
	scenario.Await("default", &corev1.ServiceAccount{})
	return scenario
}

func namespaceFor(test string, serial int64) string {
	name := regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(test), "")
	return fmt.Sprintf("%.28s-%d", name, serial)
}

// Must ends the test if err is not nil.
func (s *Scenario) Must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// Publish puts a chart in the scenario's repository.
func (s *Scenario) Publish(name, version string, files chartrepo.Files) {
	s.t.Helper()
	s.Must(s.Charts.Publish(name, version, files))
}

// ReadChart reads a chart from a directory, to publish as it is or With changes.
func (s *Scenario) ReadChart(dir string) chartrepo.Files {
	s.t.Helper()
	files, err := chartrepo.ReadDir(dir)
	s.Must(err)
	return files
}

// ChartURL returns the address of a published chart, which the Helm CLI takes as a chart.
func (s *Scenario) ChartURL(name, version string) string {
	return s.Charts.URL + "/" + chartrepo.ArchiveFile(name, version)
}

// WriteFile saves a file where the test's commands and controllers run, and returns its path.
func (s *Scenario) WriteFile(name, content string) string {
	s.t.Helper()
	path := filepath.Join(s.home, name)
	s.Must(os.MkdirAll(filepath.Dir(path), 0o700))
	s.Must(os.WriteFile(path, []byte(content), 0o600))
	return path
}

// NewProxy starts a fault proxy that ends with the test. Its clients act as the namespace's
// ServiceAccount with the given name, or with "" as the administrator.
func (s *Scenario) NewProxy(serviceAccount string) *proxy.Proxy {
	s.t.Helper()
	config := s.Sandbox.Config()
	if serviceAccount != "" {
		var err error
		config, err = s.Sandbox.ServiceAccountConfig(s.t.Context(), s.Namespace, serviceAccount)
		s.Must(err)
	}
	p, err := proxy.Start(config)
	s.Must(err)
	s.t.Cleanup(p.Close)
	return p
}

// Through returns a view of the scenario whose commands (Helm3, Helm4, Kubectl, Windvane) go through a proxy.
func (s *Scenario) Through(p *proxy.Proxy) *Scenario {
	s.t.Helper()
	view := *s
	view.kubeconfig = s.writeKubeconfig(p.Config(), s.Namespace)
	return &view
}

func (s *Scenario) writeKubeconfig(config *rest.Config, namespace string) string {
	s.t.Helper()
	path := filepath.Join(s.t.TempDir(), "kubeconfig")
	s.Must(sandbox.WriteKubeconfig(path, config, namespace))
	return path
}
