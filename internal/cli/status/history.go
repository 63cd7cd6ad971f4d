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
	entry := Revision{Revision: revision.Number, Status: revision.Status, Updated: revision.Live.Written}
	var secret struct {
		Data map[string][]byte `json:"data"`
	}
	if live, err := r.View.Get(ctx, record.Store{Release: release}.Ref(revision.Number), &secret); live == nil {
		return entry, err
	}
	stored, corrupt := record.DecodeSummary(secret.Data["release"])
	if corrupt != nil {
		entry.Description, entry.corrupt = "The record is corrupt", true
		return entry, nil //nolint:nilerr // that is the news about it
	}
	entry.Updated, entry.Description = stored.Info.LastDeployed, stored.Info.Description
	if revision.Journal == nil && !helmSuccess.MatchString(entry.Description) {
		entry.Description = "See helm history" // another tool's error may quote a secret
	}
	if stored.Chart.Name != "" {
		entry.Chart = stored.Chart.Name + "-" + stored.Chart.Version
	}
	return entry, nil
}
