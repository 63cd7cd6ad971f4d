package intent

import (
	"slices"
	"time"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/health"
	"github.com/windvane-dev/windvane/internal/record"
)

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
	// RetriesAsked says that the user has set Retries explicitly, so a retry may run a failed hook again.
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
	// Replace drops what others have added to the objects, unless those may hold data.
	Replace bool
	// CleanUpOnFailure deletes what a failed upgrade or rollback has created, unless that may hold data.
	CleanUpOnFailure bool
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
	// HaltButWatch is Halt, except that the operation resumes if its rollout becomes ready.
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
	// SkipPreflight goes ahead without first asking the API server whether it would accept a revision.
	SkipPreflight bool
	// PruneData allows deleting a claim, volume, CRD or Namespace that leaves the chart.
	PruneData bool
	// RollBackMigrated allows a rollback after a pre-upgrade Job or Pod has succeeded.
	RollBackMigrated bool
	// RerunFailedHooks lets retries run a failed Job or Pod again, even one that the chart allows a single try.
	RerunFailedHooks bool
	// RetryOnEdit takes any edit of the owner's spec as a reason to try again what has failed.
	RetryOnEdit bool
	// RecordClientSideApply marks records so that Helm 4 upgrades them client-side. A server-side upgrade under
	// another field manager than Windvane's would never remove a field that Windvane has set.
	RecordClientSideApply bool
	// ReadyFor is how long the workloads must stay ready before an install or upgrade is committed.
	ReadyFor time.Duration
	Tests    TestMode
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
	// VerifyRecords is for acting with wider rights than those who can write the
	// records: nothing is applied from one that is not provably Windvane's.
	VerifyRecords bool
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
	// MadeFromInputs, if set, says whether that controller made this very record from the
	// desired inputs. Such a one is taken over without being rendered again.
	MadeFromInputs func(*record.Payload) bool
	// IsUntouched, if set, says whether a record is provably as that controller left it, and so may be rolled back to.
	IsUntouched func(*record.Payload) bool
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

// WithoutSkippedTests returns the hooks without the tests that are not to run.
func (p *Policy) WithoutSkippedTests(hooks []*helmrelease.Hook, event helmrelease.HookEvent) []*helmrelease.Hook {
	if p.SkipTest == nil || event != helmrelease.HookTest {
		return hooks
	}
	return slices.DeleteFunc(slices.Clone(hooks), func(h *helmrelease.Hook) bool { return p.SkipTest(h.Name) })
}
