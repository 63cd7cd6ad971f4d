package plan

import (
	"context"
	"time"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// ForAdoption plans taking over another tool's deployed record, which holds what the desired inputs give. That adds no revision.
func (pl *Planner) ForAdoption(ctx context.Context, revision *record.Revision) (*Plan, error) {
	stored := pl.Ledger.Cached(revision) // the comparison has read it
	pl.Ledger.Trust(stored.Content.Seal())
	if _, err := pl.Objects(ctx, revision); err != nil {
		return nil, err
	}
	before, err := pl.Ledger.CollectInventory(ctx, pl.Seen.History)
	if err != nil {
		return nil, err
	}
	p := &Plan{Action: record.Upgrade, Number: revision.Number, Recorded: revision, Record: stored, CRDs: &apply.Survey{}, lookups: pl.lookedUp}
	if p.Journal, err = pl.newJournal(ctx, p, before); err != nil {
		return nil, err
	}
	if !pl.renderedAsUpgrade(revision) {
		p.Journal.Action = record.Install
	}
	p.Journal.Phase, p.Journal.APIs, p.Journal.TakenOver = record.Done, pl.apis, true
	return p, nil
}

// ofHead returns the plan that the head's record holds. For a deployed head, that is only its objects.
func (pl *Planner) ofHead(ctx context.Context) (*Plan, error) {
	head := pl.Seen.History.Head()
	content, err := pl.TrustedContent(ctx, head)
	if err != nil {
		return nil, err
	}
	p := &Plan{Number: head.Number, Recorded: head, Journal: head.Journal, CRDs: &apply.Survey{}, Record: &ledger.Stored{Content: content}}
	if head.Deployed() {
		p.Record.Objects, err = pl.Objects(ctx, head)
		return p, err
	}
	p.Action = head.Journal.Action
	_, err = pl.unpack(ctx, p)
	return p, err
}

// Next returns the plan that steps would follow from here: the head's own if that leads to the desired inputs, or else a new one.
// After a rollback from those inputs, it is the one that a retry would follow.
func (pl *Planner) Next(ctx context.Context) (p *Plan, err error) {
	headSuffices := !pl.Seen.NeedsNewRevision() && !pl.Seen.RolledBackFromInputs()
	if pl.Seen.Comparison == rules.ComparisonDue {
		headSuffices, err = pl.recordSuffices(ctx, pl.Seen.History.Head())
	}
	if err == nil && headSuffices {
		p, err = pl.ofHead(ctx)
	}
	if (err == nil && !headSuffices) || ledger.IsUnusable(err) {
		return pl.FromInputs(ctx)
	}
	return p, err
}

// TrustedContent returns what a record holds, to be applied.
func (pl *Planner) TrustedContent(ctx context.Context, revision *record.Revision) (*record.Content, error) {
	content, err := pl.Ledger.Content(ctx, revision)
	if err != nil || pl.Ledger.Trusts(content) {
		return content, err
	}
	if pl.Desired.Chart == nil || pl.Desired.Values == nil {
		if pl.Desired.Deletion != nil {
			return nil, ledger.ErrUntrusted
		}
		return nil, &kube.Wait{For: "the chart and values, to check the record against", Poll: time.Second}
	}
	matches, err := pl.matchesFreshRender(ctx, revision, content, pl.Desired.Values)
	if err != nil {
		return nil, err
	} else if !matches {
		return nil, ledger.ErrUntrusted
	}
	pl.Ledger.Trust(content.Seal())
	return content, nil
}

// Objects returns a revision's manifest, ready to be applied.
func (pl *Planner) Objects(ctx context.Context, revision *record.Revision) ([]*apply.Object, error) {
	if stored := pl.Ledger.Cached(revision); stored != nil && stored.Objects != nil {
		return stored.Objects, nil
	}
	content, err := pl.TrustedContent(ctx, revision)
	if err != nil {
		return nil, err
	}
	objects, _, err := pl.Ledger.Parse(ctx, content.Manifest, revision.Number, nil)
	if err == nil {
		err = pl.Target.Stamp(objects)
	}
	if err == nil {
		pl.Ledger.Cached(revision).Objects = objects
	}
	return objects, err
}
