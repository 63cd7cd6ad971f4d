package execute

import (
	"context"
	"slices"
	"strings"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/drift"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// applyAndPrune is the apply phase.
func (e *Executor) applyAndPrune(ctx context.Context, revision *record.Revision) error {
	objects, err := e.Planner.Objects(ctx, revision)
	if err != nil {
		return err
	}
	journal, pass := revision.Journal, e.newPass(revision)
	err = e.Target.Apply(ctx, objects, pass)
	// A failure is saved with what has been applied, so that a retry makes no Job twice.
	journal.Inventory, journal.ClientSide = ledger.NewInventoryOf(objects), pass.ClientSide
	for i, object := range objects {
		if done, ok := pass.Done[object.Ref.ID()]; ok {
			journal.Inventory[i].Applied, journal.Inventory[i].Fields = done.Applied, done.Fields
		}
		drift.HandOver(journal, object.Ref, pass.Filled[object.Ref])
	}
	if err != nil {
		return err
	}
	stored := e.Ledger.Cached(revision)
	if err := e.prune(ctx, revision, stored.Content.Hooks); err != nil {
		return err
	}
	e.nextPhase(revision)
	stored.Objects = nil
	// Save now if a successor could not see this progress in the cluster. A Job may have run and been removed by then.
	if slices.ContainsFunc(objects, (*apply.Object).RunsToCompletion) || !e.digestsShowProgress(revision) {
		return e.Ledger.Save(ctx, revision)
	}
	return nil
}

// digestsShowProgress reports whether a successor can tell from the objects' digests which of them a revision has applied.
// It cannot after a failed revision, or the Helm CLI, which leaves a digest in place whatever it writes. Nor
// where an object is written only to take back what was handed over.
func (e *Executor) digestsShowProgress(revision *record.Revision) bool {
	before := e.Seen.History.Installed().Last(func(r *record.Revision) bool { return r.Number < revision.Number })
	if before == nil {
		return revision.Journal.Action == record.Install
	}
	return before.Deployed() && before.HasInventory() && !before.Journal.TakenOver && len(before.Journal.Shared) == 0
}

func (e *Executor) newPass(revision *record.Revision) *apply.Pass {
	memory := e.head()
	if memory.applied == nil {
		memory.applied = apply.NewApplied(revision.Journal.Inventory)
	}
	return &apply.Pass{
		Revision: revision.Number, Before: e.Ledger.DeployedEntries(), Done: memory.applied, Former: e.Ledger.Former(revision.Number),
		Resumed: !memory.created && e.digestsShowProgress(revision), Replace: e.Desired.OperationFor(revision.Journal.Action).Replace,
	}
}

// prune deletes what earlier revisions had and this one has not.
func (e *Executor) prune(ctx context.Context, revision *record.Revision, hooks []*helmrelease.Hook) error {
	journal := revision.Journal
	stale := slices.Concat(journal.Leftover, journal.Kept)
	if len(stale) == 0 {
		return nil
	}
	// A higher revision may want these objects.
	if err := e.Ledger.ConfirmHead(ctx, revision); err != nil {
		return err
	}
	removal, err := e.Planner.Pruning(ctx, revision.Number, journal, hooks)
	if err != nil {
		return err
	}
	e.Target.Remove(ctx, stale, removal)
	for _, set := range removal.ClaimsKept {
		e.Tell(intent.ReasonKept, "No longer in the chart, and kept: the claims of "+set.String()+" (they may hold data).")
	}
	for _, blocker := range removal.Blocked {
		if blocker.Err != nil {
			return apply.Explain(blocker.Ref, blocker.Err)
		}
	}
	before := sets.New(journal.Kept...)
	journal.Leftover, journal.Kept, journal.WhyKept = nil, nil, nil
	removal.NoteKept(journal)
	var newly []string
	for i, line := range journal.DescribeKept() {
		if !before.Has(journal.Kept[i]) {
			newly = append(newly, line)
		}
	}
	if len(newly) > 0 {
		e.Tell(intent.ReasonKept, "No longer in the chart, and kept: "+strings.Join(newly, ", ")+".")
	}
	return nil
}

// restoreTTLs lets the manifest's Jobs expire: all once the wait is over, and before that those whose outcome is accounted for.
func (e *Executor) restoreTTLs(ctx context.Context, revision *record.Revision) error {
	journal := revision.Journal
	if journal.Action == record.Uninstall {
		return nil
	}
	mayExpire := func(ref kube.Ref, live *kube.Live) bool {
		if e.head().ttlRefused[live.UID] {
			return false
		}
		return journal.Phase == record.PostHooks || live.Readiness.Run == kube.Succeeded || (journal.Failure != nil && journal.Failure.Job == ref)
	}
	return e.Target.RestoreTTLs(ctx, journal.Inventory, mayExpire, func() error { return e.Ledger.Save(ctx, revision) }, e.noteTTLRefused)
}

// remakeFailedJobs deletes the Jobs and Pods of the manifest that have failed the operation, so that an apply phase makes them again.
func (e *Executor) remakeFailedJobs(ctx context.Context, journal *record.Journal) error {
	for i, entry := range journal.Inventory {
		if !rules.IsFailedJob(journal, entry.Ref) {
			continue
		}
		live, err := e.View.Fresh(ctx, entry.Ref)
		if live != nil && (!e.Target.Has(live) || live.Readiness.Run != kube.Failed) {
			continue
		} else if live != nil {
			err = e.View.Delete(ctx, entry.Ref, live)
		}
		if err != nil {
			return err
		}
		delete(e.head().applied, entry.Ref.ID())
		journal.Inventory[i].Applied, journal.Inventory[i].Fields = "", ""
	}
	return nil
}

// markLongRunningPods reads the manifest, once, if a Pod is gone whose entry does not say that it was to keep running.
func (e *Executor) markLongRunningPods(ctx context.Context, revision *record.Revision) error {
	inventory := revision.Journal.Inventory
	for i, entry := range inventory {
		if !entry.Ref.Is(kube.Pod) || entry.LongRunning {
			continue
		}
		if live, err := e.View.Object(ctx, entry.Ref); err != nil {
			return err
		} else if live == nil && e.head().manifestEntries == nil {
			objects, err := e.Ledger.ManifestObjects(ctx, revision)
			if err != nil {
				return err
			}
			e.head().manifestEntries = apply.NewApplied(ledger.NewInventoryOf(objects))
		}
		inventory[i].LongRunning = e.head().manifestEntries[entry.Ref.ID()].LongRunning
	}
	return nil
}
