package engine

import (
	"cmp"
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/health"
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
	// Range, if set, is any text that identifies the versions of which the chart is the newest. It must never lead to an older one.
	Range string
	// FollowsHelm4 ends documents as Helm 4 does, where that gives other values than Helm 3.
	FollowsHelm4  bool
	Render        render.Options
	PostRenderers []render.PostRenderer
	// Recorded, if set, stands for Chart and Values, for a command that carries
	// a revision on from its record alone. It needs an Obstacle beside it.
	Recorded *record.Inputs
	// Secrets are the values that came from Secrets.
	Secrets []string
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
	// AlwaysRevise has a command make a revision even if the deployed one is as it would be.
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

// Operation says how an action is carried out.
type Operation struct {
	// Timeout is how long a rollout, or any other wait, may make no progress.
	Timeout time.Duration
	// HookTimeout is how long a hook may run before the release is Stalled. With 0 that is an hour, and a retry can end it at any time.
	HookTimeout time.Duration
	// Wait holds post-hooks and commit until the objects are ready or, in an uninstall, gone.
	Wait        bool
	WaitForJobs bool
	SkipHooks   bool
	// OnFailure is what follows once Retries retries have failed too.
	OnFailure FailureMode
	Retries   int
	// RetriesAsked says that a person has set the retries, which may then run a failed hook again.
	RetriesAsked bool
	// RollBackBetweenRetries restores the deployed revision after each failure that has changed its objects.
	RollBackBetweenRetries bool
	// RetryEvery, if set, replaces the growing pause before a retry.
	RetryEvery time.Duration
	// WithoutRollback stands in for RollBack where there is nothing safe to go back to.
	WithoutRollback FailureMode
	CRDs            CRDPolicy
	// Recreate allows deleting an object to change an immutable field.
	Recreate bool
	// Description replaces Helm's in the record.
	Description string
}

// FailureMode is what follows a failure.
type FailureMode uint8

// The failure modes.
const (
	// KeepRetrying retries the same revision from the failed step, for ever.
	KeepRetrying FailureMode = iota
	// RollBack goes back to the last deployed revision, once for each input.
	RollBack
	// Halt does nothing more until an input changes or a retry is asked for.
	Halt
	// HaltButWatch is Halt, except that a rollout which comes good carries on.
	HaltButWatch
)

// CRDPolicy says what becomes of a chart's crds/ directory.
type CRDPolicy uint8

// The CRD policies.
const (
	UpgradeCRDs CRDPolicy = iota
	CreateCRDs
	SkipCRDs
)

// Policy is what holds for all of a release's operations, and between them.
type Policy struct {
	Suspend bool
	Adopt   Adoption
	// StalePendingAfter is how long another tool's operation may show no sign of life.
	StalePendingAfter time.Duration
	// MaxHistory is how many revisions to keep; 0 keeps all.
	MaxHistory      int
	CreateNamespace bool
	// PruneData allows deleting a claim, volume, CRD or Namespace that leaves the chart.
	PruneData bool
	// RollBackMigrated allows a rollback after a pre-upgrade Job or Pod has succeeded.
	RollBackMigrated bool
	// RerunFailedHooks lets retries run a failed Job or Pod again, even one that the chart allows a single try.
	RerunFailedHooks bool
	// RetryOnEdit takes any edit of the owner's spec as a reason to try again what has failed.
	RetryOnEdit bool
	// OthersMerge has records ask Helm for client-side upgrades. A server-side one under
	// another field manager than Windvane's would never remove a field that Windvane has set.
	OthersMerge bool
	Tests       TestMode
	// SkipTest, if set, picks test hooks by name to leave out.
	SkipTest func(name string) bool
	// TestTimeout, if set, replaces HookTimeout for tests.
	TestTimeout time.Duration
	Drift       DriftMode
	Ignore      []apply.IgnoreRule
	HealthRules []health.Rule
	// IgnoreHealth makes a deployed release Ready whatever state its objects are in.
	IgnoreHealth bool
	Marks        apply.Marks
	// KeepData says that an uninstall leaves all that may hold data.
	KeepData bool
	// Distrust is for acting with wider rights than those who can write the
	// records: nothing is applied from one that is not provably Windvane's.
	Distrust bool
	// RecheckLookups, if set, is how often to see whether what the chart looks up has changed its output.
	RecheckLookups time.Duration
}

// Adoption says what may be taken over.
type Adoption struct {
	// Release allows taking over a release that no living object claims.
	Release bool
	// SameChart limits that to a release of a chart with the same name.
	SameChart bool
	// Inherited says that another controller ran this release for the owner,
	// so that deleting the owner uninstalls it even before it is claimed.
	Inherited bool
	// Current, if set, says whether that controller made this very record from the
	// desired inputs. Such a one is taken over without being rendered again.
	Current func(*record.Payload) bool
	// Made, if set, says whether a record is provably as that controller left it, and so may be rolled back to.
	Made func(*record.Payload) bool
	// Objects allows taking over objects that belong to no release.
	Objects bool
}

// TestMode says whether a chart's test hooks run before a revision is committed.
type TestMode uint8

// The test modes.
const (
	NoTests TestMode = iota
	RequireTests
	ReportTests
)

// DriftMode says what follows when an object no longer matches the manifest.
type DriftMode uint8

// The drift modes.
const (
	CorrectDrift DriftMode = iota
	ReportDrift
	IgnoreDrift
)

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
	// Patient says that what it waits for has an end of its own. Any other wait stalls after the timeout.
	Patient bool
	// Retry, if set, is when to look again.
	Retry time.Duration
}

// Memo is what an owner's status holds for the engine, since records can be
// deleted with their namespace, or forged.
type Memo struct {
	Inventory, Kept []kube.Ref
	// Seals vouch for records; see record.Content.Seal.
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

// MayRerun reports whether a failed operation may be retried unasked. It may not if that would repeat what the chart says to run once.
func (d *Desired) MayRerun(journal *record.Journal) bool {
	if failure := journal.Failure; failure != nil && failure.Reason == ReasonJobFailed {
		return failure.Repeatable
	}
	deletionRetries := journal.Action == record.Uninstall && d.Deletion != nil && d.Deletion.Retries != nil
	return !journal.HookRanOnce() || d.RerunFailedHooks || d.OperationFor(journal.Action).RetriesAsked || deletionRetries
}

func (d *Desired) admit(ctx context.Context, action record.Action) *Obstacle {
	if d.Admit == nil {
		return nil
	}
	return d.Admit(ctx, action)
}

// Storage names the release as its records are filed.
func (d *Desired) Storage() kube.Release {
	return kube.Release{Namespace: cmp.Or(d.StorageNamespace, d.Release.Namespace), Name: d.Release.Name}
}

// isCommand reports whether a person's command, and not an object, wants the release.
func (d *Desired) isCommand() bool { return d.Owner.IsZero() }
