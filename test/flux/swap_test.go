package flux

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/chartutil"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/flux/fluxsim"
	"github.com/windvane-dev/windvane/test/harness"
)

// snapshotOf returns what helm-controller would put in status.history for the highest record.
func (s scenario) snapshotOf(ociDigest string) *helmv2.Snapshot {
	s.t.Helper()
	history := s.History("shop")
	var r helmrelease.Release
	s.Must(json.Unmarshal(s.Payload(&history[len(history)-1].Secret), &r))
	r.Info.RollbackRevision = 0
	hooks := slices.DeleteFunc(r.Hooks, func(h *helmrelease.Hook) bool { return slices.Contains(h.Events, helmrelease.HookTest) })
	var fields []any
	for _, field := range []any{r.Name, r.Version, r.Info, r.Chart.Metadata, r.Config, r.Manifest, hooks, r.Namespace} {
		encoded, err := json.Marshal(field)
		s.Must(err)
		fields = append(fields, encoded)
	}
	observed := fmt.Sprintf(`{"name":%s,"version":%s,"info":%s,"chartMetadata":%s,"config":%s,"manifest":%s,"hooks":%s,"namespace":%s`, fields...)
	if ociDigest != "" {
		observed += fmt.Sprintf(`,"ociDigest":%q`, ociDigest)
	}
	return &helmv2.Snapshot{
		APIVersion: "v2", Digest: fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(observed+"}\n"))), Name: r.Name, Namespace: r.Namespace,
		Version: r.Version, Status: r.Info.Status.String(), ChartName: r.Chart.Name(), ChartVersion: r.Chart.Metadata.Version,
		ConfigDigest:  chartutil.DigestValues("sha256", r.Config).String(),
		FirstDeployed: metav1.NewTime(r.Info.FirstDeployed), LastDeployed: metav1.NewTime(r.Info.LastDeployed),
	}
}

// wantHandOver checks all that helm-controller looks at before it leaves a release alone.
func (s scenario) wantHandOver(ociDigest string) {
	s.t.Helper()
	status, want := s.helmRelease("shop").Status, s.snapshotOf(ociDigest)
	summary := func(of *helmv2.Snapshot) string {
		return fmt.Sprintln(of.APIVersion, of.FullReleaseName(), of.VersionedChartName(), of.Status, of.Digest, of.ConfigDigest)
	}
	s.Must(harness.Equal(summary(status.History[0]), summary(want)))
	s.Must(harness.Equal(status.History[0].OCIDigest, ociDigest))
	s.Must(harness.Equal(status.StorageNamespace, s.Namespace))
}

// settleAsFlux leaves a release as helm-controller would. What the chart looks up has changed
// since, so only the status can show that the release is in sync.
func (s scenario) settleAsFlux(more ...chartrepo.Files) {
	files := shop().With(chartrepo.Files{"templates/extra.yaml": `
{{- if lookup "v1" "ConfigMap" .Release.Namespace "later" }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: extra}}
{{- end }}`})
	for _, added := range more {
		files = files.With(added)
	}
	s.Publish("shop", "1.0.0", files)
	s.offer("HelmChart", fluxsim.Published(s.Scenario, "shop", "1.0.0"))
	s.Helm4("install", "shop", s.ChartURL("shop", "1.0.0"), "--set", "tag=v1", "--wait").Run()
	s.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: later}}")
	s.want("shop", "values: {tag: v1}")
	s.patch("shop", `{"metadata": {"finalizers": ["finalizers.fluxcd.io"]}}`)
	status, err := json.Marshal(helmv2.HelmRelease{Status: helmv2.HelmReleaseStatus{
		ObservedGeneration: 1, StorageNamespace: s.Namespace, History: helmv2.Snapshots{s.snapshotOf("")},
		Conditions: []metav1.Condition{{Type: "Ready", Status: "True", Reason: "InstallSucceeded", ObservedGeneration: 1, LastTransitionTime: metav1.Now()}},
	}})
	s.Must(err)
	object := fluxsim.HelmRelease()
	s.Get("shop", object)
	s.Must(s.Client.Status().Patch(s.t.Context(), object, client.RawPatch(types.MergePatchType, status)))
}

