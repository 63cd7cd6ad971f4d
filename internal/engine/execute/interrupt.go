package execute

import (
	"context"
	"errors"

	"helm.sh/helm/v4/pkg/release/common"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/record"
)

// unlock closes the pending record of a release that has been suspended, so that Helm can work on it. It waits for a
// hook that is running and on time, which Helm would delete. The journal stays, and a resumed release goes on from it.
func (e *Executor) unlock(ctx context.Context, revision *record.Revision) (*intent.Verdict, error) {
	verdict, err := e.awaitRunningHook(ctx, revision)
	if err != nil {
		return nil, err
	} else if verdict != nil && verdict.Condition != intent.Stalled {
		verdict.Condition, verdict.Reason, verdict.Message = intent.Suspended, intent.ReasonSuspended, "The release is suspended. "+verdict.Message
		return verdict, nil
	}
	return nil, e.leaveUnfinished(ctx, revision, "suspended")
}

// leaveUnfinished marks this holder's operation failed, which locks nobody out. Any but an uninstall can still be resumed.
func (e *Executor) leaveUnfinished(ctx context.Context, revision *record.Revision, how string) error {
	journal := revision.Journal
	journal.Abandoned = journal.Action == record.Uninstall
	if err := e.Ledger.SetStatus(ctx, revision, common.StatusFailed, journal.Action.Title()+" "+how); err != nil {
		return err
	}
	return e.restoreTTLs(ctx, revision)
}

// cancel fails an upgrade whose command has been interrupted, so that it is rolled back.
func (e *Executor) cancel(ctx context.Context, revision *record.Revision) error {
	return e.fail(ctx, revision, record.Failure{Reason: intent.ReasonCancelled, Message: "the command was interrupted."})
}

// Leave marks this holder's unfinished install, upgrade or rollback as failed, which locks nobody out. It keeps the journal for a successor.
func (e *Executor) Leave(ctx context.Context) error {
	for {
		if err := e.Store.Refresh(ctx); err != nil {
			return err
		}
		history, err := e.Ledger.History(ctx)
		if err != nil {
			return err
		}
		o := rules.Observation{Desired: e.Desired}
		pending := history.Last(func(r *record.Revision) bool { return r.Status.IsPending() && o.OwnsOperation(r) })
		if pending == nil {
			return nil
		}
		if err := e.unclaim(ctx, pending); err != nil && !errors.Is(err, record.ErrStale) {
			return err
		}
		e.Ledger.DropWorkingCopy()
	}
}
