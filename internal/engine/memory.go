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

	// obstacleReason names the obstacle that the release waits behind, and obstacleSince is when that wait began.
	obstacleReason string
	obstacleSince  time.Time
	// olderChart is the last warning that a version range now gives an older chart.
	olderChart string

	rejected rejectedPlan
	waiting  *waitingPlan
	backoff  backoff
}

// request is what the front end asks for. Any change to it ends a backoff at once.
type request struct {
	inputs        record.Inputs
	generation    int64
	retry, force  string
	deleting      bool
	cancelled     bool
	skipPreflight bool
	rollback      intent.RollbackRequest
	// approved is here so that a digest from a fresher plan than the waiting one is noticed.
	approved [2]string
	// These say how a deletion is to end. Annotations can change them without a new generation.
	orphan, keepData, skipHooks, limited bool
}

// beginStep digests the inputs, and forgets what applied only to an earlier request.
func (d *Driver) beginStep() (err error) {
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
	next.skipPreflight, next.rollback, next.approved = desired.SkipPreflight, desired.Rollback, [2]string{desired.Gate.Approved.Digest, desired.Gate.Emergency.Digest}
	if next != d.request {
		d.request, d.rejected, d.waiting, d.backoff, d.obstacleReason = next, rejectedPlan{}, nil, backoff{}, ""
		d.repairer.Reset()
		d.executor.DropPlan()
	}
	d.scope.ErrorsInARow = d.backoff.errors
	d.masker.LearnInputs()
	d.ledger.TrustRemembered()
	return err
}

// endStep frees the memory that the release will not need soon, and keeps the outcome for a backoff.
func (d *Driver) endStep(out *intent.Outcome) {
	if out.Condition != intent.Working || onlyWaitsAtGate(out) {
		d.ledger.ForgetAll()
	}
	if out.Condition == intent.Ready || onlyWaitsAtGate(out) {
		d.ledger.Rest()
	}
	if out.Condition == intent.Ready {
		d.rejected.count = 0
		d.masker.Reset()
		d.executor.ForgetOperation()
		d.ledger.TrustOnly(out.Memo.Seals)
	}
	if !d.backoff.until.IsZero() {
		kept := *out
		kept.Events, kept.Phases, kept.HeadPayload, kept.HeadContent = nil, nil, nil, nil
		d.backoff.outcome = &kept
	}
}
