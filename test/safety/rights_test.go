package safety

import (
	"fmt"
	"strings"
	"testing"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/test/harness"
)

// grant gives the account deployer these rules, and no others. Each is "GROUP RESOURCES VERBS".
func (w *world) grant(rules ...string) *harness.Scenario {
	w.t.Helper()
	for i, rule := range rules {
		parts := strings.Fields(rule)
		rules[i] = fmt.Sprintf("{apiGroups: [%s], resources: [%s], verbs: [%s]}", parts[0], parts[1], parts[2])
	}
	w.create(account()[0],
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: deployer}, rules: [`+strings.Join(rules, ", ")+`]}`,
		strings.Replace(account()[1], "kind: ClusterRole, name: cluster-admin", "kind: Role, name: deployer", 1))
	limited := w.Through(w.NewProxy("deployer"))
	w.Eventually("the rights to hold", func() error {
		_, err := limited.Kubectl("get", "secrets").Try()
		return err
	})
	return limited
}

func TestAnAccountThatUpdatesButNeverPatchesHasAWholeLife(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.grant(`"",batch secrets,configmaps,jobs get,list,watch,create,update,delete`)
	const spec = "serviceAccountName: deployer"
	hook := job(hookAt("pre-install,pre-upgrade"), "ttlSecondsAfterFinished: 600")
	w.deploy(shop, chart(settings, hook), spec)
	w.patchAs("kubectl-edit", "ConfigMap/settings", `{"data": {"mode": "strict", "theirs": "kept"}}`)
	w.awaitField("ConfigMap/settings", ".data.mode", "lenient")
	w.deploy(shop, chart(configMap("settings"), hook), spec)
	w.wantField("ConfigMap/settings", ".data", `{"a":"b","theirs":"kept"}`)
	w.wantField("Job/migrate", ".spec.ttlSecondsAfterFinished", "600")
	w.WantStarts("migrate", 2)
	w.uninstall()
	w.WantHistory(shop)
}

func TestTheFewestRightsThatHelmNeedsAreEnough(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	limited := w.grant(`"" secrets list,create,update`, `"" configmaps get,create`, `"" services get,create,patch`, "batch jobs create,list,watch,get,delete")
	hook := job(hookAt("pre-upgrade"), "ttlSecondsAfterFinished: 0")
	port := func(number string) string { return strings.Replace(service, "80", number, 1) }
	limited.Helm3("install", shop, w.publish(shop, chart(settings, service, hook))).Run()
	limited.Helm3("upgrade", shop, w.publish(shop, chart(settings, port("81"), hook)), "--history-max=0").Run()

	// The hook cannot be held back, and is still rejoined.
	w.Pods.Hold(node.Named("migrate"))
	deploy := []string{"deploy", shop, w.publish(shop, chart(settings, configMap("new"), port("82"), hook))}
	first := limited.Windvane(deploy...).Start()
	w.AwaitStarts("migrate", 2)
	first.Kill()
	w.Pods.Release(node.Named("migrate"))
	limited.Windvane(deploy...).Run()
	w.WantStarts("migrate", 2)
	w.WantHistory(shop, "superseded", "superseded", "deployed")
	w.wantField("Service/web", ".spec.ports[*].port", "82")
}
