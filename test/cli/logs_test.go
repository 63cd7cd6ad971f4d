package cli_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

const (
	flagHint = "add --logs failed"
	webPods  = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 3, selector: {matchLabels: {app: web} },
  template: {metadata: {labels: {app: web} }, spec: {containers: [{name: web, image: "web:{{ .Values.tag | default 1 }}"}]} } } }`
)

// jobWith has a container of its own name, which is given the Secret "database". annotations and spec are more entries for those maps.
func jobWith(name, annotations, spec string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: %[1]s, annotations: {%s} }, spec: {backoffLimit: 0,
  template: {spec: {restartPolicy: Never, containers: [{name: %[1]s, image: job, envFrom: [{secretRef: {name: database} }]}]} }, %[3]s} }`, name, annotations, spec)
}

func hookWith(name, annotations string) string {
	return jobWith(name, "helm.sh/hook: pre-install, "+annotations, "")
}

// pipeline runs commands through a proxy that serves Pods' logs, as the sandbox's node does not.
type pipeline struct {
	*harness.Scenario
	t     *testing.T
	proxy *proxy.Proxy
	logs  *proxy.Rule
}

func newPipeline(t *testing.T, templates ...string) *pipeline {
	t.Helper()
	s := suite.Scenario(t)
	p := &pipeline{t: t, proxy: s.NewProxy("")}
	p.Scenario = s.Through(p.proxy)
	p.Publish("shop", "1.0.0", chartrepo.Files{"templates/all.yaml": strings.Join(templates, "\n---\n")})
	p.serveLogs(0, func(container string) string { return "I am " + container + "\n" })
	return p
}

// serveLogs answers after a delay, if the Pod then exists and is not being deleted.
func (p *pipeline) serveLogs(delay time.Duration, logOf func(container string) string) {
	p.logs = p.proxy.On(proxy.Is("get", "pods/log", ""), proxy.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(delay)
		var pod corev1.Pod
		err := p.Client.Get(r.Context(), client.ObjectKey{Namespace: p.Namespace, Name: path.Base(path.Dir(r.URL.Path))}, &pod)
		if err != nil || pod.DeletionTimestamp != nil {
			http.NotFound(w, r)
			return
		}
		fmt.Fprint(w, logOf(r.URL.Query().Get("container")))
	})))
}

func (p *pipeline) deploy(flags ...string) harness.Command {
	return p.Windvane(append([]string{"deploy", "shop", p.ChartURL("shop", "1.0.0")}, flags...)...)
}

// failure returns what a command that must fail writes.
func (p *pipeline) failure(command harness.Command) string {
	p.t.Helper()
	process := command.Start()
	p.Must(harness.Equal(process.Wait() != nil, true))
	return process.Log()
}

func (p *pipeline) wantCounts(output string, counts map[string]int) {
	p.t.Helper()
	for text, want := range counts {
		if got := strings.Count(output, text); got != want {
			p.t.Errorf("%q is there %d times, want %d", text, got, want)
		}
	}
}

