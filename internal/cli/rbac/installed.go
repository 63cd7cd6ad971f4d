package rbac

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/windvane-dev/windvane/internal/cli/subject"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// AddInstalled adds the rights to prune what the release has now.
func (n *Needs) AddInstalled(ctx context.Context) error {
	err := n.addInstalled(ctx)
	if apierrors.IsForbidden(err) {
		n.warn("You may not read all that the release has now, so objects that an upgrade would prune may not be covered.")
		return nil
	}
	return err
}

func (n *Needs) addInstalled(ctx context.Context) error {
	history, err := subject.History(ctx, n.client, n.Release)
	for _, revision := range history.Installed().InEffect() {
		var secret corev1.Secret
		if _, err := n.client.Get(ctx, kube.NewRef(kube.Secret, n.Release.Namespace, revision.Live.Name), &secret); err != nil {
			return err
		}
		var members []*member
		content, err := record.DecodeExactContent(secret.Data["release"])
		if err == nil {
			members, err = n.membersOf(ctx, content.Manifest, nil)
		}
		if err != nil { // its text may quote the manifest
			n.warn("Revision %d cannot be read, so objects that an upgrade would prune from it are not covered.", revision.Number)
			continue
		}
		for _, m := range members {
			if err := n.addPrunable(ctx, m); err != nil {
				return err
			}
		}
	}
	return err
}

// addPrunable does not take a record's word, since anyone who can write Secrets beside it can make it name any object.
// The object itself must be marked as the release's, and the rules of a role in it count for nothing.
func (n *Needs) addPrunable(ctx context.Context, m *member) error {
	if m.unnamed {
		return nil
	}
	r := right{namespace: m.Ref.Namespace, group: m.resource.Kind.Group, resource: m.resource.Name, name: m.Ref.Name}
	live, err := n.client.Metadata(ctx, m.Ref)
	switch {
	case err != nil:
	case live == nil && (!m.Ref.Is(kube.Secret) || m.Ref.Namespace == n.Release.Namespace): // the engine has to see that it is gone
		n.allow(r, "get")
	case live != nil && kube.ReleaseOf(live.Annotations) == n.Release:
		n.allow(r, "get", "delete")
	}
	return err
}
