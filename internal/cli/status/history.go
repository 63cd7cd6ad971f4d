package status

import (
	"context"
	"regexp"
	"time"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/cli/subject"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// helmSuccess matches the descriptions that Helm gives a revision which has gone well.
var helmSuccess = regexp.MustCompile(`^((Install|Upgrade|Uninstallation) complete|Rollback to \d+)$`)

// Revision is an entry of the history.
type Revision struct {
	Revision    int           `json:"revision"`
	Status      common.Status `json:"status"`
	Chart       string        `json:"chart,omitempty"`
	Updated     time.Time     `json:"updated"`
	Description string        `json:"description,omitempty"`

	corrupt bool
}

// history reads a release's newest revisions.
func (r *Reader) history(ctx context.Context, found *subject.Subject) ([]Revision, error) {
	const shown = 10
	revisions := found.History[max(len(found.History)-shown, 0):]
	return bound.Map(revisions, func(revision *record.Revision) (Revision, error) { return r.revision(ctx, found.Release, revision) })
}

// revision reads a record as it is now.
func (r *Reader) revision(ctx context.Context, release kube.Release, revision *record.Revision) (Revision, error) {
	data, err := readRecord(ctx, r.View, release, revision)
	if data == nil {
		return Revision{Revision: revision.Number, Status: revision.Status, Updated: revision.Live.Written}, err
	}
	stored, _ := record.DecodeSummary(data) // that it is corrupt is the news about it
	return describeRevision(revision, stored), nil
}

// readRecord returns nil if the record has gone.
func readRecord(ctx context.Context, view *kube.View, release kube.Release, revision *record.Revision) ([]byte, error) {
	var secret struct {
		Data map[string][]byte `json:"data"`
	}
	if live, err := view.Get(ctx, record.Store{Release: release}.Ref(revision.Number), &secret); live == nil {
		return nil, err
	}
	return append([]byte{}, secret.Data["release"]...), nil
}

// describeRevision takes a nil summary for a corrupt record.
func describeRevision(revision *record.Revision, stored *record.Summary) Revision {
	entry := Revision{Revision: revision.Number, Status: revision.Status, Updated: revision.Live.Written}
	if stored == nil {
		entry.Description, entry.corrupt = "The record is corrupt", true
		return entry
	}
	entry.Updated, entry.Description = stored.Info.LastDeployed, stored.Info.Description
	if revision.Journal == nil && !helmSuccess.MatchString(entry.Description) {
		entry.Description = "See helm history" // another tool's error may quote a secret
	}
	if stored.Chart.Name != "" {
		entry.Chart = stored.Chart.Name + "-" + stored.Chart.Version
	}
	return entry
}
