// Package execute does what the rules decide: it records plans, takes them through their phases, and uninstalls.
package execute

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/drift"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/engine/mask"
	"github.com/windvane-dev/windvane/internal/engine/plan"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/engine/scope"
	"github.com/windvane-dev/windvane/internal/health"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// Executor does the acts for one release. Each does one thing, and returns a verdict if the step is to rest, or neither
// verdict nor error if the records should be observed again. A *kube.Wait is not a failure: it says what is awaited.
type Executor struct {
	*scope.Scope
	Ledger   *ledger.Ledger
	Masker   *mask.Masker
	Planner  *plan.Planner
	Repairer *drift.Repairer
	Checker  health.Checker

	perHead ledger.PerHead[headMemory]
}

// headMemory is forgotten when another revision becomes the head.
type headMemory struct {
	// announced says that this process began the operation, or has said that it resumes it.
	announced bool
	// created says that this process made the record, and so knows of all that has been applied from it.
	created bool
	// reportedUnheld says that an event has reported a hook that cannot be held back.
	reportedUnheld bool
	// ttlRefused holds the Jobs whose TTL the cluster would not let be restored.
	ttlRefused map[types.UID]bool
	// admitted is the next revision's plan, while that waits for its CRDs to be served.
	admitted *plan.Plan

	// applied holds the objects that have been applied, and manifestEntries all of the manifest's, if that had to be read.
	applied, manifestEntries apply.Applied
	// furthest is the index of the furthest phase of this attempt, and phaseSince when it was reached.
	furthest   int
	phaseSince time.Time
	// unhealthy is the progress of a deployed release since it was last healthy.
	unhealthy record.Rollout
	// readyGenerations is health.Workloads.Generations when a soak last found all ready.
	readyGenerations int64
	// gone holds what an uninstall has seen deleted, and lastToGo what it must delete last.
	gone     map[kube.ID]bool
	lastToGo []kube.Ref
}

func (e *Executor) head() *headMemory { return e.perHead.Get(e.Ledger) }

// beginAttempt notes that this process sets an operation going.
func (h *headMemory) beginAttempt() { h.announced, h.furthest, h.phaseSince = true, 0, time.Now() }

// HasDrivenHead reports whether this process has worked on the head's operation.
func (e *Executor) HasDrivenHead() bool { return e.head().announced }

// DropPlan forgets a plan that has not been recorded, for when something else is asked.
func (e *Executor) DropPlan() { e.head().admitted = nil }

// ForgetOperation frees the memory that only an operation needs.
func (e *Executor) ForgetOperation() { e.head().applied, e.head().admitted = nil, nil }

// Do carries a decision out.
func (e *Executor) Do(ctx context.Context, d rules.Decision) (*intent.Verdict, error) {
	switch d.Act {
	case rules.ActNothing:
		return d.Verdict, nil
	case rules.ActStart:
		return e.start(ctx)
	case rules.ActRollBackOnRequest:
		return e.rollBackOnRequest(ctx)
	case rules.ActResume:
		return e.resume(ctx, d.Revision)
	case rules.ActWatchRollout:
		return e.watchFailedRollout(ctx, d.Revision, d.Verdict)
	case rules.ActMaintain:
		return e.maintain(ctx, d.Revision, d.Verdict)
	case rules.ActAbandon:
		return e.abandon(ctx, d.Revision)
	case rules.ActUnlock:
		return e.unlock(ctx, d.Revision)
	case rules.ActBeginUninstall:
		return nil, e.beginUninstall(ctx)
	case rules.ActUninstall:
		return e.uninstall(ctx, d.Revision)
	case rules.ActOrphan:
		return e.orphan(ctx)
	case rules.ActGiveUp:
		return e.giveUp(ctx)
	default:
		return nil, actsOnRecords[d.Act](e, ctx, d.Revision)
	}
}

// actsOnRecords are the acts after which the records are always observed again.
var actsOnRecords = map[rules.Act]func(*Executor, context.Context, *record.Revision) error{
	rules.ActCancel:       (*Executor).cancel,
	rules.ActCleanUpHooks: (*Executor).cleanUpHooks,
	rules.ActCloseStale:   (*Executor).closeStale,
	rules.ActCompare:      (*Executor).compare,
	rules.ActDisownRecord: (*Executor).disownRecord,
	rules.ActFailUnknown:  (*Executor).failUnknown,
	rules.ActReopen:       (*Executor).reopen,
	rules.ActRollBack:     (*Executor).rollBack,
	rules.ActServeRetry:   (*Executor).serveRetry,
	rules.ActSupersede:    (*Executor).supersede,
	rules.ActTakeOver:     (*Executor).takeOver,
	rules.ActTrim:         (*Executor).trim,
	rules.ActUpdateClaim:  (*Executor).updateClaim,
	rules.ActYield:        (*Executor).yield,
}
