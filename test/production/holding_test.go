package production

import (
	"fmt"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

const (
	oneTry     = `restartPolicy: Never, containers: [{name: work, image: work, env: [{name: A, value: a}]}]`
	atInstall  = `annotations: {helm.sh/hook: pre-install}`
	goesAtOnce = `annotations: {helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded}`
	inAQueue   = `labels: {kueue.x-k8s.io/queue-name: default}`
	suspending = `{"op": "add", "path": "/spec/suspend", "value": true}`
	labelling  = `{"op": "add", "path": "/metadata/labels/kueue.x-k8s.io~1queue-name", "value": "default"}`
	notHeld    = "cannot be held back"
)

// jobOf and podOf are named after the release. metadata and spec are more entries for those maps.
func jobOf(name, metadata, spec string) string {
	return fmt.Sprintf(`{apiVersion: batch/v1, kind: Job, metadata: {name: "{{ .Release.Name }}-%s", %s}, spec: {backoffLimit: 0, template: {spec: {%s} }, %s} }`, name, metadata, oneTry, spec)
}

func podOf(name, metadata string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: "{{ .Release.Name }}-%s", %s}, spec: {%s} }`, name, metadata, oneTry)
}

// deployOf publishes a chart called shop, and returns the command that deploys it.
func (s *scenario) deployOf(templates ...string) []string {
	s.Publish("shop", "1.0.0", chartrepo.Files{"templates/all.yaml": strings.Join(templates, "\n---\n")})
	return []string{"deploy", "shop", s.ChartURL("shop", "1.0.0")}
}

// forbid puts a ValidatingAdmissionPolicy in force against the Jobs and Pods, as they are sent, that a CEL expression picks.
func (s *scenario) forbid(expression string) {
	s.t.Helper()
	s.Apply(fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: ["", batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, pods]}]
  validations: [{expression: "object.metadata.name != 'probe' && !(%[2]s)", message: not here}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec:
  policyName: %[1]s
  validationActions: [Deny]
  matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}}`, s.Namespace, expression))
	s.Eventually("the policy to hold", func() error {
		probe := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "probe", Image: "probe"}}}}
		probe.Namespace, probe.Name = s.Namespace, "probe"
		return harness.Equal(strings.Contains(fmt.Sprint(s.Client.Create(s.t.Context(), probe, client.DryRunAll)), "not here"), true)
	})
}

func forbidHolding(s *scenario) {
	s.forbid("(has(object.spec.suspend) && object.spec.suspend) || has(object.spec.schedulingGates)")
}

func demandTTL(s *scenario) {
	s.forbid("object.kind == 'Job' && !has(object.spec.ttlSecondsAfterFinished)")
}

// appendToJobs is a Kyverno rule with a JSON patch, which runs on an update too.
func appendToJobs(s *scenario) {
	s.mutate("jobs", `[{"op": "add", "path": "/spec/template/spec/containers/0/env/-", "value": {"name": "PROXY", "value": "none"}}]`)
}

// mutateNewJobs is Kueue's webhook, for the Jobs whose names end so.
func (s *scenario) mutateNewJobs(suffix string, patches ...string) {
	s.admit("jobs", func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
		if request.Operation != admissionv1.Create || !strings.HasSuffix(request.Name, suffix) {
			return admissionv1.AdmissionResponse{Allowed: true}
		}
		return admissionv1.AdmissionResponse{Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch), Patch: []byte("[" + strings.Join(patches, ",") + "]")}
	})
}

func (s *scenario) wantSaid(p *harness.Process, text string, times int) {
	s.t.Helper()
	if got := strings.Count(p.Log(), text); got != times {
		s.t.Fatalf("%q was said %d times, want %d", text, got, times)
	}
}

// ttlOf is -1 for a Job with none.
func (s *scenario) ttlOf(name string) int {
	s.t.Helper()
	var job batchv1.Job
	if s.Get(name, &job); job.Spec.TTLSecondsAfterFinished == nil {
		return -1
	}
	return int(*job.Spec.TTLSecondsAfterFinished)
}