func TestASwapChangesNothingAndAllWorksAfterIt(t *testing.T) {
	t.Parallel()
	s := newBareScenario(t)
	s.settleAsFlux()
	before := s.deployment("shop").ResourceVersion
	s.start()
	s.reconcile("shop", "1")
	s.WantHistory("shop", "deployed")
	s.Must(harness.Equal(s.deployment("shop").ResourceVersion, before))
	s.WantStarts("shop", 1)
	s.WantStarts("shop-migrate", 1)
	s.wantHandOver("")

	s.suspend("shop")
	s.patch("shop", `{"spec": {"values": {"tag": "v2", "count": 20270102123456}}}`)
	s.awaitObserved("shop")
	s.WantHistory("shop", "deployed")

	s.patch("shop", `{"spec": {"suspend": false}}`)
	s.awaitReady("shop", "UpgradeSucceeded", "shop.v2 with chart shop@1.0.0")
	s.wantImage("shop", "shop:v2")
	s.Must(harness.Equal(s.deployment("shop").Labels["helm.toolkit.fluxcd.io/name"], "shop"))
	s.wantHandOver("")
	// Otherwise helm-controller would never remove a field that Windvane has set.
	s.Must(harness.Equal(strings.Contains(s.Helm4("get", "metadata", "shop", "-o", "json").Run(), `"applyMethod":"csa"`), true))

	s.reconcile("shop", "2", "force")
	s.reconcile("shop", "3")
	s.WantHistory("shop", "superseded", "superseded", "deployed")
	s.wantHandOver("")

	s.remove("shop")
	s.WantHistory("shop")
	s.AwaitGone("shop", &appsv1.Deployment{})
}

func TestValuesThatChangedDuringTheSwapAreDeployed(t *testing.T) {
	t.Parallel()
	s := newBareScenario(t)
	s.settleAsFlux()
	s.want("shop", "values: {tag: v2}")
	s.start()
	s.awaitReady("shop")
	s.wantImage("shop", "shop:v2")
}

