// Package charts sets Windvane beside Helm 3 on public charts. WINDVANE_CHARTS lists, like PATH, the
// charts and directories of charts to try; without it the test is skipped.
package charts

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/test/harness"
	"github.com/windvane-dev/windvane/test/snapshot"
)

const chartsVariable = "WINDVANE_CHARTS"

var ciValues = flag.Bool("ci-values", false, "also upgrade through the values files in each chart's ci/")

var suite harness.Suite

func TestMain(m *testing.M) {
	if os.Getenv(chartsVariable) == "" {
		os.Exit(m.Run())
	}
	os.Exit(suite.Run(m))
}

func TestLikeHelm(t *testing.T) {
	t.Parallel()
	if os.Getenv(chartsVariable) == "" {
		t.Skip(chartsVariable + " is not set")
	}
	charts, err := findCharts(os.Getenv(chartsVariable))
	if err != nil {
		t.Fatal(err)
	}
	for i, name := range slices.Sorted(maps.Keys(charts)) {
		t.Run(name, func(t *testing.T) {
			c := &trial{t: t, chart: charts.assemble(t, name), release: fmt.Sprintf("r%d", i)}
			if !c.chart.extendsTheAPI() { // such a chart changes what the others render
				t.Parallel()
			}
			c.run()
		})
	}
}

// trial is one chart's three lives under one name: with Helm, with Windvane, and handed from one to the other.
type trial struct {
	*harness.Scenario
	t       *testing.T
	chart   chart
	release string
	stages  []stage
	// objects, hooks and crds are what Helm has rendered, or found in crds/.
	objects, hooks, crds []objectKey
}

// stage is an install or an upgrade.
type stage struct{ name, version, values string }

// life is what is in the cluster after each stage, and then after the deletion.
type life []snapshot.Fields

func (c *trial) run() {
	c.Scenario = suite.Scenario(c.t)
	c.Patience = 5 * time.Minute
	c.Publish(c.chart.Name, c.chart.Version, c.chart.files)
	c.Publish(c.chart.Name, c.chart.nextVersion(), c.chart.files)
	c.stages, c.crds = c.chart.stages(*ciValues), c.keysIn(c.chart.crds())
	helm := c.withHelm()
	c.StartController()
	fresh, taken := c.fresh(), c.takenOver()

	// Helm has now installed it twice, which shows what is random.
	random := helm[0].Differences(taken[0])
	for i, stage := range append(c.stages, stage{name: "deleted"}) {
		for how, got := range map[string]snapshot.Fields{"fresh": fresh[i], "taken over": taken[i]} {
			for _, path := range differences(helm[i], got, random) {
				c.t.Errorf("%s, %s: %s is %.200q, and with Helm %.200q", how, stage.name, path, got[path], helm[i][path])
			}
		}
	}
	c.t.Logf("compared %d objects over %d upgrades; %d fields are random", len(c.objects), len(c.stages)-1, len(random))
}

// withHelm also drops the stages that Helm cannot do.
func (c *trial) withHelm() life {
	var l life
	for len(l) < len(c.stages) {
		next, before := c.stages[len(l)], len(c.History(c.release))
		err := c.helm(next)
		if err != nil && len(l) == 0 {
			c.t.Skipf("Helm 3 does not install it with its default values: %v", err)
		}
		history := c.History(c.release)
		c.objects = union(c.objects, c.keysIn(history[len(history)-1].Manifest))
		c.hooks = union(c.hooks, c.keysIn(c.Helm3("get", "hooks", c.release).Run()))
		if err == nil {
			l = append(l, c.snapshot())
			continue
		}
		c.t.Logf("Helm 3 refuses %s: %.400s", next.name, err)
		if c.stages = slices.Delete(c.stages, len(l), len(l)+1); len(history) > before { // it is half done
			c.Helm3("uninstall", c.release).Run()
			c.clear()
			l = nil
		}
	}
	c.Helm3("uninstall", c.release, "--wait").Run()
	l = append(l, c.snapshot())
	c.clear()
	return l
}

func union(a, b []objectKey) []objectKey {
	return append(a, slices.DeleteFunc(b, func(key objectKey) bool { return slices.Contains(a, key) })...)
}

func (c *trial) helm(s stage, flags ...string) error {
	args := []string{"upgrade", "--install", c.release, c.ChartURL(c.chart.Name, s.version), "--history-max=0", "--reset-values", "--values", c.WriteFile("values.yaml", s.values)}
	_, err := c.Helm3(append(args, flags...)...).Try()
	return err
}

func (c *trial) fresh() life {
	c.deploy(c.stages[0])
	c.WantHistory(c.release, "deployed")
	return c.upgradeAndDelete(c.snapshot())
}

func (c *trial) takenOver() life {
	c.Must(c.helm(c.stages[0], "--wait"))
	installed, pods := c.snapshot(), c.pods()
	c.deploy(c.stages[0], "adopt: true")
	if err := c.CheckHistory(c.release, "deployed"); err != nil {
		c.t.Errorf("the takeover made a revision: %v", err)
	}
	for _, path := range installed.Differences(c.snapshot()) {
		c.t.Errorf("the takeover changed %s", path)
	}
	if now := c.pods(); !maps.Equal(pods, now) {
		c.t.Errorf("the takeover changed the Pods from %v to %v", pods, now)
	}
	return c.upgradeAndDelete(installed)
}

func (c *trial) upgradeAndDelete(installed snapshot.Fields) life {
	l := life{installed}
	for _, upgrade := range c.stages[1:] {
		c.deploy(upgrade, "pruneData: true") // as Helm does
		l = append(l, c.snapshot())
	}
	c.Delete(c.release, harness.Release())
	c.AwaitGone(c.release, harness.Release())
	c.WantHistory(c.release)
	l = append(l, c.snapshot())
	c.clear()
	return l
}

func (c *trial) deploy(s stage, spec ...string) {
	values, err := json.Marshal(s.values)
	c.Must(err)
	c.Apply(c.ReleaseOfYAML(c.release, c.chart.Name, s.version, append(spec, "values: "+string(values))...))
	release := harness.Release()
	c.Eventually(s.name, func() error {
		if stalled, err := c.Condition(c.release, release, "Stalled", metav1.ConditionTrue); err == nil {
			c.t.Fatalf("%s: %s", s.name, stalled.Message)
		}
		_, err := c.Condition(c.release, release, "Ready", metav1.ConditionTrue)
		return err
	})
	if len(release.Status.Drift) > 0 {
		c.t.Errorf("%s: drift at once: %q", s.name, release.Status.Drift)
	}
}

// pods returns the names of the long-running Pods.
func (c *trial) pods() map[types.UID]string {
	var list corev1.PodList
	c.Must(c.Client.List(c.t.Context(), &list, client.InNamespace(c.Namespace)))
	pods := map[types.UID]string{}
	for _, pod := range list.Items {
		if pod.Spec.RestartPolicy == corev1.RestartPolicyAlways {
			pods[pod.UID] = pod.Name
		}
	}
	return pods
}

// clear deletes what an uninstall has left, so that the next life begins like the first.
func (c *trial) clear() {
	left := slices.Concat(c.objects, c.hooks, c.crds)
	c.Eventually("the chart's objects to be gone", func() error {
		left = slices.DeleteFunc(left, func(key objectKey) bool {
			err := c.Client.Delete(c.t.Context(), key.object(), client.PropagationPolicy(metav1.DeletePropagationBackground))
			return c.isGone(err)
		})
		if pods := c.pods(); len(left)+len(pods) > 0 {
			return fmt.Errorf("left: %v %v", left, pods)
		}
		return nil
	})
}
