package rbac

import (
	"bytes"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/windvane-dev/windvane/internal/kube"
)

// object is an account, a role or a binding. Kubernetes' own types would take ten lines for each rule.
type object struct {
	APIVersion string      `yaml:"apiVersion"`
	Kind       string      `yaml:"kind"`
	Metadata   reference   `yaml:"metadata,flow"`
	Rules      []rule      `yaml:"rules,omitempty"`
	RoleRef    reference   `yaml:"roleRef,omitempty,flow"`
	Subjects   []reference `yaml:"subjects,omitempty,flow"`
}

type reference struct {
	APIGroup  string `yaml:"apiGroup,omitempty"`
	Kind      string `yaml:"kind,omitempty"`
	Name      string `yaml:"name"`
	Namespace string `yaml:"namespace,omitempty"`
}

type rule struct {
	APIGroups       []string `yaml:"apiGroups,omitempty,flow"`
	Resources       []string `yaml:"resources,omitempty,flow"`
	ResourceNames   []string `yaml:"resourceNames,omitempty,flow"`
	NonResourceURLs []string `yaml:"nonResourceURLs,omitempty,flow"`
	Verbs           []string `yaml:"verbs,flow"`
}

// Manifest returns the account, and a role and a binding for the cluster and for each namespace that needs them.
// It adds to the warnings.
func (n *Needs) Manifest() ([]byte, error) {
	account := reference{Name: n.Account.Name, Namespace: n.Account.Namespace}
	objects := []object{{APIVersion: "v1", Kind: kube.ServiceAccount.Kind, Metadata: account}}
	account.Kind = rbacv1.ServiceAccountKind
	byNamespace := n.byNamespace()
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		role := object{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: "Role", Metadata: reference{Name: n.roleName(), Namespace: namespace}}
		if namespace == "" {
			role.Kind = "ClusterRole"
		}
		for _, r := range rulesOf(byNamespace[namespace]) {
			role.Rules = append(role.Rules, rule{r.APIGroups, r.Resources, r.ResourceNames, r.NonResourceURLs, r.Verbs})
		}
		objects = append(objects, role, object{
			APIVersion: role.APIVersion, Kind: role.Kind + "Binding", Metadata: role.Metadata,
			RoleRef: reference{APIGroup: rbacv1.GroupName, Kind: role.Kind, Name: role.Metadata.Name}, Subjects: []reference{account},
		})
	}
	text := bytes.NewBufferString("---\n")
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	for _, o := range objects {
		if err := encoder.Encode(o); err != nil {
			return nil, err
		}
	}
	err := encoder.Close()
	return text.Bytes(), err
}

// ReachesOut reports whether any right holds outside the namespaces of the release and the account.
func (n *Needs) ReachesOut() bool {
	return slices.ContainsFunc(n.rights.UnsortedList(), func(r right) bool {
		return r.namespace != n.Release.Namespace && r.namespace != n.Account.Namespace
	})
}

// roleName is unlike any that a chart makes, and differs between releases and between accounts.
func (n *Needs) roleName() string {
	name := "windvane:" + n.Account.Namespace + ":" + n.Account.Name + ":"
	if n.Release.Namespace != n.Account.Namespace && !n.AnyRelease {
		name += n.Release.Namespace + ":"
	}
	return name + n.Release.Name
}

func (n *Needs) byNamespace() map[string][]right {
	rights := sets.New[right]()
	for r := range n.rights {
		if n.newNamespaces.Has(r.namespace) || (n.AnyRelease && r.namespace == n.Release.Namespace) {
			r.namespace = ""
		}
		rights.Insert(r)
	}
	byNamespace := map[string][]right{}
	for _, r := range fewest(rights) {
		byNamespace[r.namespace] = append(byNamespace[r.namespace], r)
		if r.leadsToAll() {
			n.warn("The chart's roles or bindings need rights with which the account can make itself an administrator of the cluster.")
		}
	}
	return byNamespace
}
