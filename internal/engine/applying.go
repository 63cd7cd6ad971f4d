package engine

import (
	"context"
	"slices"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// applyAndPrune is the apply phase.
func (s *step) applyAndPrune(ctx context.Context, revision *record.Revision) error {
	objects, err := s.objects(ctx, revision)
	if err != nil {
		return err
	}
	journal, pass := revision.Journal, s.newPass(revision)
	err = s.target.Apply(ctx, objects, pass)
	// A failure is saved with what has been applied, so that a retry makes no Job twice.
	journal.Inventory, journal.ClientSide = newInventoryOf(objects), pass.ClientSide
	for i, object := range objects {
		if done, ok := pass.Done[object.Ref.ID()]; ok {
			journal.Inventory[i].Applied, journal.Inventory[i].Fields = done.Applied, done.Fields
		}
		handOver(journal, object.Ref, pass.Filled[object.Ref])
	}
	if err != nil {
		return err
	}
	p := s.plans[revision.Live.UID]
	if err := s.prune(ctx, revision, p.content.Hooks); err != nil {
		return err
	}
	s.nextPhase(revision)
	p.objects = nil
	// A successor could tell neither that a Job has come and gone, nor that a field has been handed over anew.
	if last := s.seen.history.LastDeployed(); slices.ContainsFunc(objects, (*apply.Object).RunsToCompletion) ||
		(last != nil && last.Journal != nil && len(last.Journal.Shared) > 0) {
		return s.save(ctx, revision)
	}
	return nil
}

func (s *step) newPass(revision *record.Revision) *apply.Pass {
	if s.head.applied == nil {
		s.head.applied = apply.NewApplied(revision.Journal.Inventory)
	}
	pass := &apply.Pass{Revision: revision.Number, Done: s.head.applied, Resumed: !s.head.created, Former: s.former(revision.Number)}
	if last := s.seen.history.LastDeployed(); last != nil && last.HasInventory() {
		pass.Before = apply.NewApplied(last.Journal.Inventory)
		for ref, shared := range last.Journal.Shared {
			if entry := pass.Before[ref.ID()]; len(shared.HandedOver) > 0 {
				entry.Fields = "" // a new revision takes those back
				pass.Before[ref.ID()] = entry
			}
		}
	}
	return pass
}

// restoreTTLs lets the manifest's Jobs expire, once the journal is past the point of making or watching them.
func (s *step) restoreTTLs(ctx context.Context, revision *record.Revision) error {
	if revision.Journal.Action == record.Uninstall {
		return nil
	}
	return s.target.RestoreTTLs(ctx, revision.Journal.Inventory, func() error { return s.save(ctx, revision) })
}

// remakeFailedJob deletes the Job or Pod of the manifest that has failed, so that the apply phase makes it again.
func (s *step) remakeFailedJob(ctx context.Context, journal *record.Journal) error {
	failed := journal.Failure.Job
	if failed.Name == "" {
		return nil
	}
	live, err := s.view.Fresh(ctx, failed)
	if live != nil && s.target.Has(live) && live.Readiness.Run == kube.Failed {
		err = s.view.Delete(ctx, failed, live)
	}
	if err != nil {
		return err
	}
	delete(s.head.applied, failed.ID())
	if i := slices.IndexFunc(journal.Inventory, func(entry record.Entry) bool { return entry.Ref == failed }); i >= 0 {
		journal.Inventory[i].Applied, journal.Inventory[i].Fields = "", ""
	}
	return nil
}

func newInventoryOf(objects []*apply.Object) []record.Entry {
	inventory := make([]record.Entry, len(objects))
	for i, object := range objects {
		inventory[i] = apply.NewEntry(object)
	}
	return inventory
}
