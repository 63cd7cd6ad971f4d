package production

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

const (
	chartDir = "../../charts/windvane"
	// The sandbox has the CRD already, and all scenarios share it.
	commonValues = "image: {repository: windvane}\ncrds: {install: false}\n"
)

// helmChart prepares a Helm command for charts/windvane with these values.
func (s *scenario) helmChart(command, values string, args ...string) harness.Command {
	s.t.Helper()
	dir, err := filepath.Abs(chartDir)
	s.Must(err)
	return s.Helm4(append([]string{command, "windvane", dir, "-f", s.WriteFile("values.yaml", values)}, args...)...)
}

// install installs the chart where only restricted Pods are admitted, and waits for its Pods.
func (s *scenario) install(values string, args ...string) {
	s.t.Helper()
	s.Patch(s.Namespace, &corev1.Namespace{}, `{"metadata":{"labels":{"pod-security.kubernetes.io/enforce":"restricted"}}}`)
	s.helmChart("install", values, args...).Run()
	s.AwaitStarts("windvane", 2)
}

// replica is the process that one of the chart's Pods would run.
type replica struct {
	*harness.Process
	proxy   *proxy.Proxy
	metrics func() string
}

// startReplica runs the Deployment's command with its account, and waits until its probes pass. Only the ports differ.
func (s *scenario) startReplica() *replica {
	s.t.Helper()
	pod := s.deployment("windvane").Spec.Template.Spec
	container, metrics, probes := pod.Containers[0], s.freeAddress(), s.freeAddress()
	r := &replica{proxy: s.NewProxy(pod.ServiceAccountName), metrics: func() string { return s.download("http://" + metrics + "/metrics") }}
	command := s.Through(r.proxy).Windvane(append(container.Args, "--metrics-bind-address="+metrics, "--health-probe-bind-address="+probes)...)
	for _, variable := range container.Env {
		command.Cmd.Env = append(command.Cmd.Env, variable.Name+"="+variable.Value)
	}
	r.Process = command.Start()
	s.download("http://" + probes + container.LivenessProbe.HTTPGet.Path)
	s.download("http://" + probes + container.ReadinessProbe.HTTPGet.Path)
	return r
}

func (s *scenario) awaitLeading(r *replica, value string) {
	s.t.Helper()
	s.Eventually("windvane_leader", func() error {
		return holdsAll(r.metrics(), fmt.Sprintf(`windvane_leader{lease="%s/windvane"} %s`, s.Namespace, value))
	})
}

// wantNothingForbidden checks the requests that the controller made with its own rights, but for some resources.
func (s *scenario) wantNothingForbidden(r *replica, except ...string) {
	s.t.Helper()
	for _, request := range r.proxy.Requests(proxy.Any) {
		if request.Status == http.StatusForbidden && request.As == "" && !slices.Contains(except, request.Resource) {
			s.t.Errorf("the chart's RBAC refused: %s", request)
		}
	}
}

// wantDenied checks that the controller's account may do none of these, each "VERB GROUP/RESOURCE NAMESPACE[/NAME]".
func (s *scenario) wantDenied(actions ...string) {
	s.t.Helper()
	for _, action := range actions {
		words := strings.Split(action, " ")
		attributes := authorizationv1.ResourceAttributes{Verb: words[0]}
		attributes.Group, attributes.Resource, _ = strings.Cut(words[1], "/")
		attributes.Namespace, attributes.Name, _ = strings.Cut(words[2], "/")
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User: "system:serviceaccount:" + s.Namespace + ":windvane", ResourceAttributes: &attributes,
		}}
		if s.Must(s.Client.Create(s.t.Context(), review)); review.Status.Allowed {
			s.t.Errorf("the controller may %s: %s", action, review.Status.Reason)
		}
	}
}

