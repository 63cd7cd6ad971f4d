package engine

import (
	"context"

	"github.com/windvane-dev/windvane/internal/record"
)

// act is a thing that the engine can do.
type act uint8

const (
	actNothing act = iota
	actYield
	actCloseStale
	actTakeOver
	actServeRetry
	actReopen
	actTidyHooks
	actFailUnknown
	actAbandon
	actStart
	actRollBack
	actCarryOn
	actWatchRollout
	actSupersede
	actTrim
	actRestamp
	actDisownRecord
	actCompare
	actMaintain
	actUnlock
	actCancel
	// Only a deletion leads to these.
	actBeginUninstall
	actUninstall
	actOrphan
	actGiveUp
)

// act does one thing. Like all that it calls, it returns a verdict if the step
// is to rest, and neither verdict nor error if the records should be observed
// again. A *kube.Wait is the one error that is no trouble: it says what is awaited.
func (s *step) act(ctx context.Context, d decision) (*Verdict, error) {
	switch d.act {
	case actNothing:
		return d.verdict, nil
	case actAbandon:
		return s.abandon(ctx, d.revision)
	case actStart:
		return s.start(ctx)
	case actCarryOn:
		return s.carryOn(ctx, d.revision)
	case actWatchRollout:
		return s.watchFailedRollout(ctx, d.revision, d.verdict)
	case actMaintain:
		return s.maintain(ctx, d.revision, d.verdict)
	case actUnlock:
		return s.unlock(ctx, d.revision)
	case actUninstall:
		return s.uninstall(ctx, d.revision)
	case actOrphan:
		return s.orphan(ctx)
	case actGiveUp:
		return s.giveUp(ctx)
	case actBeginUninstall:
		return nil, s.beginUninstall(ctx)
	default:
		return nil, map[act]func(context.Context, *record.Revision) error{
			actYield:        s.yield,
			actCloseStale:   s.closeStale,
			actTakeOver:     s.takeOver,
			actServeRetry:   s.serveRetry,
			actReopen:       s.reopen,
			actTidyHooks:    s.tidyHooks,
			actFailUnknown:  s.failUnknown,
			actRollBack:     s.rollBack,
			actSupersede:    s.supersede,
			actTrim:         s.trim,
			actRestamp:      s.restamp,
			actDisownRecord: s.save,
			actCancel:       s.cancel,
			actCompare:      s.compare,
		}[d.act](ctx, d.revision)
	}
}
