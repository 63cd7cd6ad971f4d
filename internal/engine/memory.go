package engine

import (
	"time"

	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/record"
)

// memory is what the loop itself keeps between steps. Losing any of it costs requests, never correctness.
type memory struct {
	// request is what was last asked, and inputsSince when its inputs were first seen.
	request     request
	inputsSince time.Time
	// keepDataSince is when KeepData was chosen, if that was during the deletion.
	keepDataSince time.Time
	// ownRevision is the number of a command's revision, once it has one.
	ownRevision int

	// obstructed is the reason of the obstacle that the release waits behind, and obstructedSince since when.
	obstructed      string
	obstructedSince time.Time
	// olderChart is what was last said of a range that has fallen back.
	olderChart string

	refusal refusal
	backoff backoff
}

// request holds all that, when changed, is worth trying again for at once.
type request struct {
	inputs        record.Inputs
	generation    int64
	retry, force  string
	deleting      bool
	cancelled     bool
	skipPreflight bool
	// choices are how a deletion is to end, which annotations can change.
	orphan, keepData, skipHooks, limited bool
}

// begin digests the inputs, and forgets what held only for an earlier request.
func (d *Driver) begin() (err error) {
	desired := d.scope.Desired
	d.scope.Inputs, err = desired.Inputs()
	next := request{inputs: d.scope.Inputs, generation: desired.Holder.Generation, retry: desired.Retry, force: desired.Force, cancelled: desired.Cancelled}
	if deletion := desired.Deletion; deletion != nil {
		next.deleting, next.orphan, next.limited = true, deletion.Orphan, deletion.Retries != nil || deletion.GiveUpAfter > 0
		next.keepData, next.skipHooks = desired.KeepData, desired.OperationFor(record.Uninstall).SkipHooks
		if next.keepData && d.request.deleting && !d.request.keepData {
			d.keepDataSince = time.Now()
		}
	}
	if next.inputs != d.request.inputs {
		d.inputsSince = time.Now()
	}
	if next.generation != d.request.generation && len(desired.PostRenderers) > 0 {
		d.planner.ForgetComparison() // an author's code may read more of the object than the values hold
	}
	next.skipPreflight = desired.SkipPreflight
	if next != d.request {
		d.request, d.refusal, d.backoff, d.obstructed = next, refusal{}, backoff{}, ""
		d.repairer.Reset()
		d.executor.DropPlan()
	}
	d.scope.ErrorsInARow = d.backoff.errors
	d.masker.LearnInputs()
	for _, seal := range desired.Memo.Seals {
		d.ledger.Trust(seal)
	}
	return err
}

// end lets go of what the release will not need soon.
func (d *Driver) end(out *intent.Outcome) {
	if out.Condition != intent.Working {
		d.ledger.ForgetAll()
	}
	if out.Condition == intent.Ready {
		d.refusal.count = 0
		d.masker.Reset()
		d.executor.Settle()
		d.ledger.TrustOnly(out.Memo.Seals)
	}
	if !d.backoff.until.IsZero() {
		d.backoff.outcome = *out
		d.backoff.outcome.Events, d.backoff.outcome.Phases = nil, nil
		d.backoff.outcome.HeadPayload, d.backoff.outcome.HeadContent = nil, nil
	}
}
