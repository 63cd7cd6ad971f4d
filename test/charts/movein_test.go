package charts

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/test/flux/fluxsim"
	"github.com/windvane-dev/windvane/test/harness"
)

const (
	// fluxVariable names a directory with Flux's helm-controller and source-controller, and fluxCRDsVariable lists patterns for their CRDs.
	fluxVariable     = "WINDVANE_FLUX_BINARIES"
	fluxCRDsVariable = "WINDVANE_FLUX_CRDS"
)

// eachChart gives each chart a trial whose first stage is one that Helm 3 can install. With rich, that has values if it can.
func eachChart(t *testing.T, rich bool, try func(*trial)) {
	t.Helper()
	if os.Getenv(chartsVariable) == "" {
		t.Skip(chartsVariable + " is not set")
	}
	charts, err := findCharts(os.Getenv(chartsVariable))
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range slices.Sorted(maps.Keys(charts)) {
		t.Run(name, func(t *testing.T) {
			c := &trial{t: t, chart: charts.assemble(t, name)}
			if !c.chart.extendsTheAPI() {
				t.Parallel()
			}
			c.Scenario = suite.Scenario(t)
			c.Patience, c.release = 3*time.Minute, "r"+c.Namespace[strings.LastIndex(c.Namespace, "-")+1:]
			c.Publish(c.chart.Name, c.chart.Version, c.chart.files)
			c.Publish(c.chart.Name, c.chart.nextVersion(), c.chart.files)
			c.crds = c.keysIn(c.chart.crds())
			c.findFirstStage(rich)
			try(c)
		})
	}
}

func (c *trial) findFirstStage(rich bool) {
	stages := c.chart.stages(true)
	if rich {
		slices.SortStableFunc(stages, func(a, b stage) int { return len(b.values) - len(a.values) })
	}
	var err error
	for _, s := range stages {
		s.version = c.chart.Version
		if err = c.helm(s, "--wait", "--timeout=40s"); len(c.History(c.release)) > 0 {
			c.noteObjects()
			c.Helm3("uninstall", c.release, "--no-hooks").Run()
			c.clear()
		}
		if err == nil {
			c.stages = []stage{s}
			return
		}
	}
	c.t.Skipf("Helm 3 does not install it with its default values or those of ci/: %v", err)
}

//nolint:paralleltest // the trials of two tests would share cluster-wide objects
func TestThePrintedRightsSuffice(t *testing.T) {
	eachChart(t, false, func(c *trial) {
		c.StartControllerWith(harness.ControllerOptions{Untrusted: true})
		first := c.stages[0]
		stages := []stage{first, {"the next version", c.chart.nextVersion(), first.values}}
		for i, s := range stages {
			chart := c.ChartURL(c.chart.Name, s.version)
			c.Apply(c.Windvane("rbac", chart, "--name", c.release, "--values", c.WriteFile("values.yaml", s.values)).Run())
			c.deploy(s, "serviceAccountName: deployer")
			c.Must(harness.Equal(len(c.History(c.release)), i+1))
		}
		c.Delete(c.release, harness.Release())
		c.AwaitGone(c.release, harness.Release())
		c.WantHistory(c.release)
		for _, key := range c.objects {
			object := key.object()
			gone := c.isGone(c.Client.Get(c.t.Context(), client.ObjectKeyFromObject(object), object)) || object.GetDeletionTimestamp() != nil
			if !gone && object.GetAnnotations()["helm.sh/resource-policy"] != "keep" {
				c.t.Errorf("%s is left", key)
			}
		}
		c.clear()
	})
}

//nolint:paralleltest // as above
func TestAnImportChangesNothing(t *testing.T) {
	eachChart(t, true, func(c *trial) {
		c.StartControllerWith(harness.ControllerOptions{Untrusted: true})
		values := c.WriteFile("values.yaml", c.stages[0].values)
		c.Helm3("repo", "add", "charts", c.Charts.URL).Run()
		install := []string{"install", c.release, "charts/" + c.chart.Name, "--version", c.chart.Version, "--values", values, "--wait"}
		c.Helm3(install...).Run()
		c.importAndRemove("Helm 3")
		if _, err := c.Helm4(install...).Try(); err != nil {
			c.t.Errorf("Helm 4 does not install it: %v", err)
			return
		}
		c.importAndRemove("Helm 4")
		if os.Getenv(fluxVariable) != "" {
			c.installWithFlux()
			c.importAndRemove("helm-controller")
		}
	})
}

