package production

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/harness"
)

func TestAKilledRollbackIsCarriedOnAndGoesNoFurther(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	for _, set := range []string{"tag=v1", "tag=v2,migrate=true", "tag=v3"} {
		s.Helm3("upgrade", "--install", "web", s.ChartURL("app", "1.0.0"), "--set", set, "--disable-openapi-validation").Run()
	}
	s.wantFailure(s.Windvane("rollback", "web", "1"), "Job web-migrate in revision 2", "--across-migrations")
	s.wantFailure(s.Windvane("rollback", "web", "9"), "has no revision 9")
	s.wantFailure(s.Windvane("rollback", "web", "last"), "not a number")

	s.Pods.Hold(node.Image("app:v2"))
	first := s.Windvane("rollback", "web").Start()
	s.Eventually("the rollback to be applied", func() error { return harness.Equal(s.image("web"), "app:v2") })
	first.Kill()
	s.Pods.Release(node.Image("app:v2"))
	for range 2 {
		s.Windvane("rollback", "web").Run()
	}
	s.WantHistory("web", "superseded", "superseded", "superseded", "deployed")
	s.Must(harness.Equal(s.History("web")[3].Info.Description, "Rollback to 2"))
	s.Must(holdsAll(s.Helm3("get", "values", "web").Run(), "tag: v2"))
	s.WantStarts("web-migrate", 1)
	s.Windvane("status", "web", "--wait").Run()

	s.Helm3("rollback", "web", "3").Run()
	var history struct {
		Revisions []struct {
			Causes []string
			Hooks  []struct{ Name string }
		}
	}
	s.Must(json.Unmarshal([]byte(s.Windvane("history", "web", "-o", "json").Run()), &history))
	s.Must(harness.Equal(fmt.Sprint(history.Revisions), "[{[install] []} {[values] [{web-migrate}]} {[values] []} {[rollback to 2] []} {[rollback to 3] []}]"))
}

func TestARollbackInAnotherNamespaceUsesOnlyRecordsThatAreUnchanged(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	target := s.neighbour()
	options := harness.ControllerOptions{AlsoWatch: []string{target.Namespace}}
	c := s.StartControllerWith(options)
	for _, message := range []string{"one", "two", "three"} {
		s.app("web", "targetNamespace: "+target.Namespace, "values: {message: "+message+"}")
		s.AwaitReady("web")
	}
	c.Kill()
	second := target.History("web")[1].Secret
	target.SetPayload(&second, []byte(strings.ReplaceAll(string(target.Payload(&second)), "two", "forged")))
	s.Must(s.Client.Update(t.Context(), &second))
	s.StartControllerWith(options)

	s.wantFailure(s.Windvane("rollback", "web"), "nobody has changed the record of revision 2")
	s.AwaitReady("web")
	s.Must(holdsAll(s.Windvane("rollback", "web", "1").Run(), "Rolled back to revision 1, as revision 4"))
	target.wantData("web", "message", "one")
	s.Windvane("rollback", "web").Run()

	s.Windvane("suspend", "--all").Run()
	s.Windvane("resume", "--all").Run()
	s.AwaitStalled("web", "RolledBack")
	s.app("web", "targetNamespace: "+target.Namespace, "values: {message: four}")
	s.AwaitReady("web")
	target.WantHistory("web", "superseded", "superseded", "superseded", "superseded", "deployed")
}

func TestAHoldOutlastsHelmTestAndTheEndOfAFreeze(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	c := s.StartController()
	for _, values := range []string{"{message: good}", "{message: bad, migrate: true}"} {
		for _, name := range []string{"tested", "frozen"} {
			s.app(name, "values: "+values)
			s.AwaitReady(name)
		}
	}
	s.Windvane("rollback", "tested", "--across-migrations").Run()
	s.Helm3("test", "tested").Run()
	s.Windvane("suspend", "--all").Run()
	s.Windvane("rollback", "frozen", "--across-migrations").Run()
	c.Kill()
	s.Windvane("resume", "--all").Run()
	s.StartController()
	for _, name := range []string{"tested", "frozen"} {
		s.AwaitStalled(name, "Rolled back to revision 1, as revision 3", "windvane resume "+name)
		s.WantHistory(name, "superseded", "superseded", "deployed")
		s.WantStarts(name+"-migrate", 1)
	}

	s.app("frozen", "values: {message: mended}")
	s.awaitData("frozen", "message", "mended")
	s.app("tested", neverOpen, "values: {message: bad, migrate: true}")
	s.Windvane("resume", "tested").Run()
	s.awaitPlan("tested", "OutsideWindow")
	s.Must(holdsAll(s.Windvane("rollback", "tested", "1", "--across-migrations").Run(), "as revision 4"))
	s.Windvane("resume", "tested").Run()
	s.awaitPlan("tested", "as revision 5")
	s.Must(holdsAll(s.Windvane("rollback", "tested", "--across-migrations").Run(), "Rolled back to revision 1, as revision 5"))
}

func TestHistoryNamesTheSourceAndRevisionsAreComparedMasked(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.Publish("app", "1.1.0", s.ReadChart("testdata/app").With(chartrepo.Files{"templates/more.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: more}}"}))
	s.StartController()
	const from = "valuesFrom: [{kind: Secret, name: db, key: password, targetPath: message}]"
	s.secret("db", "password", "first-password")
	s.app("web", from)
	s.AwaitReady("web")
	s.secret("db", "password", "second-password")
	s.AwaitHistory("web", "superseded", "deployed")
	s.Kubectl("annotate", "release", "web", "kubernetes.io/change-cause=pipeline 17").Run()
	s.Apply(s.ReleaseOfYAML("web", "app", "1.1.0", from))
	s.AwaitReady("web")

	history := strings.Split(s.Windvane("history", "web").Run(), "Revision ")
	s.Must(holdsAll(history[2], "cause:       values from Secret db\n"))
	s.Must(holdsAll(history[3], "cause:       chart 1.1.0\n", "(pipeline 17)"))
	output, _ := s.Windvane("diff", "web", "--from", "1").Try()
	s.Must(holdsAll(output, "*** (before)", "*** (after)", "+  version: 1.1.0", "1 new, 1 changed, 0 gone"))
	if strings.Contains(history[2], "asked by") || strings.Contains(output, "-password") {
		t.Errorf("a Secret's change has an asker, or its data shows:\n%s\n%s", history[2], output)
	}
	s.Must(holdsAll(s.Windvane("diff", "web", "--from", "3", "--to", "3").Run(), "0 new, 0 changed"))
	s.wantFailure(s.Windvane("diff", "web", "--from", "7"), "no revision 7")

	s.Windvane("suspend", "web").Run()
	s.Helm3("upgrade", "web", s.ChartURL("app", "1.0.0"), "--reuse-values", "--history-max", "1", "--disable-openapi-validation").Run()
	s.Helm3("upgrade", "web", s.ChartURL("app", "1.0.0"), "--set", "message=plain", "--history-max", "2", "--disable-openapi-validation").Run()
	if output, _ = s.Windvane("diff", "web", "--from", "4").Try(); !strings.Contains(output, "1 changed") || strings.Contains(output, "-password") {
		t.Errorf("between two of Helm's revisions, the diff is:\n%s", output)
	}
}
