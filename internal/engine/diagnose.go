package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// The kinds of Finding. docs/doctor.md explains each.
const (
	FindingLiveOperation    = "LiveOperation"
	FindingStalePending     = "StalePending"
	FindingStrandedDeletion = "StrandedUninstall"
	FindingNoneDeployed     = "NoDeployedRevision"
	FindingSeveralDeployed  = "SeveralDeployed"
	FindingCorruptRecord    = "CorruptRecord"
	FindingRemovedAPI       = "RemovedAPI"
	FindingRunaway          = "RunawayRevisions"
	FindingLargeRecord      = "LargeRecord"
	FindingNewerFormat      = "NewerFormat"
)

const (
	largeRecord = record.MaxSize * 9 / 10
	// A release that has made loopRevisions revisions within loopWindow is upgraded in a loop.
	loopRevisions = 10
	loopWindow    = time.Hour
)

// Finding is something wrong with a release's records.
type Finding struct {
	Kind     string `json:"kind"`
	Revision int    `json:"revision"`
	Message  string `json:"message"`
	// Blocks says that it makes helm upgrade fail.
	Blocks bool `json:"blocks"`
	// Fix says what Repair does about it. Without one, Advice says what a person can do.
	Fix    string `json:"fix,omitempty"`
	Advice string `json:"advice,omitempty"`
	// Changes are the records that Repair changes or deletes.
	Changes record.History `json:"-"`

	repair func(context.Context) error
}

// RecordFacts is what is known of a record from its data, which is read in bulk.
type RecordFacts struct {
	Size    int
	Corrupt error
	// Kinds are those of the manifest's objects. Only the UpgradeBase needs them.
	Kinds []schema.GroupVersionKind
}

// ReadFacts examines the value of a record's "release" key.
func ReadFacts(data []byte, withKinds bool) RecordFacts {
	facts := RecordFacts{Size: len(data)}
	release, err := record.DecodeRelease(data)
	switch {
	case err != nil:
		facts.Corrupt = err
	case release.Info == nil:
		facts.Corrupt = &record.CorruptError{Cause: errors.New("it has no status")}
	case withKinds:
		facts.Kinds = kindsIn(release.Manifest)
	}
	return facts
}

func kindsIn(manifest string) (kinds []schema.GroupVersionKind) {
	objects, _ := apply.Parse(manifest) // a manifest that cannot be parsed names no kind
	for _, object := range objects {
		if kind := object.Ref.GVK(); !slices.Contains(kinds, kind) {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// UpgradeBase returns the revision whose manifest and values Helm would upgrade from, or nil.
func UpgradeBase(history record.History) *record.Revision {
	installed := history.Installed()
	return cmp.Or(installed.LastDeployed(), installed.Head())
}

// Diagnosis is the findings about one release, in the order in which they are repaired.
type Diagnosis struct {
	Findings []Finding

	*step
	facts map[int]RecordFacts
	// sound is the history without its corrupt records.
	sound record.History
}

// Diagnose judges a release's records by the rules that Step acts on. It writes
// nothing. Of desired it needs Release, StalePendingAfter and MaxHistory.
func (d *Driver) Diagnose(ctx context.Context, view *kube.View, desired *Desired, history record.History, facts map[int]RecordFacts) (*Diagnosis, error) {
	g := &Diagnosis{step: d.newStep(view, desired), facts: facts}
	g.seen = &observation{now: time.Now(), desired: desired, history: history}
	g.sound = slices.DeleteFunc(slices.Clone(history), func(r *record.Revision) bool { return facts[r.Number].Corrupt != nil })
	for _, check := range []func(context.Context) error{
		g.findUnfinished, g.findCorrupt, g.findSeveralDeployed, g.findNoneDeployed, g.findRemovedAPIs, g.findRunaway, g.findLarge,
	} {
		if err := check(ctx); err != nil {
			return nil, err
		}
	}
	if len(g.Findings) == 0 {
		return g, nil
	}
	return g, g.leaveAloneIfInUse(ctx)
}

func (g *Diagnosis) add(f Finding) { g.Findings = append(g.Findings, f) }

// leaveAloneIfInUse withdraws every fix while someone else has the release.
func (g *Diagnosis) leaveAloneIfInUse(ctx context.Context) (err error) {
	o, claim := g.seen, g.seen.history.Claim()
	if !claim.IsZero() {
		if o.claimant, err = g.findClaimant(ctx, claim); err != nil {
			return err
		}
	}
	var advice string
	switch newer := leaveNewerFormat(o); {
	case newer != nil:
		advice = "use the newer Windvane"
		g.add(Finding{Kind: FindingNewerFormat, Revision: o.history.Head().Number, Message: newer.verdict.Message, Advice: advice})
	case o.claimant.mayBeActive():
		advice = fmt.Sprintf("%s manages the release, and its controller repairs the records; if none runs, suspend that object first", claim)
	case slices.ContainsFunc(g.Findings, func(f Finding) bool { return f.Kind == FindingLiveOperation }):
		advice = "nothing is changed while an operation is live"
	default:
		return nil
	}
	for i := range g.Findings {
		f := &g.Findings[i]
		// Their own advice is to wait, or a deploy, which would refuse a managed release.
		if o.claimant.mayBeActive() && slices.Contains([]string{FindingLiveOperation, FindingNoneDeployed, FindingCorruptRecord}, f.Kind) {
			f.Advice = advice
		}
		if f.repair != nil {
			f.Fix, f.Advice, f.Changes, f.repair = "", advice, nil, nil
		}
		busy := f.Kind == FindingLiveOperation || f.Kind == FindingStalePending || f.Kind == FindingStrandedDeletion
		if busy && o.claimant.mayBeActive() && g.heldByObject(f.Revision) {
			f.Kind, f.Message = FindingLiveOperation, fmt.Sprintf("Revision %d is under way: %s is running it.", f.Revision, claim)
		}
	}
	return nil
}

func (g *Diagnosis) heldByObject(number int) bool {
	revision := g.seen.history.Last(func(r *record.Revision) bool { return r.Number == number })
	return revision.Journal != nil && revision.Journal.Holder.Name == ""
}
