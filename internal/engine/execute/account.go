package execute

import (
	"context"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// lastToGo returns the objects that an uninstall needs until its end, in the order to delete them:
// the chart's Namespaces and, if the chart holds them, the acting account, its bindings and their roles.
func (e *Executor) lastToGo(ctx context.Context, revision *record.Revision) ([]kube.Ref, error) {
	if e.head().lastToGo != nil {
		return e.head().lastToGo, nil
	}
	account, refs := e.View.Account, record.Refs(revision.Journal.Inventory)
	last, rights := []kube.Ref{}, []kube.Ref{}
	for _, ref := range refs {
		switch {
		case ref.Is(kube.Namespace):
			last = append(last, ref)
		case account.IsOwn():
		case ref.Is(kube.ServiceAccount) && ref.Namespace == account.Namespace && ref.Name == account.Name:
			last = slices.Insert(last, 0, ref)
		case ref.Group == rbacv1.GroupName && (ref.Kind == "RoleBinding" || ref.Kind == "ClusterRoleBinding"):
			var binding rbacv1.RoleBinding // a ClusterRoleBinding has the same shape
			if _, err := e.View.Get(ctx, ref, &binding); err != nil && !apierrors.IsForbidden(err) {
				return nil, err
			}
			if bindsAccount(&binding, account) {
				rights = append(rights, ref)
				rights = append(rights, slices.DeleteFunc(slices.Clone(refs), func(role kube.Ref) bool {
					return role.Kind != binding.RoleRef.Kind || role.Name != binding.RoleRef.Name || (role.Namespace != "" && role.Namespace != ref.Namespace)
				})...)
			}
		}
	}
	last = append(last, rights...)
	e.head().lastToGo = last
	return last, nil
}

func bindsAccount(binding *rbacv1.RoleBinding, account kube.Account) bool {
	return slices.ContainsFunc(binding.Subjects, func(subject rbacv1.Subject) bool {
		inNamespace := subject.Namespace == account.Namespace || (subject.Namespace == "" && binding.Namespace == account.Namespace)
		return (subject.Kind == rbacv1.ServiceAccountKind && subject.Name == account.Name && inNamespace) || subject.Name == account.User()
	})
}

// removeLast deletes what lastToGo named. Each deletion may remove the right to make the next, so a refusal is no error.
func (e *Executor) removeLast(ctx context.Context, revision *record.Revision, last []kube.Ref) (left []kube.Ref, err error) {
	for _, ref := range last {
		removal := e.newRemoval(revision)
		e.Target.Remove(ctx, []kube.Ref{ref}, removal)
		removal.NoteKept(revision.Journal)
		for _, blocker := range removal.Blocked {
			if kube.IsRefusal(blocker.Err) {
				left = append(left, ref)
			} else if blocker.Err != nil {
				return nil, blocker.Err
			}
		}
	}
	return left, nil
}

// IsStranded reports whether the acting account is gone or going, and the release with it: the chart holds the account,
// or the release's namespace is going too. Any other release would be left running, so its deletion waits for the rights.
func (e *Executor) IsStranded(ctx context.Context) bool {
	account := e.View.Account
	if account.IsOwn() {
		return false
	}
	isGoing := func(ref kube.Ref) bool {
		live, err := e.View.As(kube.Account{}).Look(ctx, ref)
		return err == nil && (live == nil || live.Deleting)
	}
	self := kube.NewRef(kube.ServiceAccount, account.Namespace, account.Name)
	if !isGoing(kube.NewRef(kube.Namespace, "", account.Namespace)) && !isGoing(self) {
		return false
	}
	return slices.Contains(e.Desired.Memo.Inventory, self) || isGoing(kube.NewRef(kube.Namespace, "", e.Desired.Release.Namespace))
}