// liveThrough takes a tenant's Release from install, past a change of leader in its upgrade, to uninstall.
func (s *scenario) liveThrough(tenant *scenario) (replicas []*replica) {
	s.t.Helper()
	leader := s.startReplica()
	s.awaitLeading(leader, "1")
	standby := s.startReplica()
	s.awaitLeading(standby, "0")
	tenant.account("deployer", "edit")
	tenant.secret("given", "values.yaml", "tag: v1")
	tenant.Apply(releaseYAML("name: shop, labels: {shard: "+s.Namespace+"}", s.appChart(), asDeployer, fromSecret))
	tenant.AwaitReady("shop")
	tenant.editMessage("shop", "edited")
	tenant.awaitEvent("DriftCorrected")

	tenant.Pods.Hold(node.Named("shop-migrate"))
	tenant.secret("given", "values.yaml", "{tag: v2, migrate: true}")
	tenant.AwaitStarts("shop-migrate", 1)
	s.Must(harness.Equal(len(standby.proxy.Requests(proxy.Writes)), 0))
	leader.Terminate()
	s.awaitLeading(standby, "1")
	tenant.Pods.Release(node.Named("shop-migrate"))
	tenant.AwaitHistory("shop", "superseded", "deployed")
	tenant.WantStarts("shop-migrate", 1)
	s.wantAlertsToUse(standby.metrics())

	tenant.Delete("shop", harness.Release())
	tenant.AwaitGone("shop", harness.Release())
	tenant.wantAbsent("shop", &appsv1.Deployment{})
	return []*replica{leader, standby}
}

func (s *scenario) wantAlertsToUse(metrics string) {
	s.t.Helper()
	for _, file := range []string{"alerts.yaml", "dashboard.json"} {
		text, err := os.ReadFile(chartDir + "/files/" + file)
		s.Must(err)
		for _, name := range regexp.MustCompile(`(windvane|workqueue|rest_client|process)_\w+`).FindAllString(string(text), -1) {
			if !strings.Contains(metrics, "\n"+name+"{") && !strings.Contains(metrics, "\n"+name+" ") {
				s.t.Errorf("%s uses %s, which is not served", file, name)
			}
		}
	}
}

//nolint:paralleltest // it writes the shared CRD, which ends every other test's watch of Releases
func TestTheChartServesAWholeClusterUnderItsOwnRBAC(t *testing.T) {
	s := newScenario(t)
	tenant := s.neighbour()
	// The shard keeps it from the other scenarios' Releases.
	s.install("image: {repository: windvane}\nshard: shard="+s.Namespace, "--take-ownership", "--force-conflicts")
	for _, r := range s.liveThrough(tenant) {
		s.wantNothingForbidden(r)
	}
	s.wantDenied("create /secrets "+s.Namespace, "patch apps/deployments "+tenant.Namespace, "delete /namespaces ", "get /nodes ",
		"impersonate /users ", "impersonate /groups ", "delete windvane.dev/releases ", "update coordination.k8s.io/leases "+s.Namespace+"/other")
	s.Eventually("editors to be allowed Releases", func() error {
		_, err := tenant.Kubectl("auth", "can-i", "create", "releases.windvane.dev", "-n", tenant.Namespace, "--as", "system:serviceaccount:"+tenant.Namespace+":deployer").Try()
		return err
	})
	s.Eventually("the budget to allow one eviction", func() error {
		var budget policyv1.PodDisruptionBudget
		s.Get("windvane", &budget)
		return harness.Equal([2]int32{budget.Status.ExpectedPods, budget.Status.DisruptionsAllowed}, [2]int32{2, 1})
	})

	// Nobody gains the controller's rights by a Release in its namespace.
	s.Apply(releaseYAML("name: beside, labels: {shard: "+s.Namespace+"}", s.appChart()))
	s.AwaitStalled("beside", s.Namespace+":default", "forbidden")

	s.Helm4("uninstall", "windvane").Run()
	s.wantAbsent(s.Namespace+":windvane", &rbacv1.ClusterRoleBinding{})
	var crd apiextensionsv1.CustomResourceDefinition
	s.Get("releases.windvane.dev", &crd)
	s.Must(harness.Equal(crd.DeletionTimestamp, nil))
}

func TestTheChartServesSomeNamespacesWithRolesAlone(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	tenant := s.neighbour()
	s.install(commonValues + "watchNamespaces: [" + tenant.Namespace + "]\nrbac: {serviceAccountNames: [deployer]}")
	if manifest := s.History("windvane")[0].Manifest; strings.Contains(manifest, "kind: Cluster") {
		t.Errorf("the manifest has cluster-wide rights:\n%s", manifest)
	}
	for _, r := range s.liveThrough(tenant) {
		s.wantNothingForbidden(r, "customresourcedefinitions")
	}
	s.wantDenied("list /secrets ", "list /secrets "+s.Namespace, "impersonate /serviceaccounts kube-system/deployer",
		"impersonate /serviceaccounts "+tenant.Namespace+"/default")
}