func TestHoldingHooksTakesOneQuestionForAllOfThem(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	p := s.NewProxy("")
	deploy := s.Through(p).Windvane(s.deployOf(jobOf("a", atInstall, ""), jobOf("b", atInstall, ""))...).Start()
	s.Must(deploy.Wait())
	s.wantSaid(deploy, notHeld, 0)
	isReview := func(r proxy.Request) bool { return r.Group == "authorization.k8s.io" }
	var sent []string
	for _, r := range p.Requests(func(r proxy.Request) bool { return (r.DryRun || proxy.Writes(r)) && !isReview(r) }) {
		sent = append(sent, r.Verb+" "+r.Resource)
	}
	if reviews := len(p.Requests(isReview)); reviews > 1 {
		t.Errorf("%d access reviews, want at most the one for watching the hooks' Pods", reviews)
	}
	const preflight = "create jobs, create jobs, "
	const hook = "create jobs, patch secrets, patch jobs, patch secrets, "
	s.Must(harness.Equal(strings.Join(sent, ", "), preflight+"create secrets, patch jobs, "+hook+hook+"patch secrets, patch secrets"))
}

func TestAQueuedJobIsLeftForItsQueueToStart(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		labels, suffix string
		patches        []string
	}{
		"the chart's label":         {inAQueue, "migrate", []string{suspending}},
		"a default queue":           {"", "", []string{suspending, labelling}},
		"no label":                  {"", "", []string{suspending}},
		"a label for one Job alone": {"", "migrate", []string{suspending, labelling}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t)
			s.mutateNewJobs(c.suffix, c.patches...)
			deploy := s.Windvane(s.deployOf(jobOf("first", atInstall, ""), jobOf("migrate", atInstall+", "+c.labels, "ttlSecondsAfterFinished: 600"))...).Start()
			admit := func(job string) {
				s.Eventually(job+" to be waited for", func() error {
					return harness.Equal(strings.Contains(deploy.Log(), job+": it is suspended"), true)
				})
				s.WantStarts(job, 0)
				s.Patch(job, &batchv1.Job{}, `{"spec": {"suspend": false}}`)
			}
			if c.suffix == "" {
				admit("shop-first")
			}
			admit("shop-migrate")
			s.Must(deploy.Wait())
			s.WantStarts("shop-migrate", 1)
			s.wantSaid(deploy, notHeld, 1)
			s.Must(harness.Equal(s.ttlOf("shop-migrate"), 600))
		})
	}
}

func TestAHookThatCannotBeHeldRunsAsWithHelm(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		obstruct func(*scenario)
		why      string
		ttl      int
	}{
		"a policy against holding": {forbidHolding, "not here", 30},
		"a policy that wants TTLs": {demandTTL, "not here", 60},
		"a policy on short TTLs": {func(s *scenario) {
			s.forbid("object.kind == 'Job' && object.spec.?ttlSecondsAfterFinished.orValue(99) > 30")
		}, "not here", 30},
		"a mutation of updates": {appendToJobs, "field is immutable", 60},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t)
			c.obstruct(s)
			const ttl = "ttlSecondsAfterFinished: 30"
			deploy := s.Windvane(s.deployOf(jobOf("a", atInstall, ttl), podOf("b", atInstall), jobOf("c", atInstall, ttl))...).Start()
			s.Must(deploy.Wait())
			s.Must(harness.Equal(s.ttlOf("shop-c"), c.ttl))
			for _, hook := range []string{"shop-a", "shop-b", "shop-c"} {
				s.WantStarts(hook, 1)
			}
			s.wantSaid(deploy, notHeld, 1)
			s.wantSaid(deploy, c.why, 1)
			s.wantSaid(deploy, "Warning", 0)
		})
	}
}

func TestAHookThatIsRefusedInEveryFormFailsAndRunsOnceItIsAllowed(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.forbid("object.kind == 'Job'")
	command := append(s.deployOf(jobOf("migrate", atInstall, "ttlSecondsAfterFinished: 0")), "--preflight=false")
	deploy := s.Windvane(command...).Start()
	s.Must(harness.Equal(deploy.Wait() != nil, true))
	s.wantSaid(deploy, "shop-migrate was refused", 1)
	s.Must(harness.Equal(s.History("shop")[0].Hooks[0].LastRun.Phase, "Failed"))
	s.wantSaid(deploy, notHeld, 0)

	s.Delete(s.Namespace, harness.Kind("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding"))
	s.Eventually("a deploy to succeed", func() error { _, err := s.Windvane(command...).Try(); return err })
	s.WantStarts("shop-migrate", 1)
	s.WantHistory("shop", "deployed")
}

