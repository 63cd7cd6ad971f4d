package rbac

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// right is one verb on one resource, or on one URL. An empty namespace or name stands for all.
type right struct {
	namespace, group, resource, name, url, verb string
}

func rightsOf(namespace string, rule rbacv1.PolicyRule) (rights []right) {
	names := rule.ResourceNames
	if len(names) == 0 {
		names = []string{""}
	}
	for _, verb := range rule.Verbs {
		for _, url := range rule.NonResourceURLs {
			rights = append(rights, right{url: url, verb: verb})
		}
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				for _, name := range names {
					rights = append(rights, right{namespace: namespace, group: group, resource: resource, name: name, verb: verb})
				}
			}
		}
	}
	return rights
}

func (r right) covers(other right) bool {
	matches := func(own, wanted, all string) bool { return own == wanted || own == all }
	return r.url == other.url && matches(r.verb, other.verb, rbacv1.VerbAll) &&
		matches(r.group, other.group, rbacv1.APIGroupAll) && matches(r.resource, other.resource, rbacv1.ResourceAll) &&
		matches(r.namespace, other.namespace, "") && matches(r.name, other.name, "")
}

// leadsToAll reports whether the holder of a right can give itself any other.
func (r right) leadsToAll() bool {
	return r.namespace == "" && (r.covers(right{group: rbacv1.GroupName, resource: "clusterroles", name: r.name, verb: "escalate"}) ||
		r.covers(right{group: rbacv1.GroupName, resource: "clusterroles", name: "cluster-admin", verb: "bind"}))
}

// fewest drops each right that another covers.
func fewest(rights sets.Set[right]) []right {
	all := rights.UnsortedList()
	return slices.DeleteFunc(slices.Clone(all), func(r right) bool {
		return slices.ContainsFunc(all, func(other right) bool { return other != r && other.covers(r) })
	})
}

// rulesOf folds the rights of one namespace into few rules, in a stable order.
func rulesOf(rights []right) []rbacv1.PolicyRule {
	rules := make([]rbacv1.PolicyRule, len(rights))
	for i, r := range rights {
		rules[i] = rbacv1.PolicyRule{Verbs: []string{r.verb}}
		if r.url != "" {
			rules[i].NonResourceURLs = []string{r.url}
			continue
		}
		rules[i].APIGroups, rules[i].Resources = []string{r.group}, []string{r.resource}
		if r.name != "" {
			rules[i].ResourceNames = []string{r.name}
		}
	}
	rules = fold(rules, func(rule *rbacv1.PolicyRule) *[]string { return &rule.Verbs })
	rules = fold(rules, func(rule *rbacv1.PolicyRule) *[]string { return &rule.ResourceNames })
	rules = fold(rules, func(rule *rbacv1.PolicyRule) *[]string { return &rule.Resources })
	slices.SortFunc(rules, func(a, b rbacv1.PolicyRule) int {
		return cmp.Or(slices.Compare(a.NonResourceURLs, b.NonResourceURLs), slices.Compare(a.APIGroups, b.APIGroups),
			slices.Compare(a.Resources, b.Resources), slices.Compare(a.ResourceNames, b.ResourceNames))
	})
	return rules
}

// fold joins the rules that differ in one list alone. An empty list means all, and is joined with no other.
func fold(rules []rbacv1.PolicyRule, list func(*rbacv1.PolicyRule) *[]string) []rbacv1.PolicyRule {
	joined := map[string]rbacv1.PolicyRule{}
	for _, rule := range rules {
		items := *list(&rule)
		*list(&rule) = nil
		key := fmt.Sprintf("%t %q", len(items) == 0, [][]string{rule.Verbs, rule.APIGroups, rule.Resources, rule.ResourceNames, rule.NonResourceURLs})
		earlier := joined[key]
		*list(&rule) = slices.Sorted(slices.Values(slices.Concat(*list(&earlier), items)))
		joined[key] = rule
	}
	return slices.Collect(maps.Values(joined))
}
