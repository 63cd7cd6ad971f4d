package record

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/windvane-dev/windvane/internal/kube"
)

// The claim is in labels because the Helm CLI copies those into its next revision.
const (
	ownerGroupLabel     = "windvane.dev/owner-group"
	ownerKindLabel      = "windvane.dev/owner-kind"
	ownerNamespaceLabel = "windvane.dev/owner-namespace"
	ownerNameLabel      = "windvane.dev/owner-name"

	maxReleaseName = 53
)

// Owner is the object that claims a release, as a record's labels hold it. It
// has no UID: an object restored from a backup is the same owner. The zero
// Owner claims nothing.
type Owner struct {
	Group, Kind, Namespace, Name string
}

// NewOwner returns the Owner that stands for an object.
func NewOwner(kind schema.GroupKind, namespace, name string) Owner {
	return Owner{shorten(kind.Group, validation.LabelValueMaxLength), kind.Kind, namespace, shorten(name, validation.LabelValueMaxLength)}
}

// IsZero reports whether o is no owner.
func (o Owner) IsZero() bool { return o.Kind == "" }

func (o Owner) String() string {
	return o.Kind + " " + strings.TrimPrefix(o.Namespace+"/"+o.Name, "/")
}

// UnclaimCommand returns the command that takes the claim off a release's records.
func UnclaimCommand(release kube.Release) string {
	return fmt.Sprintf("kubectl label secrets -n %s -l %s,name=%s %s-", release.Namespace, kube.RecordLabels, release.Name, ownerKindLabel)
}

// ReleaseName returns name, shortened in a stable way if Helm would refuse its length.
func ReleaseName(name string) string { return shorten(name, maxReleaseName) }

func shorten(name string, limit int) string {
	const hashLength = 12
	if len(name) <= limit {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return strings.TrimRight(name[:limit-hashLength-1], ".") + "-" + hex.EncodeToString(sum[:])[:hashLength]
}

// IsClaimLabel reports whether a record's label is part of its claim.
func IsClaimLabel(key string) bool {
	_, is := Owner{}.labels()[key]
	return is
}

func ownerIn(labels map[string]string) Owner {
	if labels[ownerKindLabel] == "" {
		return Owner{}
	}
	return Owner{labels[ownerGroupLabel], labels[ownerKindLabel], labels[ownerNamespaceLabel], labels[ownerNameLabel]}
}

func (o Owner) labels() map[string]string {
	return map[string]string{ownerGroupLabel: o.Group, ownerKindLabel: o.Kind, ownerNamespaceLabel: o.Namespace, ownerNameLabel: o.Name}
}
