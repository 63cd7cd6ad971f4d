package record

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/windvane-dev/windvane/internal/kube"
)

// Revision is what the metadata of one record says.
type Revision struct {
	Number int
	Status common.Status
	Owner  Owner
	// Journal is nil if another tool wrote the record last, or the journal is damaged.
	Journal *Journal
	// Newer is set if a later Windvane wrote the journal.
	Newer *NewerFormatError
	// Labels are the release's own, for a record that is still to be created. Relabel changes them at the next write.
	Labels  map[string]string
	Relabel LabelChanges
	// Live is the record's Secret.
	Live *kube.Live

	unsavedRemains *Remains
}

// Busy reports whether the record says that an operation is under way.
func (r *Revision) Busy() bool { return r.Status.IsPending() || r.Status == common.StatusUninstalling }

// Deployed reports whether the record's status is deployed.
func (r *Revision) Deployed() bool { return r.Status == common.StatusDeployed }

// Unfinished reports whether the record holds an operation of Windvane's that
// has neither ended nor been abandoned.
func (r *Revision) Unfinished() bool {
	return r.Journal != nil && !r.Journal.Abandoned && (r.Busy() || r.Status == common.StatusFailed)
}

// HasInventory reports whether the journal lists the revision's objects.
func (r *Revision) HasInventory() bool { return r.Journal != nil && r.Journal.Inventory != nil }

// ReleaseLabels returns the labels that someone gave the release, as with helm --labels.
func (r *Revision) ReleaseLabels() map[string]string {
	labels := maps.Clone(r.Live.Record.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return isReservedLabel(key) })
	return labels
}

// SecretName returns the name that Helm gives a revision's record.
func SecretName(release string, number int) string {
	return "sh.helm.release.v1." + release + ".v" + strconv.Itoa(number)
}

// History is a release's revisions, oldest first.
type History []*Revision

// NewHistory reads the metadata of one release's records. A Secret that is not
// named as a record is, such as a copy that someone made, is left out.
func NewHistory(records []*kube.Live) History { return newHistory(records, nil) }

// newHistory takes known for the head if that record is unchanged, which spares decoding its journal.
func newHistory(records []*kube.Live, known *Revision) History {
	history := make(History, 0, len(records))
	for _, live := range records {
		labels := live.Record.Labels
		number, err := strconv.Atoi(live.Name[strings.LastIndex(live.Name, "v")+1:])
		if err == nil && number > 0 && live.Name == SecretName(labels["name"], number) {
			history = append(history, &Revision{Number: number, Status: common.Status(labels["status"]), Owner: ownerIn(labels), Live: live})
		}
	}
	slices.SortFunc(history, func(a, b *Revision) int { return cmp.Compare(a.Number, b.Number) })
	for i, revision := range history {
		switch live := revision.Live; {
		case i == len(history)-1 && known != nil && known.Live != nil && known.Live.UID == live.UID && known.Live.ResourceVersion == live.ResourceVersion:
			history[i] = known
		case live.Record.Journal != "":
			var err error
			revision.Journal, err = DecodeJournal(live.Record.Journal)
			revision.Newer, _ = errors.AsType[*NewerFormatError](err)
		}
	}
	return history
}

// Last returns the newest revision that matches, or nil.
func (h History) Last(match func(*Revision) bool) *Revision {
	for _, revision := range slices.Backward(h) {
		if match(revision) {
			return revision
		}
	}
	return nil
}

// Numbered returns the revision with that number, or nil.
func (h History) Numbered(number int) *Revision {
	return h.Last(func(r *Revision) bool { return r.Number == number })
}

// Head returns the highest revision, or nil.
func (h History) Head() *Revision { return h.Last(func(*Revision) bool { return true }) }

// LastDeployed returns the newest deployed revision, or nil.
func (h History) LastDeployed() *Revision { return h.Last((*Revision).Deployed) }

// Claim returns the owner named by the newest record that names one.
func (h History) Claim() Owner {
	if claimed := h.Last(func(r *Revision) bool { return !r.Owner.IsZero() }); claimed != nil {
		return claimed.Owner
	}
	return Owner{}
}

// Installed returns the revisions since the last uninstall that kept its history.
func (h History) Installed() History {
	ended := h.Last(func(r *Revision) bool { return r.Status == common.StatusUninstalled })
	return h[slices.Index(h, ended)+1:]
}

// UpgradeBase returns the revision whose manifest and values Helm would upgrade from, or nil.
func (h History) UpgradeBase() *Revision {
	installed := h.Installed()
	return cmp.Or(installed.LastDeployed(), installed.Head())
}

// InEffect returns the revisions that together name every object that the
// release may have in the cluster. They go back to the last deployed one, or to
// a later one whose journal lists the objects of those before it.
func (h History) InEffect() History {
	installed := h.Installed()
	first := installed.Last(func(r *Revision) bool { return r.Deployed() || r.HasInventory() })
	from := max(slices.Index(installed, first), 0)
	if first != nil && !first.HasInventory() {
		// The Helm CLI prunes against one revision, and not what a failed one of Windvane's has applied, however long ago.
		if overrun := installed[:from].Last((*Revision).HasInventory); overrun != nil {
			return append(History{overrun}, installed[from:]...)
		}
	}
	return installed[from:]
}

// EverDeployed reports whether the records show that the release has been deployed.
func (h History) EverDeployed() bool {
	return h.Installed().Last(func(r *Revision) bool {
		if r.Deployed() || r.Status == common.StatusSuperseded || r.Status == common.StatusPendingRollback {
			return true
		} else if r.Journal != nil {
			return r.Journal.WasDeployed
		}
		return r.Status == common.StatusUninstalling
	}) != nil
}

// Surplus returns the oldest revisions beyond limit that nothing needs any
// more. A limit of 0 keeps all.
func (h History) Surplus(limit int) History {
	if limit <= 0 || len(h) <= limit {
		return nil
	}
	var surplus History
	needed := h.InEffect()
	for _, revision := range h[:len(h)-1] {
		if len(h)-len(surplus) > limit && !revision.Deployed() && !slices.Contains(needed, revision) {
			surplus = append(surplus, revision)
		}
	}
	return slices.DeleteFunc(surplus, func(r *Revision) bool { return r.Live.Deleting })
}
