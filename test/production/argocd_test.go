package production

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	luajson "layeh.com/gopher-json"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/harness"
)

// argo does with the Release shop what Argo CD would, by the scripts that are shipped for it.
type argo struct {
	*scenario
	health  string
	actions struct {
		Discovery   string `json:"discovery.lua"`
		Definitions []struct {
			Name   string `json:"name"`
			Script string `json:"action.lua"`
		} `json:"definitions"`
	}
}

func newArgo(t *testing.T) *argo {
	t.Helper()
	a := &argo{scenario: newScenario(t)}
	text, err := os.ReadFile("../../deploy/argocd-cm.yaml")
	a.Must(err)
	var settings corev1.ConfigMap
	a.Must(yaml.UnmarshalStrict(text, &settings))
	a.health = settings.Data["resource.customizations.health.windvane.dev_Release"]
	a.Must(yaml.UnmarshalStrict([]byte(settings.Data["resource.customizations.actions.windvane.dev_Release"]), &a.actions))
	return a
}

func (a *argo) live() *unstructured.Unstructured {
	object := harness.Kind("windvane.dev/v1alpha1", "Release")
	a.Get("shop", object)
	return object
}

// run gives a script only the libraries that Argo CD does, which lack string, and decodes its result.
func (a *argo) run(script string, object *unstructured.Unstructured, parameters map[string]any, into any) error {
	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	for _, open := range []lua.LGFunction{lua.OpenPackage, lua.OpenBase, lua.OpenTable} {
		state.Push(state.NewFunction(open))
		state.Call(0, 0)
	}
	state.PreloadModule(lua.OsLibName, lua.OpenOs)
	for name, value := range map[string]any{"obj": object, "actionParams": parameters} {
		text, err := json.Marshal(value)
		a.Must(err)
		decoded, err := luajson.Decode(state, text)
		a.Must(err)
		state.SetGlobal(name, decoded)
	}
	if err := state.DoString(script); err != nil {
		return err
	}
	text, err := luajson.Encode(state.Get(-1))
	return errors.Join(err, json.Unmarshal(text, into))
}

// check compares the health, a part of its message, and the actions that are offered.
func (a *argo) check(status, message string, offered ...string) error {
	object := a.live()
	var health struct{ Status, Message string }
	var actions map[string]struct{ Disabled bool }
	a.Must(errors.Join(a.run(a.health, object, nil, &health), a.run(a.actions.Discovery, object, nil, &actions)))
	var enabled []string
	for _, definition := range a.actions.Definitions {
		if action, found := actions[definition.Name]; found && !action.Disabled {
			enabled = append(enabled, definition.Name)
		}
	}
	if health.Status != status || !strings.Contains(health.Message, message) || !slices.Equal(enabled, offered) {
		return fmt.Errorf("it is %+v, and offers %q", health, enabled)
	}
	return nil
}

func (a *argo) await(status, message string, offered ...string) {
	a.t.Helper()
	a.Eventually("the health "+status, func() error { return a.check(status, message, offered...) })
}

// click patches the object with what an action changes. Only annotations and spec.suspend may differ.
func (a *argo) click(action string, parameters map[string]any) error {
	for _, definition := range a.actions.Definitions {
		if definition.Name != action {
			continue
		}
		before, result := a.live(), &unstructured.Unstructured{}
		if err := a.run(definition.Script, before, parameters, result); err != nil {
			return err
		}
		after := before.DeepCopy() // Lua's JSON has no empty map, which Argo CD mends too
		after.SetAnnotations(result.GetAnnotations())
		suspend, _, _ := unstructured.NestedBool(result.Object, "spec", "suspend")
		a.Must(unstructured.SetNestedField(after.Object, suspend, "spec", "suspend"))
		return a.Client.Patch(a.t.Context(), after, client.MergeFrom(before))
	}
	return errors.New("there is no action " + action)
}

func TestArgoCDShowsAReleasesHealthAndItsActionsWork(t *testing.T) {
	t.Parallel()
	a := newArgo(t)
	a.app("shop")
	a.Must(a.check("Progressing", "has not reported", "retry", "suspend"))
	c := a.StartController()
	a.await("Healthy", "Revision 1", "suspend")

	// The former Ready says nothing of a new spec.
	c.Kill()
	a.Pods.Hold(node.Named("shop-migrate"))
	a.app("shop", "values: {migrate: true}")
	a.Must(a.check("Progressing", "has not reported", "suspend"))
	c = a.StartController()
	a.await("Progressing", "shop-migrate", "retry", "suspend")
	a.Pods.Finish(node.Named("shop-migrate"), 1)
	a.await("Degraded", "exit code 1", "retry", "suspend")

	// Nor does the former Stalled of a retry.
	c.Kill()
	a.Pods.Release(node.Named("shop-migrate"))
	a.Must(a.click("retry", nil))
	a.Must(a.check("Progressing", "request to retry", "retry", "suspend"))
	a.StartController()
	a.await("Healthy", "Revision 2", "suspend")

	a.Must(a.click("suspend", nil))
	a.app("shop", "values: {tag: v3}", "approval: Always")
	a.await("Suspended", "is suspended", "resume")
	a.Must(a.click("resume", nil))
	a.await("Suspended", "waits for approval", "retry", "suspend", "approve")
	for _, parameters := range []map[string]any{nil, {"digest": "0123456789ab"}} {
		if err := a.click("approve", parameters); err == nil || !strings.Contains(err.Error(), "not the digest") {
			t.Errorf("approving with %v gives %v", parameters, err)
		}
	}
	a.Must(a.click("approve", map[string]any{"digest": a.release("shop").Status.Plan.Digest}))
	a.await("Healthy", "Revision 3", "suspend")

	a.Windvane("rollback", "shop").Run()
	a.await("Degraded", "It stays so", "retry", "suspend")
	a.Must(a.click("retry", nil))
	a.await("Suspended", "waits for approval", "retry", "suspend", "approve")
}
