package production

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

const (
	always = "approval: Always"
	// neverOpen is a window that only a test on 29 February could meet.
	neverOpen = `windows: [{schedule: "0 0 29 2 *", duration: 1m}]`
)

// awaitPlan returns the digest of the plan that waits with these texts in its status.
func (s *scenario) awaitPlan(name string, texts ...string) string {
	s.t.Helper()
	s.awaitNotReady(name, append(texts, "Plan ")...)
	return s.release(name).Status.Plan.Digest
}

// wantFailure runs a command that must fail with every text.
func (s *scenario) wantFailure(command harness.Command, texts ...string) {
	s.t.Helper()
	output, err := command.Try()
	if err == nil {
		s.t.Fatalf("it succeeded, with %s", output)
	}
	s.Must(holdsAll(output+err.Error(), texts...))
}

func TestAWaitingPlanSendsNoRequestAndLeavesHelmFree(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	c := s.StartController()
	s.app("web", "values: {tag: v1}")
	s.AwaitReady("web")
	s.app("web", always, neverOpen, "values: {tag: v2, migrate: true}")
	first := s.awaitPlan("web", "AwaitingApproval")
	if plan := s.release("web").Status.Plan; len(plan.Risks) != 1 || plan.NextWindow.UTC().Format("01-02") != "02-29" {
		t.Errorf("the plan is %+v", plan)
	}
	s.awaitSilence(c.Proxy, proxy.Any, 12*time.Second)

	s.Helm3("upgrade", "web", s.ChartURL("app", "1.0.0"), "--set", "tag=by-hand", "--disable-openapi-validation").Run()
	second := s.awaitPlan("web", "as revision 3")
	s.wantFailure(s.Windvane("approve", "web", first), "is "+second+", and not "+first)
	s.wantFailure(s.Windvane("approve", "web", "latest"), "not a plan's digest")
	s.Must(harness.Equal(s.image("web"), "app:by-hand"))
	s.WantStarts("web-migrate", 0)

	s.Windvane("approve", "web", second, "--now").Run()
	s.AwaitReady("web")
	s.Must(harness.Equal(s.image("web"), "app:v2"))
	s.Must(harness.Equal(s.release("web").Status.Plan, nil))
}

func TestAnApprovalCanComeWithTheChangeThatItApproves(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.publishApp("app", chartrepo.Files{"templates/secret.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: {{ randAlphaNum 20 | quote }}}}"})
	s.StartController()
	s.app("web")
	s.AwaitReady("web")

	output, _ := s.Windvane("diff", s.WriteFile("web.yaml", releaseYAML("name: web", s.appChart(), always, "values: {message: new}"))).Try()
	_, digest, _ := strings.Cut(strings.TrimSpace(output), "plan: ")
	s.Apply(releaseYAML(fmt.Sprintf("name: web, annotations: {windvane.dev/approved: %q}", digest), s.appChart(), always, "values: {message: new}"))
	s.AwaitReady("web")
	s.wantData("web", "message", "new")
	s.Must(holdsAll(s.Windvane("history", "web").Run(), "cause:       values from spec.values", "approved by: ", "plan:        "+digest))
}

func TestABadWindowOrAnnotationIsNamedAndStartsNothing(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.StartController()
	s.app("web")
	s.AwaitReady("web")
	for _, c := range []struct{ annotations, spec, cause string }{
		{"", `windows: [{schedule: "0 25 * * *", duration: 1h}]`, `spec.windows[0]: the schedule "0 25 * * *"`},
		{"", `windows: [{schedule: "0 2 * * *", duration: 1h, timeZone: Mars/Olympus}]`, `the time zone "Mars/Olympus" is not known`},
		{"windvane.dev/approval: Allways", "", `"Allways" is not Never, Risky or Always`},
		{`windvane.dev/windows: "[{schedule: '0 2 * * *', lasts: 1h}]"`, "", `unknown field "lasts"`},
		{`windvane.dev/depends-on: "staging"`, "", "windvane.dev/depends-on"},
		{"windvane.dev/ready-for: ten", "", "windvane.dev/ready-for"},
	} {
		s.Apply(releaseYAML("name: web, annotations: {"+c.annotations+"}", s.appChart(), c.spec, "values: {message: new}"))
		s.AwaitStalled("web", "InvalidSpec", c.cause)
	}
	s.Apply(releaseYAML("name: web, annotations: {windvane.dev/approved: 'yes'}", s.appChart(), always, "values: {message: new}"))
	s.awaitEvent("InvalidAnnotation", "not a plan's digest")
	s.awaitPlan("web", "AwaitingApproval")
	s.WantHistory("web", "deployed")
	s.wantData("web", "message", "hello")
}

