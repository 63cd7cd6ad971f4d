package production

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

const asDeployer = "serviceAccountName: deployer"

// startForTenants runs a controller with an administrator's rights that trusts neither namespace.
func (s *scenario) startForTenants(other *scenario) *harness.Controller {
	s.t.Helper()
	s.account("deployer", "edit")
	other.account("deployer", "edit")
	return s.StartControllerWith(harness.ControllerOptions{Untrusted: true, AlsoWatch: []string{other.Namespace}})
}

func TestATenantsReleaseActsAsItsAccountFromInstallToUninstall(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	c := s.startForTenants(s.neighbour())
	s.secret("given", "values.yaml", "{tag: v1, migrate: true}")
	s.app("shop", fromSecret)
	s.AwaitStalled("shop", "system:serviceaccount:"+s.Namespace+":default", "forbidden")
	s.WantHistory("shop")

	s.app("shop", fromSecret, asDeployer)
	s.AwaitReady("shop")
	s.editMessage("shop", "edited")
	s.awaitData("shop", "message", "hello")
	s.Delete("shop", harness.Release())
	s.AwaitGone("shop", harness.Release())
	s.WantHistory("shop")

	for _, r := range c.Proxy.Requests(func(r proxy.Request) bool { return r.As == "" && r.Resource != "releases" }) {
		if proxy.Writes(r) || (r.Verb == "get" && r.Resource == "secrets") {
			t.Errorf("done with the controller's rights: %s", r)
		}
	}
}

func TestATenantReachesNothingBeyondItsAccount(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	other := s.neighbour()
	s.startForTenants(other)
	other.secret("theirs", "values.yaml", "message: "+marker)
	other.app("theirs", asDeployer, "valuesFrom: [{kind: Secret, name: theirs}]")
	other.AwaitReady("theirs")

	template := func(text string) chartrepo.Files {
		return chartrepo.Files{"templates/reach.yaml": strings.ReplaceAll(text, "OTHER", other.Namespace)}
	}
	binding := "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, roleRef: {kind: ClusterRole, name: view}, metadata: {name: OTHER%s}}"
	cases := map[string]struct {
		files      chartrepo.Files
		spec, want string
	}{
		"write":   {template("{apiVersion: v1, kind: ConfigMap, metadata: {name: planted, namespace: OTHER}}"), "", "forbidden"},
		"take":    {template("{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs, namespace: OTHER}}"), "adopt: true", "forbidden"},
		"bind":    {template(fmt.Sprintf(binding, "")), "", "forbidden"},
		"hook":    {template(fmt.Sprintf(binding, ", annotations: {helm.sh/hook: pre-install}")), "", "forbidden"},
		"lookup":  {template(`{{ fail (toJson (lookup "v1" "ConfigMap" "OTHER" "theirs")) }}`), "", "forbidden"},
		"list":    {template(`{{ fail (toJson (lookup "v1" "ConfigMap" "" "")) }}`), "", "forbidden"},
		"adopt":   {nil, "adopt: true\nreleaseName: theirs\ntargetNamespace: " + other.Namespace, "forbidden"},
		"values":  {nil, "valuesFrom: [{kind: Secret, name: theirs}]", "does not exist"},
		"created": {nil, "createNamespace: true\ntargetNamespace: " + other.Namespace + "-new", "forbidden"},
	}
	for name, test := range cases {
		s.publishApp(name, test.files)
	}
	for name, test := range cases {
		s.Apply(s.ReleaseYAML(name, "1.0.0", asDeployer, test.spec))
	}
	for name, test := range cases {
		if message := s.AwaitStalled(name, test.want).Message; strings.Contains(message, marker) {
			t.Errorf("%s learnt a value: %s", name, message)
		}
	}
	if status := s.release("adopt").Status; status.Revision != 0 || status.Chart != "" || len(status.Inventory) > 0 {
		t.Errorf("the status tells of another tenant's release: %+v", status)
	}

	s.Delete("adopt", harness.Release())
	s.AwaitGone("adopt", harness.Release())
	other.WantHistory("theirs", "deployed")
	other.wantData("theirs", "message", marker)
	other.wantAbsent("planted", &corev1.ConfigMap{})
	s.wantAbsent(other.Namespace, &rbacv1.ClusterRoleBinding{})
	s.wantAbsent(other.Namespace+"-new", &corev1.Namespace{})
}

func TestValuesReadByOneAccountAreNotServedToAnother(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.startForTenants(s.neighbour())
	s.account("viewer", "view")
	s.secret("given", "values.yaml", "message: "+marker)
	s.app("shop", asDeployer, fromSecret)
	s.AwaitReady("shop")

	s.app("peek", "serviceAccountName: viewer", fromSecret)
	s.app("shop", "serviceAccountName: viewer", fromSecret)
	s.AwaitStalled("peek", "viewer", "forbidden")
	s.AwaitStalled("shop", "viewer", "forbidden")
	s.wantAbsent("peek", &corev1.ConfigMap{})
}

func TestAPrivateChartIsNotServedFromTheCacheToAnotherTenant(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	other := s.neighbour()
	s.startForTenants(other)
	source := s.startRepository()
	source.publish("1.0.0", nil)
	other.secret("login", source.login(password)...)
	other.Apply(releaseYAML("name: shop", source.chart("1.0.0"), asDeployer))
	other.AwaitReady("shop")

	s.Apply(releaseYAML("name: shop", source.chart("1.0.0"), asDeployer))
	s.AwaitStalled("shop", "ChartUnavailable", "does not exist")
	s.secret("login", "ca.crt", string(certificateOf(source.server)))
	s.awaitNotReady("shop", "ChartUnavailable", "401")
	s.WantHistory("shop")
}

func TestARecordEditedInATenantsNamespaceIsNotAppliedWithThePlatformsRights(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	tenant := s.neighbour()
	c := s.StartController()
	s.app("shop", "targetNamespace: "+tenant.Namespace)
	s.AwaitReady("shop")

	tenant.EditRecord("shop", "hello", "forged")
	tenant.Delete("shop", &corev1.ConfigMap{})
	tenant.Await("shop", &corev1.ConfigMap{})
	tenant.wantData("shop", "message", "hello")
	tenant.AwaitHistory("shop", "superseded", "deployed")
	s.Eventually("the status", func() error { return harness.Equal(s.release("shop").Status.DeployedRevision, 2) })

	// The status vouches for a true record, so a successor needs no source to repair from it.
	c.Kill()
	s.Charts.Close()
	s.StartController()
	tenant.editMessage("shop", "edited")
	tenant.awaitData("shop", "message", "hello")
}
