package production

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/internal/sandbox/node"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
	"github.com/windvane-dev/windvane/test/harness"
)

var migration = jobOf("migrate", `annotations: {helm.sh/hook: "pre-install,pre-upgrade"}`, "")

func serviceOn(port int) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: %d}]} }`, port)
}

func selecting(app string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: %[1]s} },
  template: {metadata: {labels: {app: %[1]s} }, spec: {containers: [{name: web, image: web}]} } } }`, app)
}

func claimOf(name, size string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: %s} } } }`, name, size)
}

func quotaOf(hard string) string {
	return `{apiVersion: v1, kind: ResourceQuota, metadata: {name: room}, spec: {hard: {` + hard + `} } }`
}

const plainMap = `{apiVersion: v1, kind: ConfigMap, metadata: {name: settings} }`

func manifestOf(templates ...string) chartrepo.Files {
	return chartrepo.Files{"templates/all.yaml": strings.Join(templates, "\n---\n")}
}

// shop publishes a version of the chart shop, and returns the command that deploys it.
func (s *scenario) shop(version string, files chartrepo.Files) []string {
	s.Publish("shop", version, files)
	return []string{"deploy", "shop", s.ChartURL("shop", version)}
}

// limit puts a quota in force.
func (s *scenario) limit(hard string) {
	s.t.Helper()
	s.Apply(quotaOf(hard))
	s.awaitQuota()
}

func (s *scenario) awaitQuota() {
	s.t.Helper()
	s.Eventually("the quota to hold", func() error {
		var quota corev1.ResourceQuota
		s.Get("room", &quota)
		return harness.Equal(len(quota.Status.Used), len(quota.Spec.Hard))
	})
}

// changesSince returns what was really written through p after its first so many writes, but for a Release's status.
func changesSince(p *proxy.Proxy, before int) (changes []proxy.Request) {
	for _, request := range p.Requests(proxy.Writes)[before:] {
		if request.Resource != "releases" {
			changes = append(changes, request)
		}
	}
	return changes
}

func TestPreflightNamesAllRefusalsAndChangesNothing(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	controller := s.StartController()
	s.shop("1.0.0", manifestOf(migration, serviceOn(80), selecting("old"), plainMap))
	s.Apply(s.ReleaseYAML("shop", "1.0.0"))
	s.AwaitReady("shop")
	s.forbid("object.metadata.name == 'shop-report'")
	s.limit("requests.storage: 10Gi")
	before := len(controller.Proxy.Requests(proxy.Writes))

	report := jobOf("report", "annotations: {helm.sh/hook: post-upgrade}", "")
	deploy := s.shop("2.0.0", manifestOf(migration, serviceOn(99999), selecting("new"), claimOf("a", "6Gi"), claimOf("b", "6Gi"), report))
	s.Apply(s.ReleaseYAML("shop", "2.0.0"))
	refusals := []string{"spec.ports[0].port", "spec.selector cannot change", "/b was refused: with the other new objects it exceeds the quota room", "shop-report", "not here"}
	stalled := s.AwaitStalled("shop", append(refusals, "Nothing was changed")...)
	s.WantHistory("shop", "deployed")
	s.WantStarts("shop-migrate", 1)
	if changes := changesSince(controller.Proxy, before); len(changes) > 0 {
		t.Fatalf("it has written %v", changes)
	}
	s.Get("settings", &corev1.ConfigMap{})

	// diff shows the same plan.
	s.Windvane("suspend", "shop").Run()
	output, err := s.Windvane("diff", deploy[1], deploy[2]).Try()
	s.Must(holdsAll(fmt.Sprint(output, err), refusals...))
	s.Windvane("resume", "shop").Run()

	command := regexp.MustCompile(`to go on regardless[^:]*: kubectl (.*)`).FindStringSubmatch(stalled.Message)
	s.Program("/bin/sh", "-c", `"$0" `+command[1], s.Kubectl().Cmd.Path).Run()
	s.AwaitStarts("shop-migrate", 2)
}

func TestPreflightChecksTheRightsToWriteAndToPrune(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.Windvane(s.shop("1.0.0", manifestOf(plainMap))...).Run()
	s.Apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: deployer} }
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: deployer}, rules: [
  {apiGroups: ["", batch], resources: [secrets, jobs], verbs: ["*"]}, {apiGroups: [""], resources: [configmaps, services], verbs: [get, list, watch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: deployer}, subjects: [{kind: ServiceAccount, name: deployer}],
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: deployer} }`)
	limited := s.Through(s.NewProxy("deployer"))
	s.Eventually("the rights to hold", func() error { _, err := limited.Kubectl("get", "secrets").Try(); return err })

	output, err := limited.Windvane(s.shop("2.0.0", manifestOf(migration, serviceOn(80)))...).Try()
	s.Must(holdsAll(fmt.Sprint(output, err), `cannot create resource "services"`, `cannot delete resource "configmaps"`, "--preflight=false"))
	s.wantAbsent("shop-migrate", &batchv1.Job{})
	s.WantHistory("shop", "deployed")
}