func TestAJobOfTheManifestIsMadeOnceWhateverPoliciesDoToItsTTL(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		obstruct      func(*scenario)
		ttl, warnings int
	}{"a policy that wants TTLs": {demandTTL, 600, 0}, "a mutation of updates": {appendToJobs, -1, 1}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t)
			c.obstruct(s)
			command := append(s.deployOf(jobOf("long", "", "ttlSecondsAfterFinished: 600"), jobOf("short", "", "ttlSecondsAfterFinished: 0"),
				podOf("after", "annotations: {helm.sh/hook: post-install, sandbox.windvane.dev/run-for: 2s}")), "--wait-for-jobs")
			deploy := s.Windvane(command...).Start()
			s.Must(deploy.Wait())
			s.AwaitGone("shop-short", &batchv1.Job{})
			s.wantSaid(deploy, "will not expire", c.warnings)
			s.Windvane(command...).Run()
			s.Must(harness.Equal(s.ttlOf("shop-long"), c.ttl))
			s.WantStarts("shop-long", 1)
			s.WantStarts("shop-short", 1)
			s.WantHistory("shop", "deployed")
		})
	}
}

func TestAHookThatIsRefusedItsTTLFailsNothing(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.forbid("object.kind == 'Job' && has(object.spec.ttlSecondsAfterFinished)")
	deploy := s.Windvane(s.deployOf(jobOf("long", atInstall, "ttlSecondsAfterFinished: 600"), jobOf("short", atInstall, "ttlSecondsAfterFinished: 0"))...).Start()
	s.Must(deploy.Wait())
	s.wantSaid(deploy, "shop-long will not expire", 1)
	s.AwaitGone("shop-short", &batchv1.Job{})
}

func ofHookOrRecord(r proxy.Request) bool {
	return proxy.Writes(r) && (r.Resource == "jobs" || r.Resource == "pods" || r.Resource == "secrets")
}

func TestAHookThatCannotBeHeldRunsOnceAcrossAKillAtEachWrite(t *testing.T) {
	t.Parallel()
	job := jobOf("migrate", goesAtOnce, "ttlSecondsAfterFinished: 0")
	for name, c := range map[string]struct {
		obstruct func(*scenario)
		hook     string
	}{
		"a policy against suspended Jobs": {forbidHolding, job},
		"a policy against gates":          {forbidHolding, podOf("migrate", goesAtOnce)},
		"a policy that wants TTLs":        {demandTTL, job},
		"a mutation of updates":           {appendToJobs, job},
		"a mutation of a Pod's updates": {func(s *scenario) {
			s.mutate("pods", `[{"op": "add", "path": "/spec/containers/0/env/-", "value": {"name": "PROXY", "value": "none"}}]`)
		}, podOf("migrate", goesAtOnce)},
		"a queue that admits at once": {func(s *scenario) { s.mutateNewJobs("", labelling) }, job},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t)
			c.obstruct(s)
			s.deployOf(c.hook)
			for n, killed := 1, true; killed; n++ {
				killed = s.installAcrossAKill(n)
			}
		})
	}
}

// installAcrossAKill installs a release of its own, and reports whether that took n writes.
func (s *scenario) installAcrossAKill(n int) (killed bool) {
	name, p := fmt.Sprint("write", n), s.NewProxy("")
	crash := p.On(proxy.Nth(n, ofHookOrRecord), proxy.CutAfter())
	controller := s.StartControllerWith(harness.ControllerOptions{Proxy: p})
	s.Apply(s.ReleaseOfYAML(name, "shop", "1.0.0"))
	s.Eventually("the kill, or the end", func() error {
		if _, err := s.Condition(name, harness.Release(), "Ready", "True"); crash.Hits() == 0 {
			return err
		}
		return nil
	})
	controller.Kill()
	var job batchv1.Job
	s.Eventually("a Job that may run to end", func() error {
		return harness.Equal(s.Exists(name+"-migrate", &job) && !*job.Spec.Suspend && job.Status.CompletionTime == nil, false)
	})
	controller = s.StartController()
	s.AwaitReady(name)
	controller.Kill()
	s.WantStarts(name+"-migrate", 1)
	s.WantHistory(name, "deployed")
	s.Must(harness.Equal(s.History(name)[0].Hooks[0].LastRun.Phase, "Succeeded"))
	if crash.Hits() == 0 && len(p.Requests(ofHookOrRecord)) < 6 {
		s.t.Fatalf("there were only these writes: %v", p.Requests(ofHookOrRecord))
	}
	return crash.Hits() > 0
}

