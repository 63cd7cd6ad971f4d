// Package rbac works out the least rights that let an account install, upgrade and uninstall a chart.
package rbac

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/windvane-dev/windvane/api/v1alpha1"
	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/kube"
)

// Options say who is to deploy what.
type Options struct {
	Release kube.Release
	Account kube.Account
	// AnyRelease asks for the rights to deploy the chart under any name and in any namespace, as an operator does.
	AnyRelease bool
	// Tests includes the chart's test hooks.
	Tests bool
	// Diagnostics adds what is read only to explain a failure.
	Diagnostics bool
	// Leases adds those by which commands take turns.
	Leases bool
}

// Needs collects the rights that one account needs.
type Needs struct {
	Options
	// client is nil if there is no cluster to ask.
	client *kube.Client
	// defined holds the kinds of the chart's own CRDs.
	defined map[schema.GroupKind]kube.Resource
	// newNamespaces are made by the chart, so no Role can be put there beforehand.
	newNamespaces sets.Set[string]
	// kinds are those of the objects that are covered.
	kinds    sets.Set[string]
	rights   sets.Set[right]
	warnings sets.Set[string]
}

// New returns the needs of a release that has only its records. client may be nil.
func New(client *kube.Client, options Options) *Needs {
	n := &Needs{
		Options: options, client: client, defined: map[schema.GroupKind]kube.Resource{},
		newNamespaces: sets.New[string](), kinds: sets.New[string](), rights: sets.New[right](), warnings: sets.New[string](),
	}
	n.allow(right{namespace: options.Release.Namespace, resource: "secrets"}, "get", "list", "watch", "create", "patch", "delete")
	if options.Leases {
		n.allow(right{namespace: options.Release.Namespace, group: kube.Lease.Group, resource: "leases"}, "get", "create", "update", "delete")
	}
	return n
}

// Warnings say where the rights may be wrong, or wider than they look.
func (n *Needs) Warnings() []string { return sets.List(n.warnings) }

func (n *Needs) warn(format string, args ...any) { n.warnings.Insert(fmt.Sprintf(format, args...)) }

func (n *Needs) allow(r right, verbs ...string) {
	for _, r.verb = range verbs {
		n.rights.Insert(r)
	}
}

// AddInput adds the right to read an object that a Release names. It reports whether a Release can name one of that kind.
func (n *Needs) AddInput(kind, name string) (known bool) {
	sources := sourcev1.GroupVersion.Group
	group, known := map[string]string{"secret": "", "configmap": "", "helmchart": sources, "ocirepository": sources, "externalartifact": sources}[strings.ToLower(kind)]
	if known {
		n.allow(right{namespace: n.Account.Namespace, group: group, resource: Plural(kind), name: name}, "get")
	}
	return known
}

// AddDependency adds the right to read a Release of another namespace.
func (n *Needs) AddDependency(namespace, name string) {
	n.allow(right{namespace: namespace, group: v1alpha1.GroupVersion.Group, resource: "releases", name: name}, "get")
}

// member is an object of a revision, in its namespace.
type member struct {
	*apply.Object
	resource kube.Resource
	// hook is nil for an object of the manifest.
	hook *helmrelease.Hook
	// unnamed says that its name cannot be foreseen.
	unnamed bool
}

// AddRevision adds the rights for a manifest and its hooks.
func (n *Needs) AddRevision(ctx context.Context, manifest string, hooks []*helmrelease.Hook) error {
	members, err := n.membersOf(ctx, manifest, hooks)
	if err != nil {
		return err
	}
	return n.addMembers(members)
}

func (n *Needs) membersOf(ctx context.Context, manifest string, hooks []*helmrelease.Hook) (members []*member, _ error) {
	add := func(manifest string, hook *helmrelease.Hook) error {
		objects, err := apply.Parse(manifest)
		for _, object := range objects {
			n.learnDefinition(object)
			members = append(members, &member{Object: object, hook: hook, unnamed: n.AnyRelease || object.Ref.Name == ""})
		}
		return err
	}
	err := add(manifest, nil)
	for _, hook := range hooks {
		if n.Tests || slices.ContainsFunc(hook.Events, func(event helmrelease.HookEvent) bool { return event != helmrelease.HookTest }) {
			err = cmp.Or(err, add(hook.Manifest, hook))
		}
	}
	for _, m := range members {
		if err == nil {
			m.resource, err = n.resourceOf(ctx, m.Ref)
			m.Ref.Namespace = n.namespaceOf(m.resource, m.Ref.Namespace)
		}
	}
	return members, err
}

func (n *Needs) namespaceOf(resource kube.Resource, given string) string {
	if !resource.Namespaced {
		return ""
	}
	return cmp.Or(given, n.Release.Namespace)
}

func (n *Needs) addMembers(members []*member) error {
	for _, m := range members {
		verbs := []string{"get", "patch", "delete"}
		if policy, _ := m.Field("metadata", "annotations", kube.PolicyAnnotation).(string); m.hook == nil && kube.IsKept(policy) {
			verbs = verbs[:2]
		}
		n.addObject(m, verbs...)
		n.addImplied(m)
		n.kinds.Insert(m.Ref.Kind)
		if err := n.addGranted(m, members); err != nil {
			return fmt.Errorf("%s: %w", m.Ref, err)
		}
	}
	return nil
}

// addObject limits verbs to the object's name outside the release's namespace. Inside it that would protect
// nothing, since the account holds all of its Secrets. RBAC cannot limit create, list and watch by name.
func (n *Needs) addObject(m *member, verbs ...string) {
	r := right{namespace: m.Ref.Namespace, group: m.resource.Kind.Group, resource: m.resource.Name}
	n.allow(r, "create")
	if m.Ref.Namespace == n.Release.Namespace || !m.Ref.Is(kube.Secret) { // a listing shows all of a namespace's data
		n.allow(r, "list", "watch")
	}
	if m.Ref.Namespace != n.Release.Namespace && !m.unnamed {
		r.name = m.Ref.Name
	}
	n.allow(r, verbs...)
}

// addImplied adds what the engine reads and writes beside an object.
func (n *Needs) addImplied(m *member) {
	beside := func(group, resource string) right {
		return right{namespace: m.Ref.Namespace, group: group, resource: resource}
	}
	switch {
	case m.Ref.Is(kube.CRD) && m.hook == nil: // it is deleted only once it is seen to have no instances
		group, _ := m.Field("spec", "group").(string)
		plural, _ := m.Field("spec", "names", "plural").(string)
		n.allow(beside(group, plural), "list")
	case m.Ref.Is(kube.StatefulSet) && m.Field("spec", "volumeClaimTemplates") != nil: // its claims are grown, or kept
		n.allow(beside("", "persistentvolumeclaims"), "list", "patch")
	case m.Ref.Is(kube.Claim): // only an Event shows that it waits for its first consumer
		n.allow(beside("", "events"), "list")
	case m.Ref.Is(kube.Namespace) && m.Ref.Name != n.Release.Namespace:
		n.newNamespaces.Insert(m.Ref.Name)
		n.warn("The chart makes the namespace %s, so rights in it are granted in all namespaces. An uninstall leaves it, since the account may not see all that it holds.", m.Ref.Name)
	}
	if n.Diagnostics && (apply.IsWorkload(m.Ref) || m.Ref.RunsOnce()) {
		n.allow(beside("", "pods"), "get", "list", "watch")
		n.allow(beside("", "pods/log"), "get")
		n.allow(beside("", "events"), "list")
		if m.Ref.Is(kube.Deployment) {
			n.allow(beside("apps", "replicasets"), "list")
		}
	}
}
