// Package intent is the language between the front ends and the engine: Desired says what is wanted of a release,
// and Outcome how it stands.
package intent

import (
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/render"
	"github.com/windvane-dev/windvane/internal/source"
)

// The defaults that all front ends share.
const (
	DefaultTimeout           = 5 * time.Minute
	DefaultStalePendingAfter = 10 * time.Minute
	DefaultMaxHistory        = 10
)

// SuspendAnnotation suspends an owner of any kind, if it is "true".
const SuspendAnnotation = "windvane.dev/suspend"

// Desired is what a front end wants of a release.
type Desired struct {
	Release kube.Release
	// StorageNamespace holds the records, if the release's own namespace does not.
	StorageNamespace string
	// Owner claims the release. A command has none.
	Owner  record.Owner
	Holder record.Holder
	// Remote says that the release is in another cluster than its owner, and Home reads the owners' cluster.
	Remote bool
	Home   *kube.Client

	// Chart and Values are nil while they cannot be had; Obstacle then says why.
	Chart  *source.Chart
	Values map[string]any
	// ReusesValues says that Values build on those of a record, which holds every number as a float.
	ReusesValues bool
	// Source is any text that identifies where the chart comes from. While the
	// chart cannot be had, an unchanged Source counts as an unchanged chart.
	Source string
	// SourceLag is how long another process may see a newer chart at Source than this one does.
	SourceLag time.Duration
	// Range, if set, identifies the version range that the chart was picked from. The same range never leads to a downgrade.
	Range string
	// FollowsHelm4 treats blank lines at the end of a YAML document as Helm 4 does, and not as Helm 3.
	FollowsHelm4  bool
	Render        render.Options
	PostRenderers []render.PostRenderer
	// Recorded, if set, stands for Chart and Values, for a command that resumes a revision
	// from its record alone. Obstacle must be set too, so that no new revision starts.
	Recorded *record.Inputs
	// Labels change those of the record of an install or upgrade, which otherwise has its predecessor's.
	Labels record.LabelChanges
	// Secrets are the values that came from Secrets.
	Secrets []string
	// ValuesSources are what Values were merged from, by name, and AskedBy is who last changed the spec. Both are only for the history.
	ValuesSources map[string]any
	AskedBy       string
	// Gate may keep a plan waiting.
	Gate Gate
	// Obstacle keeps a new revision from being started. What runs goes on.
	Obstacle *Obstacle
	// Admit, if set, is asked just before an install, upgrade or uninstall begins, and may
	// put an obstacle in its way for this step. It is not asked about one that is resumed.
	Admit func(ctx context.Context, action record.Action) *Obstacle

	// Operation says how to install, upgrade, roll back and uninstall, unless Overrides does.
	Operation Operation
	Overrides map[record.Action]Operation
	Policy

	// Deletion is set when the release is to go.
	Deletion *Deletion
	// Retry and Force are requests, each served once for each new value: to
	// retry a stalled operation now, and to make a revision though nothing has changed.
	// Retry holds a line for each place that such a request can come from.
	Retry, Force string
	// Rollback, if set, asks to go back to a revision. The release stays there until the inputs change, or a retry is asked for.
	Rollback RollbackRequest
	// Hold is what the last Outcome asked the owner to note.
	Hold Hold
	// AlwaysRevise has a command make a revision even if nothing would change.
	AlwaysRevise bool
	// Cancelled says that a command has been interrupted, and is to roll its upgrade back.
	Cancelled bool
	// Memo is what the last Outcome asked the owner's status to hold.
	Memo Memo
	// Remedies are the commands that messages suggest.
	Remedies Remedies
	// Witness, if set, is shown what runs and what fails.
	Witness Witness
}

// Deletion says how a release goes.
type Deletion struct {
	// Orphan leaves the release as it is, unclaimed.
	Orphan bool
	// Hold keeps the uninstall from beginning.
	Hold *Obstacle
	// Since is when the deletion was asked for.
	Since time.Time
	// GiveUpAfter, if set, is how long to try.
	GiveUpAfter time.Duration
	// Retries, if set, is how many retries may fail before giving up.
	Retries *int
	// KeepHistory leaves the records, the last marked uninstalled.
	KeepHistory bool
	// Dependents says what becomes of what the objects own; by default it follows in the background.
	Dependents metav1.DeletionPropagation
}

// Obstacle is why no revision can be started.
type Obstacle struct {
	Reason, Message string
	// Stalled says that it will not pass by itself.
	Stalled bool
	// Patient says that the wait is sure to end, so it does not stall after the timeout as others do.
	Patient bool
	// Retry, if set, is when to look again.
	Retry time.Duration
	// Plan is set if the obstacle is the gate.
	Plan *WaitingPlan
}

// Memo is what an owner's status holds for the engine, since records can be
// deleted with their namespace, or forged.
type Memo struct {
	Inventory, Kept []kube.Ref
	// Seals are the content digests of the records that can be trusted; see record.Content.Seal.
	Seals []string
	// Attempts counts the failures of the current operation.
	Attempts int
}

// OperationFor says how an action is carried out.
func (d *Desired) OperationFor(action record.Action) Operation {
	if operation, ok := d.Overrides[action]; ok {
		return operation
	}
	return d.Operation
}

// Storage names the release as its records are filed.
func (d *Desired) Storage() kube.Release {
	return kube.Release{Namespace: cmp.Or(d.StorageNamespace, d.Release.Namespace), Name: d.Release.Name}
}

// IsCommand reports whether a person's command, and not an object, wants the release.
func (d *Desired) IsCommand() bool { return d.Owner.IsZero() }

// Admission asks Admit about an action that is about to begin.
func (d *Desired) Admission(ctx context.Context, action record.Action) *Obstacle {
	if d.Admit == nil {
		return nil
	}
	return d.Admit(ctx, action)
}