// helm-controller's inventory has the CRDs of crds/, and keeps a namespace that a chart gives to an object which has none.
func TestNothingInHelmControllersInventoryIsTakenToHaveLeftTheChart(t *testing.T) {
	t.Parallel()
	for _, tag := range []string{"v1", "v2"} {
		t.Run(tag, func(t *testing.T) {
			t.Parallel()
			s := newBareScenario(t)
			group := s.Namespace + ".example.com"
			s.settleAsFlux(chartrepo.Files{
				"templates/role.yaml": `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: "{{ .Release.Namespace }}", namespace: "{{ .Release.Namespace }}"} }`,
				"crds/widgets.yaml": fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.%[1]s}, spec: {group: %[1]s,
  scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`, group),
			})
			s.Kubectl("patch", "helmrelease", "shop", "--subresource=status", "--type=merge", "--patch", fmt.Sprintf(`{"status": {"inventory": {"entries": [
  {"id": "%[1]s_%[1]s_rbac.authorization.k8s.io_ClusterRole", "v": "v1"},
  {"id": "_widgets.%[2]s_apiextensions.k8s.io_CustomResourceDefinition", "v": "v1"}]}}}`, s.Namespace, group)).Run()
			s.want("shop", "values: {tag: "+tag+"}")
			c := s.start()
			s.reconcile("shop", "1")
			s.wantImage("shop", "shop:"+tag)
			s.Must(harness.Equal(len(c.Proxy.Requests(proxy.Is("delete", "clusterroles", ""))), 0))
			s.Must(harness.Equal(strings.Contains(c.Log(), "No longer in the chart"), false))
		})
	}
}

func TestAFirstUpgradeThatFailsIsRolledBackToHelmControllersRevision(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ old, edit, says string }{
		"unchanged":        {},
		"edited":           {"image: shop:v1", "image: forged:v1", "not rolled back"},
		"with a test hook": {`"events":["test"]`, `"events":["test","pre-rollback"]`, "not rolled back"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newBareScenario(t)
			s.settleAsFlux(chartrepo.Files{"templates/port.yaml": `{apiVersion: v1, kind: Service, metadata: {name: shop}, spec: {ports: [{port: {{ .Values.port | default 80 }} }]} }`})
			if c.old != "" {
				s.EditRecord("shop", c.old, c.edit)
			}
			s.want("shop", "values: {tag: v1, port: 99999}", "upgrade: {remediation: {remediateLastFailure: true}}")
			s.Kubectl("annotate", "helmrelease", "shop", "windvane.dev/preflight=false").Run()
			s.start()
			if c.says != "" {
				s.awaitStalled("shop", c.says)
			} else {
				s.AwaitHistory("shop", "superseded", "failed", "deployed")
			}
			s.wantImage("shop", "shop:v1")
		})
	}
}

func TestARecordWithAHookThatTheDigestLeavesOutIsNotTakenOnTrust(t *testing.T) {
	t.Parallel()
	s := newBareScenario(t)
	s.settleAsFlux()
	s.EditRecord("shop", `"events":["test"]`, `"events":["test","pre-delete"]`)
	s.start()
	s.reconcile("shop", "1")
	s.WantHistory("shop", "superseded", "deployed")
}

func TestADeletionDuringTheSwapUninstalls(t *testing.T) {
	t.Parallel()
	s := newBareScenario(t)
	s.settleAsFlux()
	s.Delete("shop", fluxsim.HelmRelease())
	s.start()
	s.AwaitGone("shop", fluxsim.HelmRelease())
	s.WantHistory("shop")
}

func TestARestartWritesNothingAndReadsNoRecord(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	first := s.start()
	s.want("shop", "values: {tag: v1}")
	s.awaitReady("shop")
	s.Must(harness.Equal(len(first.Proxy.Requests(proxy.Is("get", "secrets", "sh.helm.release.v1.shop.v1"))) <= 1, true))
	first.Kill()

	second := s.start()
	s.want("other")
	s.awaitReady("other")
	for _, request := range second.Proxy.Requests(proxy.Any) {
		if request.Name == "shop" || request.Name == "sh.helm.release.v1.shop.v1" {
			t.Errorf("after the restart: %s", request)
		}
	}
}

func TestASuspendedObjectIsDeletedAlone(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.start()
	s.want("shop")
	s.awaitReady("shop")
	s.suspend("shop")
	s.remove("shop")
	s.WantHistory("shop", "deployed")
	s.Get("shop", &corev1.Secret{})
}

func TestAShardTakesItsOwnLeaseAndObjects(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	const selector = "sharding.fluxcd.io/key=one"
	s.want("other")
	s.want("shop")
	s.patch("shop", `{"metadata": {"labels": {"sharding.fluxcd.io/key": "one"}}}`)
	s.start("--enable-leader-election", "--watch-label-selector="+selector)
	s.awaitReady("shop")
	s.Get(fmt.Sprintf("%s-%x", lease, sha256.Sum256([]byte(selector)))[:len(lease)+9], &coordinationv1.Lease{})
	s.WantHistory("other")
}

func TestFlagsThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	s := newBareScenario(t)
	for flags, want := range map[string]string{
		"--no-cross-namespace-refs":       "--no-cross-namespace-refs needs --flux",
		"--flux --watches-file=w.yaml":    "cannot be used together",
		"--flux --feature-gates=OOMWatch": "is not NAME=true",
		"--flux --events-addr=receiver":   "not an http or https URL",
	} {
		if _, err := s.Windvane(sandbox.ControllerArgs(strings.Fields(flags)...)...).Try(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", flags, err, want)
		}
	}
}
