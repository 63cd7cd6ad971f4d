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
	// A successor could not tell that a Job has come and gone either.
	if slices.ContainsFunc(objects, (*apply.Object).RunsToCompletion) || !s.digestsShowProgress(revision) {
		return s.save(ctx, revision)
	}
	return nil
}

// digestsShowProgress reports whether a successor can tell from the objects' digests which of them a revision has applied.
// It cannot after a failed revision, or the Helm CLI, which leaves a digest in place whatever it writes. Nor
// where an object is written only to take back what was handed over.
func (s *step) digestsShowProgress(revision *record.Revision) bool {
	before := s.seen.history.Installed().Last(func(r *record.Revision) bool { return r.Number < revision.Number })
	if before == nil {
		return revision.Journal.Action == record.Install
	}
	return before.Deployed() && before.HasInventory() && !before.Journal.TakenOver && len(before.Journal.Shared) == 0
}

func (s *step) newPass(revision *record.Revision) *apply.Pass {
	if s.head.applied == nil {
		s.head.applied = apply.NewApplied(revision.Journal.Inventory)
	}
	pass := &apply.Pass{
		Revision: revision.Number, Done: s.head.applied, Former: s.former(revision.Number),
		Resumed: !s.head.created && s.digestsShowProgress(revision),
	}
	if last := s.seen.history.LastDeployed(); last != nil && last.HasInventory() && !last.Journal.TakenOver {
		pass.Before = apply.NewApplied(last.Journal.Inventory)
		for ref, shared := range last.Journal.Shared {
			if len(shared.HandedOver) > 0 {
				delete(pass.Before, ref.ID()) // a new revision takes those back
			}
		}
	}
	return pass
}

// restoreTTLs lets the manifest's Jobs expire: all once the wait is over, and before that those whose outcome is accounted for.
func (s *step) restoreTTLs(ctx context.Context, revision *record.Revision) error {
	journal := revision.Journal
	if journal.Action == record.Uninstall {
		return nil
	}
	mayExpire := func(ref kube.Ref, live *kube.Live) bool {
		if s.head.withoutTTL[live.UID] {
			return false
		}
		return journal.Phase == record.PostHooks || live.Readiness.Run == kube.Succeeded || (journal.Failure != nil && journal.Failure.Job == ref)
	}
	return s.target.RestoreTTLs(ctx, journal.Inventory, mayExpire, func() error { return s.save(ctx, revision) }, s.noteTTLRefused)
}

// remakeFailedJobs deletes the Jobs and Pods of the manifest that have failed the operation, so that an apply phase makes them again.
func (s *step) remakeFailedJobs(ctx context.Context, journal *record.Journal) error {
	failure := journal.Failure
	if failure == nil || failure.Reason != ReasonJobFailed {
		return nil
	}
	for i, entry := range journal.Inventory {
		// Where the journal does not say which it was, it may be any that has gone.
		if !entry.Ref.RunsOnce() || (failure.Job.Name != "" && failure.Job != entry.Ref) {
			continue
		}
		live, err := s.view.Fresh(ctx, entry.Ref)
		if live != nil && (!s.target.Has(live) || live.Readiness.Run != kube.Failed) {
			continue
		} else if live != nil {
			err = s.view.Delete(ctx, entry.Ref, live)
		}
		if err != nil {
			return err
		}
		delete(s.head.applied, entry.Ref.ID())
		journal.Inventory[i].Applied, journal.Inventory[i].Fields = "", ""
	}
	return nil
}

// markLongRunningPods reads the manifest, once, if a Pod is gone whose entry does not say that it was to keep running.
func (s *step) markLongRunningPods(ctx context.Context, revision *record.Revision) error {
	inventory := revision.Journal.Inventory
	for i, entry := range inventory {
		if !entry.Ref.Is(kube.Pod) || entry.LongRunning {
			continue
		}
		if live, err := s.view.Object(ctx, entry.Ref); err != nil {
			return err
		} else if live == nil && s.head.entries == nil {
			objects, err := s.manifestObjects(ctx, revision)
			if err != nil {
				return err
			}
			s.head.entries = apply.NewApplied(newInventoryOf(objects))
		}
		inventory[i].LongRunning = s.head.entries[entry.Ref.ID()].LongRunning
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
