package movein_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/test/harness"
)

// demanding needs a right of each sort. Its cluster-wide objects are named after the namespace.
func demanding(namespace string) chartrepo.Files {
	files := chartrepo.Files{
		"crds/widget.yaml": `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgetry.NS.test}, spec: {
  group: NS.test, scope: Namespaced, names: {kind: Widget, plural: widgetry}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`,
		"templates/all.yaml": `{{ $_ := lookup "v1" "Namespace" "" "kube-system" }}
apiVersion: NS.test/v1
kind: Widget
metadata: {name: shop, labels: {round: "{{ .Values.round }}"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: shop, namespace: NS-far, labels: {round: "{{ .Values.round }}"}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: NS}
rules: [{apiGroups: [""], resources: [nodes], verbs: [list]}, {nonResourceURLs: [/metrics], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: NS}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: NS}
subjects: [{kind: ServiceAccount, name: shop, namespace: NS}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: shop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
subjects: [{kind: ServiceAccount, name: shop}]
---
{{ if .Release.IsUpgrade }}
apiVersion: batch/v1
kind: Job
metadata: {name: migrate, annotations: {helm.sh/hook: pre-upgrade}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}}
{{ end }}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: sweeper, annotations: {helm.sh/hook: pre-delete}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: check, annotations: {helm.sh/hook: test}}}
`,
	}
	for name, text := range files {
		files[name] = strings.ReplaceAll(text, "NS", namespace)
	}
	return files
}

// roles is what rbac has printed. A ClusterRole has the shape of a Role.
type roles struct {
	roles []rbacv1.Role
	rest  []string
}

func (s scenario) parseRoles(manifest string) (r roles) {
	s.t.Helper()
	for document := range strings.SplitSeq(manifest, "---\n") {
		var role rbacv1.Role
		s.Must(yaml.Unmarshal([]byte(document), &role))
		if len(role.Rules) > 0 {
			r.roles = append(r.roles, role)
		} else {
			r.rest = append(r.rest, document)
		}
	}
	return r
}

func (s scenario) deployer() string { return "system:serviceaccount:" + s.Namespace + ":deployer" }

// grant applies roles, and waits until the authorizer knows each.
func (s scenario) grant(r roles) {
	s.t.Helper()
	s.Apply(strings.Join(r.rest, "---\n"))
	for _, role := range r.roles {
		text, err := yaml.Marshal(role)
		s.Must(err)
		s.Apply(string(text))
		rule := role.Rules[0]
		asked := authorizationv1.ResourceAttributes{Namespace: role.Namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: rule.Resources[0]}
		if len(rule.ResourceNames) > 0 {
			asked.Name = rule.ResourceNames[0]
		}
		s.Eventually("the rights of "+role.Name, func() error { return harness.Equal(s.may(asked), true) })
	}
}

func (s scenario) may(asked authorizationv1.ResourceAttributes) bool {
	s.t.Helper()
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: s.deployer(), ResourceAttributes: &asked}}
	s.Must(s.Client.Create(s.t.Context(), review))
	return review.Status.Allowed
}

func (s scenario) publishDemanding() roles {
	s.t.Helper()
	s.Apply(fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s-far}}", s.Namespace))
	s.Publish("shop", "1.0.0", demanding(s.Namespace))
	return s.parseRoles(s.windvane(0, "rbac", s.ChartURL("shop", "1.0.0")).stdout)
}

// live installs, upgrades and uninstalls as the account, and returns the first failure.
func (s scenario) live() error {
	chart := s.ChartURL("shop", "1.0.0")
	for _, args := range [][]string{{"deploy", "shop", chart, "--set", "round=1"}, {"deploy", "shop", chart, "--set", "round=2"}, {"uninstall", "shop"}} {
		if _, err := s.Windvane(append(args, "--as", s.deployer())...).Try(); err != nil {
			return err
		}
	}
	return nil
}

func TestThePrintedRightsSufficeAndEachRuleIsNeeded(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	whole := s.publishDemanding()
	s.grant(whole)
	s.Must(s.live())
	s.WantHistory("shop")
	s.AwaitGone(s.Namespace, &rbacv1.ClusterRole{})
	for _, asked := range []authorizationv1.ResourceAttributes{
		{Verb: "escalate", Group: rbacv1.GroupName, Resource: "clusterroles", Name: s.Namespace},
		{Verb: "bind", Group: rbacv1.GroupName, Resource: "clusterroles", Name: "view"},
		{Verb: "delete", Group: rbacv1.GroupName, Resource: "clusterroles", Name: "admin"},
		{Verb: "patch", Resource: "configmaps", Namespace: s.Namespace + "-far", Name: "another"},
		{Verb: "create", Resource: "pods", Namespace: s.Namespace},
	} {
		if s.may(asked) {
			t.Errorf("the account may %+v", asked)
		}
	}

	denied := regexp.MustCompile(`is forbidden|attempting to grant`)
	for i, role := range whole.roles {
		for j, rule := range role.Rules {
			t.Run(fmt.Sprint("without ", rule.Verbs, rule.Resources, rule.NonResourceURLs), func(t *testing.T) {
				t.Parallel()
				s := newScenario(t)
				less := s.publishDemanding()
				less.roles[i].Rules = slices.Delete(less.roles[i].Rules, j, j+1)
				s.grant(less)
				if err := s.live(); err == nil || !denied.MatchString(err.Error()) {
					t.Errorf("it ended with %v", err)
				}
			})
		}
	}
}