// widgets is a CRD whose spec has one field, and an instance that sets it.
func (s *scenario) widgets(field string) (crd, instance string) {
	group := s.Namespace + ".example.com"
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.%[1]s}, spec: {group: %[1]s, scope: Namespaced,
  names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {
    spec: {type: object, required: [%[2]s], properties: {%[2]s: {type: string} } } } } } }]} }`, group, field),
		fmt.Sprintf(`{apiVersion: %s/v1, kind: Widget, metadata: {name: one}, spec: {%s: x} }`, group, field)
}

func TestNoCRDChangesForAPlanThatIsRefused(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	p := s.NewProxy("")
	deploy := func(version, field, template string) error {
		crd, instance := s.widgets(field)
		files := manifestOf(instance, template).With(chartrepo.Files{"crds/widgets.yaml": crd})
		_, err := s.Through(p).Windvane(append(s.shop(version, files), "--crds=upgrade")...).Try()
		return err
	}
	s.Must(holdsAll(fmt.Sprint(deploy("0.1.0", "size", `{{ fail "a bad chart" }}`)), "a bad chart"))
	s.Must(harness.Equal(len(changesSince(p, 0)), 0))

	// The chart sees its own CRD before that exists, as it does with Helm.
	s.Must(deploy("1.0.0", "size", fmt.Sprintf(`{{ if not (and (.Capabilities.APIVersions.Has "%[1]s.example.com/v1/Widget")
  (lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "widgets.%[1]s.example.com")) }}{{ fail "no widgets" }}{{ end }}
# {{ len (lookup "%[1]s.example.com/v1" "Widget" .Release.Namespace "").items }}`, s.Namespace)))
	before := len(p.Requests(proxy.Writes))
	s.Must(holdsAll(fmt.Sprint(deploy("2.0.0", "colour", serviceOn(99999))), "Nothing was changed", "spec.ports[0].port"))
	s.Must(harness.Equal(len(changesSince(p, before)), 0))

	// The old schema would refuse the new instance.
	s.Must(deploy("3.0.0", "colour", serviceOn(80)))
}

func TestPreflightPassesOverWhatCannotBeJudgedYet(t *testing.T) {
	t.Parallel()
	const account = `{apiVersion: v1, kind: ServiceAccount, metadata: {name: worker} }`
	for name, upgrade := range map[string]func(*scenario) []string{
		"a Namespace of the same revision": func(s *scenario) []string {
			other := s.Namespace + "-other"
			return []string{`{apiVersion: v1, kind: Namespace, metadata: {name: ` + other + `} }`, strings.Replace(plainMap, "name:", "namespace: "+other+", name:", 1)}
		},
		"a CRD among the templates": func(s *scenario) []string {
			crd, instance := s.widgets("size")
			return []string{crd, instance}
		},
		"a Pod's account": func(*scenario) []string {
			return []string{account, strings.Replace(podOf("check", "annotations: {helm.sh/hook: post-upgrade}"), "restartPolicy", "serviceAccountName: worker, restartPolicy", 1)}
		},
		"a quota that the revision raises": func(s *scenario) []string {
			s.Windvane(s.shop("1.1.0", manifestOf(quotaOf("requests.storage: 1Gi")))...).Run()
			s.awaitQuota()
			post := "annotations: {helm.sh/hook: post-upgrade}, name:"
			return []string{quotaOf("requests.storage: 9Gi"), jobOf("pause", "annotations: {helm.sh/hook: post-upgrade, helm.sh/hook-weight: '-1'}", ""), strings.Replace(claimOf("a", "6Gi"), "name:", post, 1)}
		},
		"a quota that the hook's earlier Job fills": func(s *scenario) []string {
			s.Windvane(s.shop("1.1.0", manifestOf(migration))...).Run()
			s.limit("count/jobs.batch: 1")
			return []string{plainMap}
		},
		"a webhook that refuses dry runs": func(s *scenario) []string {
			s.admit("configmaps", func(request *admissionv1.AdmissionRequest) admissionv1.AdmissionResponse {
				return admissionv1.AdmissionResponse{Allowed: !*request.DryRun, Result: &metav1.Status{Message: "dry run is not supported"}}
			})
			return []string{plainMap}
		},
		"an object that is to be recreated": func(s *scenario) []string {
			s.Windvane(s.shop("1.1.0", manifestOf(selecting("old")))...).Run()
			return []string{selecting("new")}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScenario(t)
			s.Windvane(s.shop("1.0.0", manifestOf(serviceOn(80)))...).Run()
			files := manifestOf(append(upgrade(s), migration)...)
			s.StartController()
			s.shop("2.0.0", files)
			s.Apply(s.ReleaseYAML("shop", "2.0.0", "adopt: true", "recreate: true"))
			s.AwaitReady("shop")
		})
	}
}