func TestWhichLogsOfHooksAreShown(t *testing.T) {
	t.Parallel()
	const policy = "helm.sh/hook-output-log-policy: "
	for name, c := range map[string]struct {
		flag, annotation string
		good, bad        int
	}{
		"by default":             {},
		"all":                    {flag: "all", good: 1, bad: 1},
		"failed":                 {flag: "failed", bad: 1},
		"the chart's on failure": {annotation: policy + "hook-failed", bad: 1},
		"the chart's on success": {annotation: policy + "hook-succeeded", good: 1},
		"failed and the chart's": {flag: "failed", annotation: policy + "hook-succeeded", good: 1, bad: 1},
		"none":                   {flag: "none", annotation: policy + `"hook-succeeded, hook-failed"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPipeline(t, hookWith("good", c.annotation), hookWith("then-bad", c.annotation))
			p.Pods.Finish(node.Named("then-bad"), 1)
			var flags []string
			if c.flag != "" {
				flags = []string{"--logs", c.flag}
			}
			p.wantCounts(p.failure(p.deploy(flags...)), map[string]int{
				"  good | I am good\n": c.good, "  then-bad | I am then-bad\n": c.bad, flagHint: 1 - c.bad, "see: kubectl logs": 1, "Warning": 0,
			})
			if c.good+c.bad == 0 && p.logs.Hits() > 0 {
				t.Error("logs were read that nobody wanted")
			}
		})
	}
}

func TestAFailedJobIsReadBeforeItIsRemoved(t *testing.T) {
	t.Parallel()
	for name, job := range map[string]string{
		"by its delete policy":  hookWith("migrate", "helm.sh/hook-delete-policy: hook-failed"),
		"by its TTL":            jobWith("migrate", "helm.sh/hook: pre-install", "ttlSecondsAfterFinished: 0"),
		"by the manifest's TTL": jobWith("migrate", "", "ttlSecondsAfterFinished: 0"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPipeline(t, job)
			p.serveLogs(4*time.Second, func(string) string { return "no such table" })
			p.Pods.Finish(node.Named("migrate"), 1)
			p.wantCounts(p.failure(p.deploy("--logs", "failed", "--wait-for-jobs")), map[string]int{"migrate | no such table\n": 1, "kubectl logs": 0})
			p.AwaitGone("migrate", &batchv1.Job{})
		})
	}
}

func TestAPodThatItsJobRemovesWasReadAsItRan(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, hookWith("migrate", ""))
	p.Pods.Hold(node.Named("migrate"))
	deploy := p.deploy("--logs", "failed").Start()
	p.AwaitHit(p.logs)
	p.Eventually("its Secret to be asked for", func() error { return harness.Equal(len(p.proxy.Requests(proxy.Is("get", "secrets", "database"))), 1) })
	p.wantCounts(deploy.Log(), map[string]int{"I am": 0})
	p.Patch("migrate", &batchv1.Job{}, `{"spec": {"activeDeadlineSeconds": 1}}`)
	p.Must(harness.Equal(deploy.Wait() != nil, true))
	p.wantCounts(deploy.Log(), map[string]int{"migrate | I am migrate\n": 1, "kubectl logs": 0})
}

func TestLogsAreMaskedTextAndLeaveTheResultAlone(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, hookWith("migrate", ""), `{apiVersion: v1, kind: Secret, metadata: {name: own}, stringData: {token: of-the-chart} }`)
	p.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: database}, stringData: {password: of-the-cluster}}`)
	p.serveLogs(0, func(string) string {
		return "a of-the-chart b of-the-cluster c\r\n::error::no\rx\x1b[2J\n##[error]no\n" + strings.Repeat(".", 16<<10-9) + "of-the-cluster\nend"
	})
	var result, progress strings.Builder
	deploy := p.deploy("--logs", "all", "-o", "json").Cmd
	deploy.Stdout, deploy.Stderr = &result, &progress
	p.Must(deploy.Run())
	p.wantCounts(progress.String(), map[string]int{
		"  migrate | a *** b *** c\n  migrate | ::error::no\ufffdx\ufffd[2J\n  migrate | #\\#[error]no\n": 1, "...…\n": 1, "migrate | end\n": 1, "of-the": 0,
	})
	var end struct{ State string }
	p.Must(json.Unmarshal([]byte(result.String()), &end))
	p.Must(harness.Equal(end.State, "Ready"))
}

func TestOfALongLogTheEndIsShown(t *testing.T) {
	t.Parallel()
	for flag, most := range map[string]int{"failed": 100 << 10, "all": 3 << 20} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			p := newPipeline(t, hookWith("migrate", ""))
			p.serveLogs(0, func(string) string { return strings.Repeat(strings.Repeat("row ", 250)+"\n", 8000) + "the cause\n" })
			p.Pods.Finish(node.Named("migrate"), 1)
			var output strings.Builder
			deploy := p.deploy("--logs", flag).Cmd
			deploy.Stderr = &output
			p.Must(harness.Equal(deploy.Run() != nil && output.Len() < most, true))
			p.wantCounts(output.String(), map[string]int{"migrate | the cause\n": 1, "lines of container migrate are left out": 1})
		})
	}
}

