package differential

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/sandbox"
	"github.com/windvane-dev/windvane/internal/sandbox/proxy"
)

// scope is a resource, in the release's namespace or in the whole cluster.
type scope struct {
	group, resource string
	clusterWide     bool
}

// rights holds verbs.
type rights map[scope][]string

var (
	everything = scope{"*", "*", true}
	allRights  = rights{everything: {"*"}}
)

// rightsUsed returns what Helm has asked of the API server in this life.
func (l *life) rightsUsed() rights {
	used := rights{}
	add := func(s scope, verb string) {
		if !slices.Contains(used[s], verb) {
			used[s] = append(used[s], verb)
		}
	}
	for _, r := range l.recorder.Requests(func(r proxy.Request) bool { return r.As == l.namespace && r.Resource != "" }) {
		s := scope{r.Group, strings.TrimSuffix(r.Resource+"/"+r.Subresource, "/"), r.Namespace == ""}
		add(s, r.Verb)
		// Whoever writes a role or a binding must hold what it gives, or these verbs. No request shows that.
		if r.Group == rbacv1.GroupName && (r.Verb == "create" || r.Verb == "patch") {
			if role, isBinding := strings.CutSuffix(r.Resource, "bindings"); isBinding {
				add(scope{r.Group, role + "s", s.clusterWide}, "bind")
			} else {
				add(s, "escalate")
			}
		}
	}
	return used
}

func (r rights) allow(group, resource, verb string) bool {
	return r[everything] != nil || slices.Contains(slices.Concat(r[scope{group, resource, false}], r[scope{group, resource, true}]), verb)
}

func (r rights) String() string {
	var lines []string
	for s, verbs := range r {
		lines = append(lines, s.resource+": "+strings.Join(slices.Sorted(slices.Values(verbs)), ","))
	}
	slices.Sort(lines)
	return strings.Join(lines, "; ")
}

// grant gives rights to Windvane's account, under a name that the life has not used, and waits until they hold.
func (l *life) grant(ctx context.Context, name string, r rights) error {
	rules := map[bool][]rbacv1.PolicyRule{}
	for s, verbs := range r {
		rules[s.clusterWide] = append(rules[s.clusterWide], rbacv1.PolicyRule{APIGroups: []string{s.group}, Resources: []string{s.resource}, Verbs: verbs})
	}
	rbac, named := l.Client.RbacV1(), metav1.ObjectMeta{Name: l.namespace + "-" + name}
	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: l.user()}}
	var errs [4]error
	if len(rules[false]) > 0 {
		binding := &rbacv1.RoleBinding{ObjectMeta: named, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: named.Name}}
		_, errs[0] = rbac.Roles(l.namespace).Create(ctx, &rbacv1.Role{ObjectMeta: named, Rules: rules[false]}, metav1.CreateOptions{})
		_, errs[1] = rbac.RoleBindings(l.namespace).Create(ctx, binding, metav1.CreateOptions{})
	}
	if len(rules[true]) > 0 {
		binding := &rbacv1.ClusterRoleBinding{ObjectMeta: named, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: named.Name}}
		_, errs[2] = rbac.ClusterRoles().Create(ctx, &rbacv1.ClusterRole{ObjectMeta: named, Rules: rules[true]}, metav1.CreateOptions{})
		_, errs[3] = rbac.ClusterRoleBindings().Create(ctx, binding, metav1.CreateOptions{})
	}
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, granted := range rules {
		if err := sandbox.Poll(ctx, func(ctx context.Context) error { return l.allowed(ctx, granted[0]) }); err != nil {
			return err
		}
	}
	return nil
}

func (l *life) allowed(ctx context.Context, rule rbacv1.PolicyRule) error {
	asked := &authorizationv1.ResourceAttributes{Namespace: l.namespace, Verb: rule.Verbs[0], Group: rule.APIGroups[0], Resource: rule.Resources[0]}
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: l.user(), ResourceAttributes: asked}}
	review, err := l.Client.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	if err == nil && !review.Status.Allowed {
		return fmt.Errorf("the account may not %s %s yet", asked.Verb, asked.Resource)
	}
	return err
}
