package execute

import (
	"context"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/record"
)

// compare checks the head against a fresh render. Another tool's record that matches is adopted as it is.
func (e *Executor) compare(ctx context.Context, head *record.Revision) error {
	matches, err := e.Planner.Compare(ctx, head)
	apis := e.Planner.APIs()
	switch {
	case err != nil || !matches:
		return err
	case head.Journal == nil:
		return e.adopt(ctx, head)
	case apis != "" && apis != head.Journal.APIs:
		head.Journal.APIs = apis // so that a restart need not render
		return e.Ledger.Save(ctx, head)
	}
	return nil
}

// adopt gives another tool's deployed record a journal and a claim. It adds no revision.
func (e *Executor) adopt(ctx context.Context, revision *record.Revision) error {
	p, err := e.Planner.ForAdoption(ctx, revision)
	if err == nil {
		err = e.disownData(ctx, p.Record.Objects)
	}
	if err != nil {
		return err
	}
	adopted := &record.Revision{Number: revision.Number, Live: revision.Live, Journal: p.Journal}
	if len(p.Journal.Leftover) > 0 { // Helm has not pruned what only a failed revision applied
		if err := e.prune(ctx, adopted, p.Record.Content.Hooks); err != nil {
			return err
		}
	}
	// Drift cannot be told from what the chart's own Jobs and servers have set, so all changes are left as they are.
	if err := e.Repairer.HandOverChanges(ctx, adopted, e.View.Confirmed); err != nil {
		return err
	}
	revision.Journal, e.head().announced = p.Journal, true
	return e.updateClaim(ctx, revision)
}

// disownData removes the ownerReferences that another operator has set on objects that must never be garbage collected.
func (e *Executor) disownData(ctx context.Context, objects []*apply.Object) error {
	for _, object := range objects {
		if e.Desired.Marks.Owner == nil || !e.Target.Precious(object.Ref) {
			continue
		}
		live, err := e.View.Confirmed(ctx, object.Ref)
		if err == nil {
			err = e.Target.Disown(ctx, object.Ref, live)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
