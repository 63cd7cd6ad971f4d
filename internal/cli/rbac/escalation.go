package rbac

import (
	"cmp"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// addGranted follows Kubernetes' rule that nobody grants rights that they lack. The account gets the rights that the chart's
// roles hold, and not the verb escalate, with which it could write any rights into them.
func (n *Needs) addGranted(m *member, all []*member) error {
	if m.Ref.Group != rbacv1.GroupName {
		return nil
	}
	if strings.HasSuffix(m.Ref.Kind, "Binding") {
		n.addBinding(m, all)
		return nil
	}
	var role rbacv1.ClusterRole // a Role has the same shape
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(map[string]any{"rules": m.Body["rules"]}, &role); err != nil {
		return err
	}
	for _, rule := range role.Rules {
		// Names may follow the release's. Without them, these verbs would lead to all rights.
		if n.AnyRelease && !slices.ContainsFunc(rule.Verbs, isEscalating) {
			rule.ResourceNames = nil
		}
		n.rights.Insert(rightsOf(m.Ref.Namespace, rule)...)
	}
	if isAggregated(m) {
		r := right{group: rbacv1.GroupName, resource: "clusterroles"}
		if !m.unnamed && m.hook == nil { // a hook is created by a request that has no name
			r.name = m.Ref.Name
		}
		n.allow(r, "escalate")
	}
	return nil
}

func isEscalating(verb string) bool {
	return verb == "escalate" || verb == "bind" || verb == "impersonate"
}

func isAggregated(role *member) bool { return role.Field("aggregationRule") != nil }

// addBinding adds the verb bind, unless the account holds the role's rights and the role is there first.
func (n *Needs) addBinding(binding *member, all []*member) {
	kind, _ := binding.Field("roleRef", "kind").(string)
	name, _ := binding.Field("roleRef", "name").(string)
	r := right{namespace: binding.Ref.Namespace, group: rbacv1.GroupName, resource: strings.ToLower(kind) + "s", name: name}
	for _, role := range all {
		if role.Ref.Group != rbacv1.GroupName || role.Ref.Kind != kind || role.Ref.Name != name || (role.Ref.Namespace != "" && role.Ref.Namespace != binding.Ref.Namespace) {
			continue
		}
		if !isAggregated(role) && comesBefore(role, binding) {
			return
		} else if role.unnamed {
			r.name = ""
		}
	}
	n.allow(r, "bind")
}

func comesBefore(role, binding *member) bool {
	if role.hook == nil || binding.hook == nil {
		return role.hook == binding.hook // in the manifest, roles come before bindings
	}
	return slices.Equal(role.hook.Events, binding.hook.Events) &&
		cmp.Or(cmp.Compare(role.hook.Weight, binding.hook.Weight), cmp.Compare(role.hook.Name, binding.hook.Name)) <= 0
}
