package flux

import (
	"strings"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
)

// An inventory entry's ID is NAMESPACE_NAME_GROUP_KIND. In the name of an RBAC object, "__" stands for a colon.
const (
	idSeparator = "_"
	idColon     = "__"
)

func inventoryOf(refs []kube.Ref) *helmv2.ResourceInventory {
	inventory := &helmv2.ResourceInventory{Entries: make([]helmv2.ResourceRef, len(refs))}
	for i, ref := range refs {
		if ref.Group == rbacv1.GroupName {
			ref.Name = strings.ReplaceAll(ref.Name, ":", idColon)
		}
		inventory.Entries[i] = helmv2.ResourceRef{ID: strings.Join([]string{ref.Namespace, ref.Name, ref.Group, ref.Kind}, idSeparator), Version: ref.Version}
	}
	return inventory
}

// sealsMark begins the seals of the records. The status has no field for them,
// so they take a deprecated one, which helm-controller clears when it takes over.
const sealsMark = "windvane:"

func sealsIn(status *helmv2.HelmReleaseStatus) (seals []string, written bool) {
	text, written := strings.CutPrefix(status.LastAttemptedValuesChecksum, sealsMark) //nolint:staticcheck // see sealsMark
	if !written {
		return nil, false
	}
	return strings.Fields(text), true
}

func setSeals(status *helmv2.HelmReleaseStatus, seals []string) {
	status.LastAttemptedValuesChecksum = sealsMark + strings.Join(seals, " ") //nolint:staticcheck // see sealsMark
}

// memoOf skips entries that are malformed: anyone may have edited a status.
func memoOf(status *helmv2.HelmReleaseStatus) (memo intent.Memo) {
	var ours bool
	memo.Seals, ours = sealsIn(status)
	if status.LastAttemptedReleaseAction == helmv2.ReleaseActionUninstall {
		memo.Attempts = int(status.Failures)
	}
	if status.Inventory == nil {
		return memo
	}
	for _, entry := range status.Inventory.Entries {
		parts := strings.Split(entry.ID, idSeparator)
		last := len(parts) - 1
		if last < 3 {
			continue
		}
		ref := kube.Ref{Namespace: parts[0], Name: strings.Join(parts[1:last-1], idSeparator), Group: parts[last-1], Kind: parts[last], Version: entry.Version}
		if ref.Group == rbacv1.GroupName {
			ref.Name = strings.ReplaceAll(ref.Name, idColon, ":")
		}
		if ours || !ref.Is(kube.CRD) { // helm-controller lists those of crds/ too, which are no release's
			memo.Inventory = append(memo.Inventory, ref)
		}
	}
	return memo
}