func TestTheChartsPolicyKeepsApprovingToThoseWithTheVerb(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.Apply(s.helmChart("template", commonValues+"approvals: {restrict: true}\nwatchNamespaces: ["+s.Namespace+"]", "-s", "templates/approvals.yaml").Run())
	s.Kubectl("create", "clusterrole", s.Namespace, "--verb=get,list,create,patch", "--resource=releases.windvane.dev").Run()
	s.account("editor", s.Namespace)
	s.account("approver", s.Namespace+":windvane:approver")
	editor, approver := s.Through(s.NewProxy("editor")), s.Through(s.NewProxy("approver"))
	s.StartController()
	s.app("free")
	s.app("web", always, neverOpen)
	digest := s.awaitPlan("web")

	patch := func(as *harness.Scenario, name, text string) harness.Command {
		return as.Kubectl("patch", "release", name, "--dry-run=server", "--type=merge", "-p", text)
	}
	s.Eventually("the policy to be in force", func() error {
		_, err := patch(editor, "web", `{"spec":{"approval":"Risky"}}`).Try()
		return holdsAll(fmt.Sprint(err), "the verb approve")
	})
	for _, text := range []string{
		`{"spec":{"approval":null}}`, `{"spec":{"windows":null}}`, `{"spec":{"windows":[{"schedule":"* * * * *","duration":"1h"}]}}`,
		`{"metadata":{"annotations":{"windvane.dev/rollback":"1 from 2"}}}`, `{"metadata":{"annotations":{"windvane.dev/approved":"` + digest + `"}}}`,
	} {
		s.wantFailure(patch(editor, "web", text), "the verb approve")
		patch(approver, "web", text).Run()
	}
	patch(editor, "web", `{"spec":{"values":{"message":"new"}}}`).Run()
	patch(editor, "free", `{"metadata":{"annotations":{"windvane.dev/rollback":"1 from 2"}},"spec":{"approval":"Risky"}}`).Run()
	for _, signed := range []string{" by bob", `\tby\tbob`} {
		s.wantFailure(patch(approver, "web", `{"metadata":{"annotations":{"windvane.dev/approved":"`+digest+signed+`"}}}`), "your own name")
	}
	s.wantFailure(editor.Windvane("approve", "web", digest, "--now"), "the verb approve")

	approver.Windvane("approve", "web", digest, "--now").Run()
	s.AwaitReady("web")
	s.Must(holdsAll(s.Windvane("history", "web").Run(), "approved by: system:serviceaccount:"+s.Namespace+":approver"))
	s.Delete("web", harness.Release())
	s.AwaitGone("web", harness.Release())
}

func TestADeployCarriesOutTheNamedPlanOrNothing(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	chart := s.ChartURL("app", "1.0.0")
	s.Windvane("deploy", "web", chart).Run()
	output, _ := s.Windvane("diff", "web", chart, "--set", "message=new").Try()
	_, digest, _ := strings.Cut(strings.TrimSpace(output), "plan: ")

	s.wantFailure(s.Windvane("deploy", "web", chart, "--set", "message=other", "--plan", digest), "Nothing was changed", "and not "+digest)
	s.wantFailure(s.Windvane("deploy", "web", chart, "--set", "message=other", "--plan", ""), "not a plan's digest")
	s.WantHistory("web", "deployed")
	for range 2 {
		s.Windvane("deploy", "web", chart, "--set", "message=new", "--plan", digest).Run()
	}
	s.WantHistory("web", "superseded", "deployed")
	s.wantData("web", "message", "new")
}

func TestManyReleasesAreSuspendedAndResumedAtOnce(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.StartController()
	for name, tier := range map[string]string{"a": "web", "b": "web", "c": "db"} {
		s.Apply(releaseYAML("name: "+name+", labels: {tier: "+tier+"}", s.appChart()))
		s.AwaitReady(name)
	}
	suspended := func() string {
		return fmt.Sprint(s.release("a").Spec.Suspend, s.release("b").Spec.Suspend, s.release("c").Spec.Suspend)
	}
	s.Windvane("suspend", "-l", "tier=web").Run()
	s.Must(harness.Equal(suspended(), "true true false"))
	s.Windvane("suspend", "--all").Run()
	s.Windvane("resume", "-l", "tier in (db)").Run()
	s.Must(harness.Equal(suspended(), "true true false"))
	s.wantFailure(s.Windvane("resume", "-l", "tier=none"), "no object")
	s.wantFailure(s.Windvane("resume", "a", "--all"), "either one NAME")
	s.Delete("a", &corev1.ConfigMap{})
	s.Windvane("resume", "--all").Run()
	s.awaitData("a", "message", "hello")
}