func TestPreflightPassesOverAWebhookThatIsDown(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.admit("configmaps", func(*admissionv1.AdmissionRequest) admissionv1.AdmissionResponse { panic(http.ErrAbortHandler) })
	s.StartController()
	s.shop("1.0.0", manifestOf(migration, plainMap))
	s.Apply(s.ReleaseYAML("shop", "1.0.0"))
	s.AwaitStarts("shop-migrate", 1)
}

func TestThereIsNoPreflightWhereAllCanBeTakenBack(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	p := s.NewProxy("")
	s.Through(p).Windvane(s.shop("1.0.0", manifestOf(serviceOn(80), selecting("old")))...).Run()
	s.Must(harness.Equal(len(p.Requests(func(r proxy.Request) bool { return r.DryRun })), 0))
}

func TestAChartDoesNotSeeAVersionThatItsCRDStopsServing(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	crd, instance := s.widgets("size")
	api := s.Namespace + ".example.com/"
	template := strings.Replace(instance, api+"v1", fmt.Sprintf(`"%[1]s{{ ternary "v0" "v1" (.Capabilities.APIVersions.Has "%[1]sv0") }}"`, api), 1)
	for i, served := range []bool{true, false} {
		old := fmt.Sprintf(`versions: [{name: v0, served: %t, storage: false, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true} } }, `, served)
		files := manifestOf(template).With(chartrepo.Files{"crds/widgets.yaml": strings.Replace(crd, "versions: [", old, 1)})
		s.Windvane(append(s.shop(fmt.Sprint(i+1, ".0.0"), files), "--crds=upgrade")...).Run()
	}
	s.Must(holdsAll(s.History("shop")[1].Manifest, api+"v1"))
}

func TestPreflightLetsAFailedJobOfTheManifestBeCorrected(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.Pods.Finish(node.Image("broken"), 1)
	job := jobOf("seed", "", "")
	output, err := s.Windvane(append(s.shop("1.0.0", manifestOf(strings.Replace(job, "image: work", "image: broken", 1))), "--wait-for-jobs")...).Try()
	s.Must(holdsAll(fmt.Sprint(output, err), "exit code 1"))
	s.Windvane(append(s.shop("2.0.0", manifestOf(job)), "--wait-for-jobs")...).Run()
	s.WantStarts("shop-seed", 2)
}

func TestPreflightFindsANodePortThatIsTaken(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.Apply(`{apiVersion: v1, kind: Service, metadata: {name: theirs}, spec: {type: NodePort, ports: [{port: 80}]} }`)
	var theirs corev1.Service
	s.Get("theirs", &theirs)
	ours := fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: NodePort, ports: [{port: 80, nodePort: %d}]} }`, theirs.Spec.Ports[0].NodePort)
	output, err := s.Windvane(s.shop("1.0.0", manifestOf(migration, ours))...).Try()
	s.Must(holdsAll(fmt.Sprint(output, err), "Nothing was changed", "already allocated"))
}