// importAndRemove does what import says, with the rights that it prints.
func (c *trial) importAndRemove(installer string) {
	before, pods, starts := c.snapshot(), c.pods(), c.Pods.StartsByName()
	manifest := c.Windvane("import", "--rbac", "--show-secrets").Run()
	fromFlux := installer == "helm-controller"
	if fromFlux {
		c.Patch(c.release, fluxsim.HelmRelease(), `{"spec": {"suspend": true}}`)
	}
	c.Kubectl("apply", "-f", c.WriteFile("imported.yaml", manifest)).Run()
	c.AwaitReady(c.release)
	if fromFlux {
		c.Delete(c.release, fluxsim.HelmRelease())
		c.AwaitGone(c.release, fluxsim.HelmRelease())
	}
	c.WantHistory(c.release, "deployed")
	if changed := before.Differences(c.snapshot()); len(changed) > 0 || !maps.Equal(pods, c.pods()) || !maps.Equal(starts, c.Pods.StartsByName()) {
		c.t.Fatalf("after %s, the import changed %q, or the Pods: %v became %v", installer, changed, starts, c.Pods.StartsByName())
	}
	c.t.Logf("imported from %s, with %d bytes of values", installer, len(c.stages[0].values))
	c.Delete(c.release, harness.Release())
	c.AwaitGone(c.release, harness.Release())
	c.clear()
}

func (c *trial) installWithFlux() {
	for _, pattern := range filepath.SplitList(os.Getenv(fluxCRDsVariable)) {
		files, err := filepath.Glob(pattern)
		c.Must(err)
		for _, file := range files {
			text, err := os.ReadFile(file)
			c.Must(err)
			c.Must(c.Sandbox.InstallCRDs(c.t.Context(), string(text)))
		}
	}
	listener, err := new(net.ListenConfig).Listen(c.t.Context(), "tcp", "127.0.0.1:0")
	c.Must(err)
	c.Must(listener.Close())
	address := listener.Addr().String()
	for name, args := range map[string][]string{
		"helm-controller": nil, "source-controller": {"--storage-path=" + c.t.TempDir(), "--storage-addr=" + address, "--storage-adv-addr=" + address},
	} {
		command := c.Program(filepath.Join(os.Getenv(fluxVariable), name), append(args, "--metrics-addr=0", "--health-addr=0", "--watch-all-namespaces=false", "--requeue-dependency=1s")...)
		command.Cmd.Env = append(command.Cmd.Env, "RUNTIME_NAMESPACE="+c.Namespace)
		command.Start()
	}
	c.Apply(fmt.Sprintf("{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: charts}, spec: {interval: 1h, url: %q}}", c.Charts.URL))
	if refusal := c.applyHelmRelease(); refusal != nil { // it takes no repeated key, for one
		c.t.Logf("helm-controller gets the default values, since it refuses %s: %.300s", c.stages[0].name, refusal)
		c.stages[0].values = ""
		c.Must(c.applyHelmRelease())
		c.noteObjects()
	}
}

func (c *trial) applyHelmRelease() (refusal error) {
	values, err := yaml.YAMLToJSON([]byte(c.stages[0].values))
	c.Must(err)
	if string(values) == "null" {
		values = []byte("{}")
	}
	c.Apply(fluxsim.HelmReleaseYAML(c.release, "values: "+string(values),
		fmt.Sprintf("chart: {spec: {chart: %s, version: %q, sourceRef: {kind: HelmRepository, name: charts}}}", c.chart.Name, c.chart.Version)))
	c.Eventually("helm-controller to install", func() error {
		if failed, err := c.Condition(c.release, fluxsim.HelmRelease(), "Released", metav1.ConditionFalse); err == nil {
			refusal = errors.New(failed.Message)
			return nil
		}
		_, err := c.Condition(c.release, fluxsim.HelmRelease(), "Ready", metav1.ConditionTrue)
		return err
	})
	return refusal
}

func (c *trial) noteObjects() {
	c.objects, c.hooks = c.keysIn(c.History(c.release)[0].Manifest), c.keysIn(c.Helm3("get", "hooks", c.release).Run())
}
