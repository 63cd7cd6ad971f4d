package safety

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
)

const asDeployer = "serviceAccountName: deployer"

// wantNothingBorrowed checks that the controller changed only Releases with its own rights.
func (w *world) wantNothingBorrowed() {
	w.t.Helper()
	for _, write := range w.controller.Proxy.Requests(proxy.Writes) {
		if write.As == "" && write.Resource != "releases" {
			w.t.Errorf("with the controller's rights: %s", write)
		}
	}
}

// outside makes a second namespace, in which the account may do anything too.
func (w *world) outside() string {
	space := w.Namespace + "-out"
	w.create(namespace(space), fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: deployer, namespace: %s},
  subjects: [{kind: ServiceAccount, name: deployer, namespace: %s}], roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin} }`, space, w.Namespace))
	return space
}

func TestANamespaceFinishesWithItsReleaseRecordsAndAccountInIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.create(account()...)
	space := w.outside()
	w.deploy(shop, chart(configMap("inside"), configMap("outside", "namespace: "+space)), asDeployer)
	w.controller.Kill()
	w.Delete(w.object("Namespace/" + w.Namespace))
	w.AwaitGone(w.object("RoleBinding/deployer"))
	w.Eventually("the Release to be terminating", func() error { return holds(w.field("Release/shop", ".metadata"), "deletionTimestamp") })
	w.controller = w.StartController()
	w.awaitDeletion()

	left := "ConfigMap " + space + "/outside"
	w.wantLogged("GaveUp", left)
	w.Must(holds(w.events(metav1.NamespaceDefault, "GaveUp"), left))
	w.Kubectl("get", "configmap/outside", "--namespace", space).Run()
	w.wantNothingBorrowed()
	w.AwaitGone(w.object("Namespace/" + w.Namespace))
}

func TestATrustedReleaseCleansUpOutsideItsTerminatingNamespace(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	role := fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s} }`, w.Namespace)
	w.deploy(shop, chart(role, configMap("inside"), hookJob("name: before", "pre-delete", 0)))
	w.Delete(w.object("Namespace/" + w.Namespace))
	w.awaitDeletion()
	w.wantGone("ClusterRole/" + w.Namespace)
	w.AwaitGone(w.object("Namespace/" + w.Namespace))
}

func TestAReleaseThatOutlivesItsAccountIsNotLeftRunningInSilence(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.create(account()...)
	w.deploy(shop, chart(configMap("own")), asDeployer)
	w.Delete(w.object("RoleBinding/deployer"))
	w.Delete(w.object("ServiceAccount/deployer"))
	w.awaitNoRights()
	w.beginDeletion()
	w.AwaitStalled(shop, "AccessDenied", "deployer", "uninstall-failure-ignore=true")
	w.create(account()[1:]...)
	w.awaitDeletion()
	w.wantGone("ConfigMap/own")
	w.wantNothingBorrowed()
}

func (w *world) awaitNoRights() {
	w.t.Helper()
	w.Eventually("the account to lose its rights", func() error {
		answer, _ := w.Kubectl("auth", "can-i", "delete", "secrets", "--as=system:serviceaccount:"+w.Namespace+":deployer").Try() // "no" is exit code 1
		return holds(answer, "no")
	})
}

func TestAnAccountThatLostItsRightsIsWaitedFor(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.create(account()...)
	w.deploy(shop, chart(configMap("own")), asDeployer)
	w.Delete(w.object("RoleBinding/deployer"))
	w.awaitNoRights()
	w.beginDeletion()
	w.AwaitStalled(shop, "AccessDenied", "deployer", "uninstall-failure-ignore=true")
	w.create(account()...)
	w.awaitDeletion()
	w.wantGone("ConfigMap/own")
	w.wantNothingBorrowed()
}

func TestAChartThatHoldsItsActingAccountDeletesItLast(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.create(account()...)
	w.deploy(shop, chart(append(account(), secret, configMap("own"), hookJob("name: after", "post-delete", 0))...), asDeployer, "adopt: true")
	w.uninstall()
	w.wantGone("Secret/key", "ConfigMap/own", "ServiceAccount/deployer", "RoleBinding/deployer")
	w.WantHistory(shop)
	w.WantStarts("after", 1)
	w.wantNothingBorrowed()
}

func TestARoleThatOutlivesItsBindingIsReported(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	rights := []string{
		account()[0],
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: deployer}, rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: deployer}, subjects: [{kind: ServiceAccount, name: deployer}],
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: deployer} }`,
	}
	w.create(rights...)
	w.deploy(shop, chart(append(rights, configMap("own"))...), asDeployer, "adopt: true")
	w.uninstall()
	w.wantGone("ConfigMap/own", "ServiceAccount/deployer", "RoleBinding/deployer")
	w.WantHistory(shop)
	if w.Exists(w.object("Role/deployer")) { // the API server may honour the binding for a moment longer
		w.awaitReport("GaveUp", w.named("Role/deployer"))
	}
}
