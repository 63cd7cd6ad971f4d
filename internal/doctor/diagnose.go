// Package doctor finds what is wrong with a Helm release's records, whichever tool wrote them, and repairs that.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/claim"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/engine/scope"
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
	// Kinds are those of the manifest's objects. Only the base of an upgrade needs them.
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

// Diagnosis is the findings about one release, in the order in which they are repaired.
type Diagnosis struct {
	Findings []Finding

	scope  *scope.Scope
	ledger *ledger.Ledger
	finder *claim.Finder
	seen   *rules.Observation
	facts  map[int]RecordFacts
	// sound is the history without its corrupt records.
	sound record.History
}

// Diagnose judges a release's records by the rules that the engine acts on. It writes
// nothing. Of desired it needs Release, StalePendingAfter and MaxHistory.
func Diagnose(ctx context.Context, view *kube.View, desired *intent.Desired, history record.History, facts map[int]RecordFacts) (*Diagnosis, error) {
	g := &Diagnosis{scope: scope.New(view, desired), seen: &rules.Observation{Now: time.Now(), Desired: desired, History: history}, facts: facts}
	g.scope.Seen = g.seen
	g.ledger = &ledger.Ledger{Scope: g.scope}
	g.finder = &claim.Finder{Scope: g.scope, Ledger: g.ledger}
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
	o, claim := g.seen, g.seen.History.Claim()
	if !claim.IsZero() {
		if o.Claimant, err = g.finder.FindClaimant(ctx, claim); err != nil {
			return err
		}
	}
	var advice string
	switch {
	case rules.NewerRecord(o.History) != nil:
		advice = "use the newer Windvane"
		g.add(Finding{Kind: FindingNewerFormat, Revision: o.History.Head().Number, Message: rules.WhyUntouchable(o).Message, Advice: advice})
	case o.Claimant.MayBeActive():
		advice = fmt.Sprintf("%s manages the release, and its controller repairs the records; if none runs, suspend that object first", claim)
	case slices.ContainsFunc(g.Findings, func(f Finding) bool { return f.Kind == FindingLiveOperation }):
		advice = "nothing is changed while an operation is live"
	default:
		return nil
	}
	for i := range g.Findings {
		f := &g.Findings[i]
		// Their own advice is to wait, or a deploy, which would refuse a managed release.
		if o.Claimant.MayBeActive() && slices.Contains([]string{FindingLiveOperation, FindingNoneDeployed, FindingCorruptRecord}, f.Kind) {
			f.Advice = advice
		}
		if f.repair != nil {
			f.Fix, f.Advice, f.Changes, f.repair = "", advice, nil, nil
		}
		busy := f.Kind == FindingLiveOperation || f.Kind == FindingStalePending || f.Kind == FindingStrandedDeletion
		if busy && o.Claimant.MayBeActive() && g.heldByObject(f.Revision) {
			f.Kind, f.Message = FindingLiveOperation, fmt.Sprintf("Revision %d is under way: %s is running it.", f.Revision, claim)
		}
	}
	return nil
}

func (g *Diagnosis) heldByObject(number int) bool {
	revision := g.seen.History.Last(func(r *record.Revision) bool { return r.Number == number })
	return revision.Journal != nil && revision.Journal.Holder.Name == ""
}
