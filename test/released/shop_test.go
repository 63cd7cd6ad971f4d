package released_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

var hooks = []string{"migrate", "announce", "undo", "backup"}

// shop is the release of one sample.
type shop struct {
	*harness.Scenario
	moment
	t         *testing.T
	byCommand bool
	// process is the controller or the command, and proxy its way to the API server.
	process *harness.Process
	proxy   *proxy.Proxy
}

func (s *shop) command(args ...string) harness.Command {
	command := s.Through(s.proxy).Windvane(args...)
	command.Cmd.Env = append(command.Cmd.Env, "BUILD_URL=https://ci.example.com/1") // or a journal names the host
	return command
}

// begin asks for the goal.
func (s *shop) begin() {
	switch {
	case s.byCommand && s.goal == uninstall:
		s.process = s.command("uninstall", "shop").Start()
	case s.byCommand:
		s.process = s.command("deploy", "shop", s.ChartURL("shop", "1.0.0"), "--set=tag=v2", fmt.Sprint("--atomic=", s.goal == rollback)).Start()
	case s.goal == uninstall:
		s.Delete("shop", harness.Release())
	case s.goal == rollback:
		s.Apply(s.ReleaseYAML("shop", "1.0.0", "values: {tag: v2}", "onFailure: Rollback"))
	default:
		s.Apply(s.ReleaseYAML("shop", "1.0.0", "values: {tag: v2}"))
	}
}

// beginUntil returns while a hook runs.
func (s *shop) beginUntil(hook string) {
	s.Pods.Hold(node.Named(hook))
	s.begin()
	s.AwaitStarts(hook, 1)
}

func (s *shop) beginUntilWaiting() {
	s.Pods.Hold(node.Image("shop:v2"))
	s.begin()
	s.Eventually("the wait to be journalled", func() error {
		if history := s.History("shop"); len(history) < 2 || !strings.Contains(history[1].Secret.Annotations[journalAnnotation], `"phase":"wait"`) {
			return errors.New("it is not")
		}
		return nil
	})
}

func (s *shop) failMigration() { s.Pods.Finish(node.Named("migrate"), 1) }

// awaitEnd waits until the process has done all that it will do.
func (s *shop) awaitEnd() {
	fails := s.goal == rollback || (s.goal == retriedUpgrade && *recordAs != "")
	switch {
	case s.byCommand:
		s.Must(harness.Equal(s.process.Wait() != nil, fails))
	case s.goal == uninstall:
		s.AwaitGone("shop", harness.Release())
	case s.goal == rollback:
		s.AwaitStalled("shop", "RolledBack")
	case fails:
		s.AwaitStalled("shop", "HookFailed")
	default:
		s.AwaitHistory("shop", "superseded", "deployed")
		s.AwaitReady("shop")
	}
}

// uids names the objects that must not be replaced. Only a migration that has failed is made again.
func (s *shop) uids() (uids [3]types.UID) {
	uids[0], uids[1] = s.UID("settings", &corev1.ConfigMap{}), s.UID("web", &appsv1.Deployment{})
	if s.goal == upgrade || s.goal == rollback {
		uids[2] = s.UID("migrate", &batchv1.Job{})
	}
	return uids
}

func (s *shop) image() string {
	var web appsv1.Deployment
	s.Get("web", &web)
	return web.Spec.Template.Spec.Containers[0].Image
}