func TestWithNoRightToWatchAReleaseIsPolled(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	tenant := s.neighbour()
	s.install(commonValues + "watchNamespaces: [" + tenant.Namespace + "]\nrbac: {watch: []}")
	s.wantDenied("list /secrets " + tenant.Namespace)
	r := s.startReplica()
	tenant.account("deployer", "edit")
	tenant.app("shop", asDeployer, "values: {tag: v1, migrate: true}")
	tenant.AwaitReady("shop")
	tenant.WantStarts("shop-migrate", 1)
	s.Must(holdsAll(r.Log(), "polling it instead"))
	tenant.Delete("shop", harness.Release())
	tenant.AwaitGone("shop", harness.Release())
	tenant.WantHistory("shop")
}

func TestWindvaneResumesAnUpgradeOfItsOwnChart(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	values := commonValues + fmt.Sprintf("watchNamespaces: [%s]\ntrusted: {namespaces: [%[1]s]}\nextraArgs: [%s]", s.Namespace,
		"--leader-election-lease-duration=6s, --leader-election-renew-deadline=5s")
	s.install(values)
	s.Publish("windvane", "0.1.0", s.ReadChart(chartDir))
	s.Publish("windvane", "0.2.0", s.ReadChart(chartDir).With(map[string]string{"Chart.yaml": "appVersion: v0.2.0"}))
	old := s.startReplica()
	s.Apply(s.ReleaseYAML("windvane", "0.1.0", "adopt: true", fmt.Sprintf("values: %q", values)))
	s.AwaitReady("windvane")
	s.WantHistory("windvane", "deployed")
	s.WantStarts("windvane", 2)

	// The rollout ends the leader at the worst moment: before it hears that it has changed its own Deployment.
	crash := old.proxy.On(proxy.Is("patch", "deployments", "windvane"), proxy.CutAfter())
	s.Apply(s.ReleaseYAML("windvane", "0.2.0", "adopt: true", fmt.Sprintf("values: %q", values)))
	s.AwaitHit(crash)
	old.Kill()
	s.WantHistory("windvane", "deployed", "pending-upgrade")

	s.startReplica()
	s.AwaitReady("windvane")
	s.awaitEvent("Resumed")
	s.WantHistory("windvane", "superseded", "deployed")
	s.Must(harness.Equal(s.image("windvane"), "windvane:v0.2.0"))
	s.WantStarts("windvane", 4)
}

func TestThePlainManifestIsAcceptedAndRunsRestrictedPods(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	manifest, err := os.ReadFile("../../deploy/windvane.yaml")
	s.Must(err)
	documents := strings.Split(strings.ReplaceAll(string(manifest), "windvane-system", s.Namespace), "\n---\n")
	withoutCRD := slices.DeleteFunc(slices.Clone(documents), func(document string) bool { return strings.Contains(document, "kind: CustomResourceDefinition") })
	s.Must(harness.Equal(len(withoutCRD), len(documents)-1))
	s.Kubectl("apply", "--server-side", "--force-conflicts", "--dry-run=server", "-f", s.WriteFile("all.yaml", strings.Join(documents, "\n---\n"))).Run()
	s.Kubectl("apply", "-f", s.WriteFile("rest.yaml", strings.Join(withoutCRD, "\n---\n"))).Run()
	s.AwaitStarts("windvane", 2)
	var pods corev1.PodList
	s.Must(s.Client.List(t.Context(), &pods, client.InNamespace(s.Namespace)))
	s.Must(harness.Equal(*pods.Items[0].Spec.Containers[0].SecurityContext.ReadOnlyRootFilesystem, true))
}

func TestTheChartChecksItsValuesAndRendersItsOptions(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	for values, want := range map[string]string{
		"":                                     "image.repository is required",
		commonValues + "replica: 3":            "replica",
		commonValues + "watchNamespaces: a, b": "watchNamespaces",
	} {
		if _, err := s.helmChart("template", values).Try(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the values %q gave %v, want %q", values, err, want)
		}
	}
	digest := "sha256:" + strings.Repeat("a", 64)
	rendered := s.helmChart("template", `metrics: {podMonitor: true, alerts: true, labels: {release: prometheus}}
image: {repository: windvane, pullSecrets: [pull], digest: "`+digest+`"}
tolerations: [{operator: Exists}]
runAsUser: null`).Run()
	s.Must(holdsAll(rendered, "kind: PodMonitor", "alert: WindvaneReleaseStalled", `"release":"prometheus"`, "windvane@"+digest, `tolerations: [{"operator":"Exists"}]`))
	s.Must(harness.Equal(strings.Contains(rendered, "runAsUser"), false))
}
