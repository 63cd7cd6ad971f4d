package docs_test

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/harness"
)

// walk follows docs/stages.md. It changes only the repository, the digest and the times.
type walk struct {
	t             *testing.T
	staging, prod *harness.Scenario
	controller    *harness.Controller
	// commands are those of the page that have yet to be run.
	commands []string
	digest   string
}

func TestAChartGoesFromStagingToProductionAndBackAsThePageSays(t *testing.T) {
	t.Parallel()
	w := newWalk(t)
	staging, prod := w.staging, w.prod
	w.publish("1.0.0")
	w.run("kubectl apply -n staging")
	w.run("kubectl create role ")
	w.run("kubectl create rolebinding")
	w.run("kubectl apply -n prod")
	w.awaitPlan("AwaitingApproval", "install of shop 1.0.0")
	staging.WantHistory("shop", "deployed")
	w.run("--now")
	prod.AwaitReady("shop")

	w.publish("1.1.0")
	staging.AwaitCondition("shop", harness.Release(), "Reconciling", metav1.ConditionTrue, "Revision 2 is ready, and has to stay so")
	w.restart()
	prod.AwaitReady("shop")
	w.awaitPlan("AwaitingApproval", "upgrade of shop 1.1.0", "it first runs Job prod/shop-migrate", "The next window opens")
	staging.WantHistory("shop", "superseded", "deployed")
	w.restart()
	w.want(w.run("windvane diff"), "run pre-upgrade hook Job prod/shop-migrate", "plan: "+w.digest)
	w.run("windvane approve")
	w.awaitPlan("OutsideWindow")
	prod.WantHistory("shop", "deployed")

	prod.Pods.Hold(node.Named("shop-migrate"))
	opens := time.Now().Add(5 * time.Second).Truncate(time.Minute).Add(time.Minute)
	prod.Patch("shop", harness.Release(), fmt.Sprintf(`{"spec":{"windows":[{"schedule":"%s * * *","duration":"2h"}]}}`, opens.UTC().Format("4 15")))
	w.restart()
	prod.AwaitStarts("shop-migrate", 1)
	if begun := prod.History("shop")[1].Secret.CreationTimestamp; begun.Time.Before(opens) {
		t.Errorf("the upgrade began at %s, and the window opened at %s", begun, opens)
	}
	w.restart()
	prod.Pods.Release(node.Named("shop-migrate"))
	prod.AwaitReady("shop")

	w.want(w.run("windvane history"), "cause:       chart 1.1.0", "plan:        "+w.digest, "as an emergency", "Job shop-migrate (succeeded)")
	w.want(w.run("windvane rollback"), "is refused", "Job shop-migrate in revision 2")
	prod.WantHistory("shop", "superseded", "deployed")
	w.want(w.run("--across-migrations"), "Rolled back to revision 1, as revision 3")
	w.restart()
	prod.AwaitStalled("shop", "RolledBack", "windvane resume shop -n prod")
	w.run("windvane resume")
	w.awaitPlan("AwaitingApproval", "upgrade of shop 1.1.0 as revision 4")
	prod.WantHistory("shop", "superseded", "superseded", "deployed")
	staging.WantStarts("shop-migrate", 1)
	prod.WantStarts("shop-migrate", 1)
	if len(w.commands) > 0 {
		t.Errorf("these commands of the page were not run: %q", w.commands)
	}
}

func newWalk(t *testing.T) *walk {
	t.Helper()
	w := &walk{t: t, staging: suite.ScenarioIn(t, "staging"), prod: suite.ScenarioIn(t, "prod")}
	w.prod.Patience = 3 * time.Minute // a window opens on the minute
	stages := read(t, filepath.Join(root, "docs/stages.md"))
	w.commands = strings.Split(strings.TrimSpace(strings.Join(stages.blocks("sh"), "")), "\n")
	closed := fmt.Sprintf("0 %d * * *", time.Now().Add(12*time.Hour).UTC().Hour())
	sooner := strings.NewReplacer("https://charts.example.com", w.staging.Charts.URL, "interval: 5m", "interval: 1s", "readyFor: 10m", "readyFor: 6s", "0 2 * * 1-4", closed)
	for i, s := range []*harness.Scenario{w.staging, w.prod} {
		w.prod.WriteFile(s.Namespace+".yaml", sooner.Replace(stages.blocks("yaml")[i]))
		s.Kubectl("create", "serviceaccount", "deployer").Run()
		s.Kubectl("create", "rolebinding", "deployer", "--clusterrole=admin", "--serviceaccount="+s.Namespace+":deployer").Run()
	}
	w.restart()
	return w
}

func (w *walk) restart() {
	if w.controller != nil {
		w.controller.Kill()
	}
	w.controller = w.prod.StartControllerWith(harness.ControllerOptions{AlsoWatch: []string{"staging"}, Untrusted: true})
}

func (w *walk) publish(version string) {
	chart := w.staging.ReadChart(filepath.Join(root, "examples/shop/chart"))
	w.staging.Publish("shop", version, chart.With(chartrepo.Files{"values.yaml": strings.Replace(chart["values.yaml"], "seconds: 10", "seconds: 0", 1)}))
}

// run runs the page's first command with this text that has not been run, and returns all that it prints.
func (w *walk) run(text string) string {
	w.t.Helper()
	i := slices.IndexFunc(w.commands, func(command string) bool { return strings.Contains(command, text) })
	if i < 0 {
		w.t.Fatalf("the page has no further command with %q", text)
	}
	words := strings.Fields(strings.ReplaceAll(w.commands[i], "3f9c2a71d04be6581c7a", w.digest))
	w.commands = slices.Delete(w.commands, i, i+1)
	command := map[string]func(...string) harness.Command{"kubectl": w.prod.Kubectl, "windvane": w.prod.Windvane}[words[0]]
	output, err := command(words[1:]...).Try()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 && (text == "windvane diff" || text == "windvane rollback") {
		return output + err.Error()
	}
	w.prod.Must(err)
	return output
}

func (w *walk) want(output string, texts ...string) {
	w.t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			w.t.Errorf("%q is missing from:\n%s", text, output)
		}
	}
}

func (w *walk) awaitPlan(texts ...string) {
	w.t.Helper()
	release := harness.Release()
	w.prod.AwaitCondition("shop", release, "Ready", metav1.ConditionFalse, texts...)
	w.prod.Get("shop", release)
	w.digest = release.Status.Plan.Digest
}
