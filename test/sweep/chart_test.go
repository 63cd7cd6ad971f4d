package sweep

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windvane-dev/windvane/internal/sandbox/chartrepo"
	"github.com/windvane-dev/windvane/test/harness"
	"github.com/windvane-dev/windvane/test/sweep/witness"
)

const (
	// name is that of the chart, the release and the owning object.
	name = "shop"
	// Only a story with upgradedCRD has the second version.
	firstVersion, secondVersion = "1.0.0", "2.0.0"
	// sharedGroup holds the one CRD that all runs share, since making one is costly for the API server.
	sharedGroup = "shared.sweep.example"
)

// values are the chart's.
type values struct {
	Tag string `json:"tag"`
	// Pre and Post are the events of the two hook Jobs. Without any there is no such Job.
	Pre  string `json:"pre"`
	Post string `json:"post"`
	// Slim drops the claim, the ConfigMap, the database, an env var and a replica.
	Slim      bool `json:"slim"`
	RepeatEnv bool `json:"repeatEnv"`
}

// template is a file in testdata, and the resource of its objects.
type template struct {
	file     string
	resource schema.GroupVersionResource
}

var (
	secret       = template{"secret.yaml", schema.GroupVersionResource{Version: "v1", Resource: "secrets"}}
	claim        = template{"claim.yaml", schema.GroupVersionResource{Version: "v1", Resource: "persistentvolumeclaims"}}
	config       = template{"config.yaml", schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}}
	ownNamespace = template{"namespace.yaml", schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}}
	podHook      = template{"podhook.yaml", schema.GroupVersionResource{Version: "v1", Resource: "pods"}}
	accountHook  = template{"accounthook.yaml", schema.GroupVersionResource{Version: "v1", Resource: "serviceaccounts"}}
	deployment   = template{"deployment.yaml", schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}}
	statefulSet  = template{"statefulset.yaml", schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "statefulsets"}}
	claimingSet  = template{"claimingset.yaml", statefulSet.resource}
	database     = template{"database.yaml", statefulSet.resource}
	expiringJob  = template{"expiringjob.yaml", hooks.resource}
	hooks        = template{"hooks.yaml", schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}}
	widget       = template{"widget.yaml", schema.GroupVersionResource{Group: sharedGroup, Version: "v1", Resource: "widgets"}}

	crdResource = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
)

// crdUse says where the chart has its CRD.
type crdUse int

const (
	noCRD crdUse = iota
	// sharedCRD is in crds/, and exists already.
	sharedCRD
	// newCRD is in crds/.
	newCRD
	// upgradedCRD is in crds/, and gains an API version with the chart's second version.
	upgradedCRD
	// templatedCRD is among the templates.
	templatedCRD
)

func (u crdUse) group(namespace string) string {
	if u == sharedCRD {
		return sharedGroup
	}
	return namespace + ".sweep.example"
}

func crdName(group string) string { return "widgets." + group }

// crdYAML serves all the versions, and stores the first.
func crdYAML(group string, versions ...string) string {
	var text strings.Builder
	fmt.Fprintf(&text, `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %s}
spec:
  group: %s
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
`, crdName(group), group)
	for i, version := range versions {
		fmt.Fprintf(&text, "  - {name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}\n", version, i == 0)
	}
	return text.String()
}

// charts returns the story's chart, by version.
func (st *story) charts(s *harness.Scenario) map[string]chartrepo.Files {
	files := chartrepo.Files{}
	for _, t := range st.templates {
		text, err := os.ReadFile(filepath.Join("testdata", t.file))
		s.Must(err)
		files["templates/"+t.file] = string(text)
	}
	charts, group := map[string]chartrepo.Files{firstVersion: files}, st.crd.group(s.Namespace)
	switch st.crd {
	case noCRD:
	case templatedCRD:
		files["templates/crd.yaml"] = crdYAML(group, "v1")
	case sharedCRD, newCRD:
		files["crds/crd.yaml"] = crdYAML(group, "v1")
	case upgradedCRD:
		files["crds/crd.yaml"] = crdYAML(group, "v1")
		charts[secondVersion] = files.With(chartrepo.Files{"crds/crd.yaml": crdYAML(group, "v1", "v2")})
	}
	return charts
}

// sources names the records, and all that the story's chart makes.
func (st *story) sources(namespace string) []witness.Source {
	sources := []witness.Source{{Resource: secret.resource, Namespace: namespace}}
	for _, t := range st.templates {
		switch t {
		case secret:
		case ownNamespace:
			sources = append(sources, witness.Source{Resource: t.resource, Name: namespace + "-own"})
		case claimingSet, database:
			sources = append(sources, witness.Source{Resource: t.resource, Namespace: namespace}, witness.Source{Resource: claim.resource, Namespace: namespace})
		case widget:
			sources = append(sources, witness.Source{Resource: t.resource, Namespace: namespace + "-own"})
		default:
			sources = append(sources, witness.Source{Resource: t.resource, Namespace: namespace})
		}
	}
	if st.crd != noCRD {
		sources = append(sources, witness.Source{Resource: crdResource, Name: crdName(st.crd.group(namespace))})
	}
	return sources
}
