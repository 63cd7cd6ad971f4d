package rbac

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/kube"
)

// clusterScoped are the built-in kinds that have no namespace, for when there is no cluster to ask.
var clusterScoped = strings.Fields(`APIService CSIDriver CSINode CertificateSigningRequest CustomResourceDefinition DeviceClass FlowSchema
	IPAddress IngressClass MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration Namespace Node
	PersistentVolume PriorityClass PriorityLevelConfiguration ResourceSlice RuntimeClass ServiceCIDR StorageClass ValidatingAdmissionPolicy
	ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttachment VolumeAttributesClass`)

func (n *Needs) learnDefinition(object *apply.Object) {
	plural, _ := object.Field("spec", "names", "plural").(string)
	for _, kind := range apply.ServedKinds(object) {
		n.defined[kind.GroupKind()] = kube.Resource{Kind: kind, Name: plural, Namespaced: object.Field("spec", "scope") != "Cluster"}
	}
}

// resourceOf asks the chart's CRDs and then the cluster, and else goes by the kind's name.
func (n *Needs) resourceOf(ctx context.Context, ref kube.Ref) (kube.Resource, error) {
	if resource, defined := n.defined[ref.GroupKind()]; defined {
		return resource, nil
	}
	if n.client != nil {
		if resource, err := n.client.Locate(ctx, ref); !kube.IsGone(err) {
			return resource, err
		}
	}
	resource := kube.Resource{
		Kind: ref.GroupKind().WithVersion(ref.Version), Name: Plural(ref.Kind),
		Namespaced: !strings.HasPrefix(ref.Kind, "Cluster") && !slices.Contains(clusterScoped, ref.Kind),
	}
	if ref.IsCustom() {
		scope := map[bool]string{true: "namespaced", false: "cluster-wide"}[resource.Namespaced]
		n.warn("No CRD for %s was found. It is taken to be the %s resource %q.", ref.GroupKind(), scope, resource.Name)
	}
	return resource, nil
}

// Plural returns the usual name of a kind's resource.
func Plural(kind string) string {
	name := strings.ToLower(kind)
	hasSuffix := func(suffixes ...string) bool {
		return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
	}
	switch {
	case hasSuffix("ay", "ey", "oy"):
		return name + "s"
	case hasSuffix("x", "ch", "sh"):
		return name + "es"
	}
	plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Kind: kind})
	return plural.Resource
}

// builtInAPIs returns what a cluster with no extensions serves, as Helm's Capabilities list it.
func builtInAPIs() []string {
	apis := []string{"apiextensions.k8s.io/v1", "apiextensions.k8s.io/v1/CustomResourceDefinition", "apiregistration.k8s.io/v1", "apiregistration.k8s.io/v1/APIService"}
	for kind := range scheme.Scheme.AllKnownTypes() {
		if kind.Version == "v1" || kind.Version == "v2" {
			apis = append(apis, kind.GroupVersion().String(), kind.GroupVersion().String()+"/"+kind.Kind)
		}
	}
	slices.Sort(apis)
	return slices.Compact(apis)
}