func TestRightsCoverPruningAndNothingThatARecordMerelyNames(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.Publish("shop", "1.0.0", chartrepo.Files{"templates/all.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}}
{{ if .Values.old }}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: ` + s.Namespace + `}, rules: [{apiGroups: [""], resources: [nodes], verbs: [get]}]}
{{ end }}`})
	chart := s.ChartURL("shop", "1.0.0")
	s.Helm3("install", "shop", chart, "--set", "old=true").Run()
	s.EditRecord("shop", "metadata: {name: "+s.Namespace+"}", "metadata: {name: cluster-admin}")
	s.wantNotIn(s.windvane(0, "rbac", chart).stdout, "cluster-admin", "nodes")
	s.EditRecord("shop", "metadata: {name: cluster-admin}", "metadata: {name: "+s.Namespace+"}")

	s.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: defaults}, data: {values.yaml: 'old: false'}}")
	s.grant(s.parseRoles(s.windvane(0, "rbac", chart, "--reads", "configmap/defaults").stdout))
	s.StartController()
	s.Apply(s.ReleaseYAML("shop", "1.0.0", "adopt: true", "serviceAccountName: deployer", "valuesFrom: [{kind: ConfigMap, name: defaults}]"))
	s.AwaitReady("shop")
	s.AwaitGone(s.Namespace, &rbacv1.ClusterRole{})
	s.Delete("shop", harness.Release())
	s.AwaitGone("shop", harness.Release())
	s.AwaitGone("shop", &corev1.ConfigMap{})
}

func TestFlagsAddWhatTheLeastRightsLack(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.Publish("shop", "1.0.0", shop())
	chart := s.ChartURL("shop", "1.0.0")
	s.grant(s.parseRoles(s.windvane(0, "rbac", chart, "--diagnostics", "--leases").stdout))
	out := s.windvane(1, "deploy", "shop", chart, "--set", "tag=missing", "--timeout=5s", "--as", s.deployer())
	s.wantIn(out.stderr, "ImagePullBackOff")
	s.wantNotIn(out.stderr, "Leases")
}

func TestOfflineKnowsEveryBuiltInKindAsTheClusterDoes(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	lists, err := s.Sandbox.Client.Discovery().ServerPreferredResources()
	s.Must(err)
	var manifest strings.Builder
	for _, list := range lists {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		s.Must(err)
		for _, resource := range list.APIResources {
			builtIn := !strings.Contains(version.Group, ".") || strings.HasSuffix(version.Group, ".k8s.io")
			if builtIn && slices.Contains(resource.Verbs, "patch") && version.Group != rbacv1.GroupName && resource.Kind != "CustomResourceDefinition" {
				fmt.Fprintf(&manifest, "---\n{apiVersion: %s, kind: %s, metadata: {name: one}}\n", version, resource.Kind)
			}
		}
	}
	s.Publish("all", "1.0.0", chartrepo.Files{"templates/all.yaml": manifest.String()})
	online := s.windvane(0, "rbac", s.ChartURL("all", "1.0.0")).stdout
	s.wantIn(online, "storageclasses", "ingresses", "networkpolicies")
	s.Must(harness.Equal(s.windvane(0, "rbac", s.ChartURL("all", "1.0.0"), "--offline", "-n", s.Namespace).stdout, online))
}

func TestRBACRefusesBadInputAndShowsNoSecret(t *testing.T) {
	t.Parallel()
	s := newScenario(t)
	s.Publish("shop", "1.0.0", chartrepo.Files{"templates/all.yaml": `{{ fail (print "weak: " .Values.password) }}`})
	chart := s.ChartURL("shop", "1.0.0")
	failure := s.windvane(1, "rbac", chart, "--set", "password=hunter2-pass").stderr
	s.wantIn(failure, "weak: ***")
	s.wantNotIn(failure, "hunter2")
	s.wantIn(s.windvane(1, "rbac", chart, "--service-account", "a:b:c").stderr, "--service-account")
	s.wantIn(s.windvane(1, "rbac", chart, "--reads", "pod/x").stderr, "secret/NAME")
}
