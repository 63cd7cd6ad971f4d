package operator

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/operator"
)

// diary notes the calls of callbacks.
type diary struct {
	mu    sync.Mutex
	calls []string
}

func (d *diary) note(what string) operator.Callback[*app] {
	return func(_ context.Context, _ *app, op operation) error {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.calls = append(d.calls, fmt.Sprint(what, " ", op.Action, " ", op.Revision))
		return nil
	}
}

func (d *diary) String() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return strings.Join(d.calls, ", ")
}

func (d *diary) controller() controller {
	return controller{Before: d.note("before"), After: d.note("after"), BeforeUninstall: d.note("before"), AfterUninstall: d.note("after")}
}

func TestEachCallbackRunsOnceAcrossRestarts(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	var calls diary
	stop := s.serve(calls.controller())
	s.deploy("")
	s.Pods.Hold(node.Named("migrate"))
	s.setSpec("tag: v2, hooks: pre-upgrade")
	s.AwaitStarts("migrate", 1)
	stop()
	stop = s.serve(calls.controller())
	s.Pods.Release(node.Named("migrate"))
	s.await("Ready")
	stop()
	s.Delete(name, &corev1.ConfigMap{})
	s.serve(calls.controller())
	s.awaitSetting("greeting", "hello")
	s.remove()
	want(t, "calls", calls.String(), "before install 0, after install 1, before upgrade 0, after upgrade 2, before uninstall 0, after uninstall 0")
}

func TestTheLibraryTakesOverFromPluginsWithNoOperation(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	plugins().imitate(s)
	var calls diary
	s.serve(calls.controller())
	s.await("Ready")
	s.WantHistory(name, "deployed")
	want(t, "calls", calls.String(), "after install 1")
}

func TestAReleaseStaysInheritedThoughItCannotBeClaimedAtFirst(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	plugins().imitate(s)
	s.Patch(s.History(name)[0].Secret.Name, &corev1.Secret{}, `{"metadata": {"ownerReferences": null}}`)
	s.annotate("windvane.dev/suspend", "true")
	var calls diary
	s.serve(calls.controller())
	s.await("Paused")
	s.annotate("windvane.dev/suspend", "false")
	s.await("Ready")
	s.WantHistory(name, "deployed")
}

// gate waits for a ConfigMap, and fails while that says so.
func gate(key string) operator.Callback[*app] {
	return func(ctx context.Context, a *app, op operation) error {
		var config corev1.ConfigMap
		if err := op.Reader.Get(ctx, client.ObjectKey{Namespace: a.Namespace, Name: key}, &config); err != nil {
			return errors.Join(client.IgnoreNotFound(err), operator.Wait("the gate "+key, time.Hour))
		}
		a.Status.Address = key
		meta.SetStatusCondition(&a.Status.Conditions, metav1.Condition{Type: "Gate", Status: metav1.ConditionTrue, Reason: key})
		if config.Data["state"] == "broken" {
			return errors.New("the gate is broken")
		}
		return nil
	}
}

func (s *scenario) setGate(key, state string) {
	s.Apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {state: %s}}", key, state))
}

func TestCallbacksWaitFailAndAddToTheStatus(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	s.serve(controller{Before: gate("before"), After: gate("after"), BeforeUninstall: gate("leave"), AfterUninstall: gate("left")})
	s.setSpec("")
	s.await("Reconciling", "Waiting for the gate before")
	s.setGate("before", "broken")
	s.await("Stalled", "CallbackFailed", "the gate is broken")
	s.await("Gate", "before")
	s.WantHistory(name)

	s.setGate("before", "open")
	s.await("Reconciling", "Waiting for the gate after")
	s.WantHistory(name, "deployed")
	s.setGate("after", "open")
	s.await("Ready")
	s.await("Gate", "after")
	want(t, "the address", s.object().Object["status"].(map[string]any)["address"], "after")

	s.Delete(name, s.empty())
	s.await("Reconciling", "Waiting for the gate leave")
	s.WantHistory(name, "deployed")
	s.setGate("left", "broken")
	s.setGate("leave", "open")
	s.await("Stalled", "AfterUninstall", "uninstall-failure-ignore")
	s.WantHistory(name)
	s.annotate("windvane.dev/uninstall-failure-ignore", "true")
	s.AwaitGone(name, s.empty())
}

func TestAnOrphanedReleaseRunsNoCallback(t *testing.T) {
	t.Parallel()
	s := newScenario(t, "App")
	var calls diary
	s.serve(controller{Options: operator.Options{OnDelete: operator.Orphan}, BeforeUninstall: calls.note("before"), AfterUninstall: calls.note("after")})
	s.deploy("")
	s.remove()
	s.WantHistory(name, "deployed")
	var deployment appsv1.Deployment
	s.Get(name, &deployment)
	want(t, "ownerReferences", len(deployment.OwnerReferences), 0)
	want(t, "calls", calls.String(), "")
}
