package execute

import (
	"context"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/record"
)

// A rollback is recorded first, and the operation that it ends is closed afterwards.
// Closed first, a crash would leave that one's inputs to be tried again.

// rollBack records a new revision with target's objects, after the head has failed. Neither the gate nor preflight is asked.
func (e *Executor) rollBack(ctx context.Context, target *record.Revision) error {
	p, err := e.Planner.AfterFailure(ctx, target)
	if ledger.IsUnusable(err) {
		e.Ledger.Head.UnusableTarget = target.Live.UID
		return nil
	} else if err != nil {
		return err
	}
	return e.record(ctx, p)
}

// rollBackOnRequest records the rollback that a person has asked for, once no hook is running. The gate is not asked.
func (e *Executor) rollBackOnRequest(ctx context.Context) (*intent.Verdict, error) {
	if head := e.Seen.History.Head(); head.Unfinished() {
		if verdict, err := e.awaitRunningHook(ctx, head); verdict != nil || err != nil {
			return verdict, err
		}
	}
	p, err := e.Planner.OnRequest(ctx)
	if err != nil {
		return nil, err
	}
	if err := e.record(ctx, p); err != nil {
		return nil, err
	}
	for _, warning := range p.Warnings {
		e.Warn(intent.ReasonMigrationCrossed, warning)
	}
	return nil, nil
}
