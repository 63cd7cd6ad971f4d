package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/Masterminds/semver/v3"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/record"
)

// Comparison says how the head's record stands to a fresh render.
type Comparison uint8

// The states of a comparison.
const (
	ComparisonNotNeeded Comparison = iota
	ComparisonDue
	ComparisonDiffers
)

// LastComparison is what is remembered of comparing the head's record with a fresh render.
type LastComparison struct {
	// Inputs and APIs are the digests that it was made under.
	Inputs  record.Inputs
	APIs    string
	Differs bool
	// LookedUp is when what the chart looks up was last read. It is zero if the chart looks up nothing.
	LookedUp time.Time
}

// NeedsComparison says whether the head has to be compared with a fresh render. apis is a digest of the cluster's APIs, if the release follows them.
func (o *Observation) NeedsComparison(last LastComparison, apis string) Comparison {
	head, every := o.History.Head(), o.Desired.RecheckLookups
	if o.Desired.Deletion != nil || o.Desired.Chart == nil || o.Inputs.Config == "" || !o.digestsAreInconclusive(head, apis) {
		return ComparisonNotNeeded
	}
	switch {
	case o.Desired.AlwaysRevise && head.Deployed() && last.Inputs != o.Inputs:
		return ComparisonDiffers
	case last.Inputs != o.Inputs || last.APIs != apis:
		return ComparisonDue
	case last.Differs:
		return ComparisonDiffers
	case head.Journal == nil, every > 0 && !last.LookedUp.IsZero() && o.Now.Sub(last.LookedUp) >= every:
		return ComparisonDue
	}
	return ComparisonNotNeeded
}

// digestsAreInconclusive reports whether only a render can tell if a record matches the desired inputs. That is so if it has no
// journal, or the output depends on an author's Go code, on the cluster, or on integers that have become floats.
func (o *Observation) digestsAreInconclusive(head *record.Revision, apis string) bool {
	journal, desired := head.Journal, o.Desired
	switch {
	case journal == nil:
		return head.Deployed()
	case journal.Inputs.Chart != o.Inputs.Chart || !intent.SameConfig(journal.Inputs, o.Inputs) || journal.Action == record.Rollback:
		return false
	case desired.IsCommand():
		return (head.Deployed() || head.Unfinished()) && !desired.Cancelled
	}
	retyped := journal.Inputs.Integers != o.Inputs.Integers
	return head.Deployed() && (len(desired.PostRenderers) > 0 || desired.RecheckLookups > 0 || retyped || (apis != "" && apis != journal.APIs))
}

func compareWithFreshRender(o *Observation) *Decision {
	if o.Comparison == ComparisonDue && o.Obstacle == nil && !o.Unusable {
		return do(ActCompare, o.History.Head())
	}
	return nil
}

// NeedsNewRevision reports whether the head cannot lead to the desired inputs being deployed.
func (o *Observation) NeedsNewRevision() bool {
	head := o.History.Head()
	switch {
	case !o.BuiltFromInputs(head) || o.Unusable:
		return true
	case !head.Deployed():
		return !head.Unfinished() || o.Comparison == ComparisonDiffers
	case head.Journal.Action == record.Rollback: // once for each input, unless asked again
		wait, planned := o.untilNextTry(head.Journal)
		return o.askedAfterRollback(head) || (planned && wait <= 0)
	}
	return o.Comparison == ComparisonDiffers
}

func startForNewInputs(o *Observation) *Decision {
	if o.NeedsNewRevision() && o.Obstacle == nil {
		return do(ActStart, nil)
	}
	return nil
}

// blockingObstacle returns the obstacle, if a new revision is needed.
func (o *Observation) blockingObstacle() *intent.Obstacle {
	if !o.NeedsNewRevision() {
		return nil
	}
	return o.Obstacle
}

// NextAction is what a new revision is, as far as the records tell.
func NextAction(history record.History) record.Action {
	if history.EverDeployed() {
		return record.Upgrade
	}
	return record.Install
}

// HasBegunApplying reports whether an install got past its pre-hooks, or took some over from one that did.
func HasBegunApplying(revision *record.Revision) bool {
	if revision == nil || revision.Journal == nil || revision.Journal.Action != record.Install {
		return false
	}
	return revision.Journal.Phase != record.PreHooks || slices.ContainsFunc(revision.Journal.Hooks, record.HookRun.CarriedOver)
}

// IsNextTry reports whether a new revision is the retry that was planned when the head rolled the same inputs back.
func (o *Observation) IsNextTry() bool {
	head := o.History.Head()
	return o.RolledBackFromInputs() && o.retriesAfter(head.Journal) && !o.askedAfterRollback(head)
}

// OlderChart describes a range that has fallen back to an older version, as with a stale mirror, and returns the
// revision that has the newer one. That stays as it is until the spec is edited. It returns nil if all is well.
func (o *Observation) OlderChart() (reachedBy *record.Revision, message string) {
	last := o.History.Installed().Last(func(r *record.Revision) bool { return r.Journal != nil && r.Journal.Action != record.Rollback })
	// A journal may name the range as its Source alone.
	if o.Inputs.Range == "" || o.Desired.Chart == nil || last == nil || cmp.Or(last.Journal.Inputs.Range, last.Journal.Inputs.Source) != o.Inputs.Range {
		return nil, ""
	}
	offered, offeredErr := semver.NewVersion(o.Desired.Chart.Helm.Metadata.Version)
	reached, reachedErr := semver.NewVersion(last.Journal.Chart.Version)
	if offeredErr != nil || reachedErr != nil || !offered.LessThan(reached) {
		return nil, ""
	}
	return last, fmt.Sprintf("The newest version on offer is now %s, and revision %d has %s. To go back, name that version in the spec.", offered, last.Number, reached)
}