// killAtCreation kills a deploy just as it has created a Job that is not suspended and holds a text.
func (s *scenario) killAtCreation(command []string, text string) {
	p := s.NewProxy("")
	crash := p.On(func(r proxy.Request) bool {
		body := string(r.Body)
		return proxy.Writes(r) && r.Resource == "jobs" && strings.Contains(body, text) && !strings.Contains(body, `"suspend"`)
	}, proxy.CutAfter())
	deploy := s.Through(p).Windvane(command...).Start()
	s.AwaitHit(crash)
	deploy.Kill()
}

func TestNewInputsWaitForAHookThatWasCreatedJustBeforeAKill(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	forbidHolding(s)
	s.Pods.Hold(node.Named("shop-old"))
	command := s.deployOf(jobOf(`{{ .Values.name | default "old" }}`, atInstall, ""))
	s.killAtCreation(command, "")
	deploy := s.Windvane(append(command, "--set", "name=new")...).Start()
	s.Eventually("the deploy to wait, or to end", func() error {
		return harness.Equal(strings.Contains(deploy.Log(), "hook Job "+s.Namespace+"/shop-old") || !deploy.Running(), true)
	})
	s.WantStarts("shop-new", 0)
	s.Pods.Release(node.Named("shop-old"))
	s.Must(deploy.Wait())
	s.Must(harness.Equal(s.History("shop")[0].Hooks[0].LastRun.Phase, "Succeeded"))
}

func TestAHookThatItsTTLMayHaveRemovedUnseenIsNotRunAgainUnasked(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.forbid("object.kind == 'Job' && object.spec.?ttlSecondsAfterFinished.orValue(99) > 1")
	command := s.deployOf(jobOf("migrate", atInstall, "ttlSecondsAfterFinished: 1"))
	s.killAtCreation(command, `"ttlSecondsAfterFinished":1}`)
	s.AwaitStarts("shop-migrate", 1)
	s.AwaitGone("shop-migrate", &batchv1.Job{})
	deploy := s.Windvane(command...).Start()
	s.Must(harness.Equal(deploy.Wait() != nil, true))
	s.wantSaid(deploy, "before its outcome was known", 1)
	s.WantStarts("shop-migrate", 1)
	s.Windvane("retry", "shop").Start()
	s.AwaitStarts("shop-migrate", 2)
}

func TestWhatAQueueChangesToStartAJobOfTheManifestIsNoDrift(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.Pods.Hold(node.Named("shop-work"))
	job := strings.Replace(jobOf("work", inAQueue, "suspend: true, ttlSecondsAfterFinished: 600"), "restartPolicy", "tolerations: [{key: own, operator: Exists}], restartPolicy", 1)
	s.deployOf(job, `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: b} }`)
	controller := s.StartController()
	s.Apply(s.ReleaseYAML("shop", "1.0.0"))
	s.AwaitReady("shop")
	writes := func() int {
		return len(controller.Proxy.Requests(func(r proxy.Request) bool { return proxy.Writes(r) && r.Resource == "jobs" }))
	}
	before := writes()

	s.Patch("shop-work", &batchv1.Job{}, `{"spec": {"suspend": false,
		"template": {"spec": {"tolerations": [{"key": "own", "operator": "Exists"}, {"key": "spot", "operator": "Exists"}]}}}}`)
	s.AwaitStarts("shop-work", 1)
	s.Delete("settings", &corev1.ConfigMap{})
	s.Await("settings", &corev1.ConfigMap{})
	s.AwaitReady("shop")
	s.Consistently("the writes to the Job", 2*time.Second, func() error { return harness.Equal(writes(), before) })
	s.wantSaid(controller.Process, "Job "+s.Namespace+"/shop-work", 0)
}
