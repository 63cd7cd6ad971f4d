package execute

import (
	"context"
	"slices"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// cleansUp reports whether the failure of an operation is to take away the objects that it has created.
func (e *Executor) cleansUp(journal *record.Journal) bool {
	changesRelease := journal.Action == record.Upgrade || journal.Action == record.Rollback
	return changesRelease && journal.Phase != record.PreHooks && e.Desired.OperationFor(journal.Action).CleanUpOnFailure
}

// cleanUp deletes what a failed revision has created. It leaves what may hold data, and Jobs, which a retry must not run twice.
func (e *Executor) cleanUp(ctx context.Context, revision *record.Revision) {
	created, err := e.createdBy(ctx, revision)
	if err != nil {
		e.Warn(intent.ReasonDeletionBlocked, "Nothing was cleaned up: "+err.Error()+".")
		return
	}
	removal := &apply.Removal{Spare: func(ref kube.Ref) string {
		switch {
		case apply.MayHoldData(ref):
			return apply.WhyHoldsData
		case ref.RunsOnce():
			return "it runs once"
		}
		return ""
	}}
	e.Target.Remove(ctx, created, removal)
	for _, kept := range removal.Kept {
		e.Warn(intent.ReasonKept, "Not cleaned up: "+kept.Ref.String()+" ("+kept.Why+").")
	}
	if blocked := slices.DeleteFunc(removal.Blocked, func(b apply.Blocker) bool { return b.Err == nil }); len(blocked) > 0 {
		e.Warn(intent.ReasonDeletionBlocked, "Not cleaned up: "+intent.JoinNames(blocked)+".")
	}
}

// createdBy returns the objects of a revision that the deployed one lacks. One that is older than the record was only taken over.
func (e *Executor) createdBy(ctx context.Context, revision *record.Revision) (created []kube.Ref, err error) {
	var deployed []kube.Ref
	if last := e.Seen.History.LastDeployed(); last != nil {
		if deployed, err = e.Ledger.ManifestRefs(ctx, last); err != nil {
			return nil, err
		}
	}
	recorded, err := e.View.Metadata(ctx, e.Store.Ref(revision.Number))
	if recorded == nil {
		return nil, err
	}
	for _, ref := range ledger.Without(record.Refs(revision.Journal.Inventory), deployed) {
		object, err := e.View.Metadata(ctx, ref)
		if err != nil {
			return nil, err
		} else if object != nil && !object.CreationTimestamp.Before(&recorded.CreationTimestamp) {
			created = append(created, ref)
		}
	}
	return created, nil
}
