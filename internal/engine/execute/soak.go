package execute

import (
	"context"
	"fmt"
	"time"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/health"
	"github.com/windvane-dev/windvane/internal/record"
)

// soak holds the commit until the workloads have stayed ready for Desired.ReadyFor. It returns no
// verdict once they have, or once it has failed the revision. A rollback is never held.
func (e *Executor) soak(ctx context.Context, revision *record.Revision) (*intent.Verdict, error) {
	journal, memory, wanted := revision.Journal, e.head(), e.Desired.ReadyFor
	if wanted <= 0 || journal.Action == record.Rollback {
		return nil, nil
	}
	next, report, err := e.repairAndAssess(ctx, revision)
	if err != nil {
		return nil, err
	}
	workloads, err := health.ReadWorkloads(ctx, e.View, record.Refs(journal.Inventory))
	if err != nil {
		return nil, err
	}
	look := rules.SoakLook{
		Ready: len(report.Unready) == 0, WasReady: e.Desired.OperationFor(journal.Action).Wait, Pods: workloads.Pods,
		Scaled: memory.readyGenerations > 0 && workloads.Generations > memory.readyGenerations,
	}
	changed, failure := rules.NoteSoak(&journal.Soak, look, time.Now())
	if failure != "" {
		return nil, e.fail(ctx, revision, record.Failure{Reason: intent.ReasonRolloutFailed, Message: fmt.Sprintf("it did not stay ready for %s: %s", wanted, failure)})
	}
	if changed {
		if err := e.Ledger.Save(ctx, revision); err != nil {
			return nil, err
		}
	}
	if !look.Ready {
		return e.awaitUnready(ctx, revision, report, next)
	}
	memory.readyGenerations, journal.Rollout = workloads.Generations, record.Rollout{}
	ends := journal.Soak.ReadySince.Add(wanted)
	if !time.Now().Before(ends) {
		return nil, nil
	}
	verdict := intent.NewWorking(intent.ReasonProgressing, fmt.Sprintf("Revision %d is ready, and has to stay so for %s, until %s.", revision.Number, wanted, ends.Format("15:04:05 MST")))
	verdict.Next = next
	return verdict.Sooner(time.Until(ends)), nil
}