func TestALogThatNeverEndsHoldsNothingUpForGood(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, hookWith("migrate", "helm.sh/hook-delete-policy: hook-succeeded"))
	p.proxy.On(proxy.Is("get", "pods/log", ""), proxy.Hold())
	deploy := p.deploy("--logs", "all").Start()
	p.Must(deploy.Wait())
	p.wantCounts(deploy.Log(), map[string]int{"did not end within": 1})
	p.AwaitGone("migrate", &batchv1.Job{})
}

func TestWithNoRightToLogsADeploySaysSoOnceAndGoesOn(t *testing.T) {
	t.Parallel()
	for name, denied := range map[string]proxy.Match{"logs": proxy.Is("get", "pods/log", ""), "pods": proxy.Is("", "pods", "")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPipeline(t, hookWith("first", ""), hookWith("second", ""))
			p.proxy.On(denied, proxy.Fail(http.StatusForbidden))
			deploy := p.deploy("--logs", "all").Start()
			p.Must(deploy.Wait())
			p.wantCounts(deploy.Log(), map[string]int{"Warning": 1, "to get pods/log": 1})
		})
	}
}

func TestOneOfTheCrashingPodsIsShownBeforeARollbackRemovesThem(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, webPods)
	p.deploy("--logs", "all").Run()
	p.Must(harness.Equal(p.logs.Hits(), 0))
	p.Pods.CrashLoop(node.Image("web:2"))
	output := p.failure(p.deploy("--logs", "failed", "--set", "tag=2", "--atomic", "--timeout", "8s"))
	p.wantCounts(output, map[string]int{"which has crashed:\n  web | I am web\n": 1, flagHint: 0})
	p.WantHistory("shop", "superseded", "failed", "deployed")
}

func TestAnotherCrashIsShownIfTheNodeHasRemovedTheFirst(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, webPods)
	var requests atomic.Int32
	p.logs.Remove()
	p.serveLogs(0, func(string) string {
		if requests.Add(1) <= 7 { // more than the tries for one crash
			return "unable to retrieve container logs for containerd://dcd6a0a9"
		}
		return "no such table\n"
	})
	p.Pods.CrashLoop(node.Named("web"))
	output := p.failure(p.deploy("--logs", "failed", "--timeout", "20s"))
	p.wantCounts(output, map[string]int{"  web | no such table\n": 1, "unable to retrieve": 0})
}

func TestAnUninstallShowsItsFailedHook(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, jobWith("backup", "helm.sh/hook: pre-delete, helm.sh/hook-delete-policy: hook-failed", ""))
	p.deploy().Run()
	p.Pods.Finish(node.Named("backup"), 1)
	p.wantCounts(p.failure(p.Windvane("uninstall", "shop")), map[string]int{flagHint: 1, "kubectl logs": 0})
	p.wantCounts(p.failure(p.Windvane("uninstall", "shop", "--logs", "failed")), map[string]int{"backup | I am backup\n": 1, flagHint: 0})
}

func TestACommandIsNeverSilentForLong(t *testing.T) {
	t.Parallel()
	p := newPipeline(t, hookWith("migrate", ""))
	p.Pods.Hold(node.Named("migrate"))
	waiting := p.deploy().Start()
	p.AwaitStarts("migrate", 1)
	silent := p.NewProxy("")
	silent.On(proxy.Any, proxy.Hold())
	for want, process := range map[string]*harness.Process{
		"s: [install: pre-hooks] Revision 1 is waiting": waiting,
		"s: [queued] Waiting for":                       p.deploy().Start(),
		"s: still working.":                             p.Through(silent).Windvane("doctor").Start(),
	} {
		p.Eventually("a line with "+want, func() error { return harness.Equal(strings.Contains(process.Log(), want), true) })
	}
}
