package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/harness"
)

const (
	// asOperator makes the test binary run main, which saves building a second program.
	asOperator = "DJANGO_OPERATOR_TEST_MAIN"
	apps       = 6
	rounds     = 3
	password   = "example-password"
)

var suite = harness.Suite{ClusterOnly: true}

func TestMain(m *testing.M) {
	if os.Getenv(asOperator) != "" {
		main()
		return
	}
	os.Exit(suite.Run(m))
}

type site struct {
	*harness.Scenario
	operators []*harness.Process
}

func TestRapidEditsAndKillsRunEachMigrationOnce(t *testing.T) {
	s := &site{Scenario: suite.Scenario(t)}
	s.Must(s.Sandbox.InstallCRDs(t.Context(), s.read("config/django.example.com_djangoapps.yaml")))
	s.Apply(s.read("config/role.yaml"))
	s.Kubectl("create", "clusterrolebinding", "django-operator", "--clusterrole=django-operator", "--serviceaccount="+s.Namespace+":default").Run()
	s.restart()
	s.Apply(s.read("sample.yaml"))

	for round := range rounds {
		// The kill finds app0 in the middle of a migration, and the others anywhere.
		held := fmt.Sprintf("app0-migrate-%d", round+1)
		s.Pods.Hold(node.Named(held))
		s.setImage(0, fmt.Sprint("site:", round))
		for edit := range 4 {
			for app := 1; app < apps; app++ {
				s.setImage(app, fmt.Sprintf("site:%d.%d", round, edit))
			}
		}
		s.AwaitStarts(held, 1)
		s.restart()
		s.Pods.Release(node.Named(held))
	}

	s.AwaitCondition("blog", djangoApp(), "Ready", metav1.ConditionTrue)
	for app := range apps {
		s.checkSettled(t, fmt.Sprint("app", app))
	}
	for name, starts := range s.Pods.StartsByName() {
		if strings.Contains(name, "-migrate-") && starts != 1 {
			t.Errorf("%s ran %d times", name, starts)
		}
	}
	said := []string{s.Kubectl("get", "events,djangoapps", "--output=yaml").Run()}
	for _, operator := range s.operators {
		said = append(said, operator.Log())
	}
	for _, unwanted := range []string{"another operation", "OtherOperationInProgress", password} {
		if strings.Contains(strings.Join(said, "\n"), unwanted) {
			t.Errorf("%q shows in a log, an event or a status", unwanted)
		}
	}
}

func (s *site) checkSettled(t *testing.T, name string) {
	t.Helper()
	app := djangoApp()
	s.AwaitCondition(name, app, "Ready", metav1.ConditionTrue)
	image, migratedTo := app.Object["spec"].(map[string]any)["image"], app.Object["status"].(map[string]any)["migratedTo"]
	history := s.History(name)
	last := history[len(history)-1]
	if last.Info.Status != "deployed" || last.Values["image"] != image || migratedTo != image {
		t.Errorf("%s wants %v, but is migrated to %v and has %v %s", name, image, migratedTo, last.Values["image"], last.Info.Status)
	}
	s.WantStarts(fmt.Sprintf("%s-migrate-%d", name, last.Version), 1)
}

func (s *site) restart() {
	if len(s.operators) > 0 {
		s.operators[len(s.operators)-1].Kill()
	}
	self, err := os.Executable()
	s.Must(err)
	command := s.Through(s.NewProxy("default")).Program(self)
	command.Cmd.Env = append(command.Cmd.Env, asOperator+"=1")
	s.operators = append(s.operators, command.Start())
}

func (s *site) setImage(app int, image string) {
	s.Apply(fmt.Sprintf("apiVersion: django.example.com/v1\nkind: DjangoApp\nmetadata: {name: app%d}\nspec: {image: %q, databaseSecret: blog-database}", app, image))
}

func (s *site) read(path string) string {
	text, err := os.ReadFile(path)
	s.Must(err)
	return string(text)
}

func djangoApp() *unstructured.Unstructured {
	return harness.Kind("django.example.com/v1", "DjangoApp")
}
