// Package rules decides what happens next to a release. Its functions do no I/O and read no clock:
// all that they know is in their arguments.
package rules

import (
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/record"
)

// Act is a thing that the engine can do.
type Act uint8

// The acts. Executor.Do maps each to the method that does it.
const (
	ActNothing Act = iota
	ActYield
	ActCloseStale
	ActTakeOver
	ActServeRetry
	ActReopen
	ActCleanUpHooks
	ActFailUnknown
	ActAbandon
	ActStart
	ActRollBack
	ActRollBackOnRequest
	ActResume
	ActWatchRollout
	ActSupersede
	ActTrim
	ActUpdateClaim
	ActDisownRecord
	ActCompare
	ActMaintain
	ActUnlock
	ActCancel
	// Only a deletion leads to these.
	ActBeginUninstall
	ActUninstall
	ActOrphan
	ActGiveUp
)

// Decision is what to do next, and to which revision.
type Decision struct {
	Act      Act
	Revision *record.Revision
	// Verdict is the step's verdict if there is nothing to do, or the act changes nothing.
	Verdict *intent.Verdict
	// Obstacle, if set, is reported instead of the act's verdict.
	Obstacle *intent.Obstacle
}

// A rule looks at an observation, and decides or passes.
type rule func(*Observation) *Decision

// guards are asked first about a release that should exist. They settle who may act, and close what older revisions have left open.
var guards = []rule{
	leaveNewerFormat,
	restWhileSuspended,
	respectAnotherClaim,
	adoptOnlyWhenAsked,
	yieldToHigherRevision,
	waitForLiveOperation,
	closeStaleOperation,
	catchUpWithNewerInputs,
	finishCommit,
	abandonOvertakenRevisions,
	serveRollbackRequest,
	keepToTheNotedHold,
}

// rulesByState are asked next, by the state of the records. No rule for a release that should exist deletes a workload.
var rulesByState = map[intent.State][]rule{
	intent.StateAbsent:      {startForNewInputs, keepRecordsTidy},
	intent.StateAbandoned:   {stallOnOvertakenHook, startForNewInputs, keepRecordsTidy},
	intent.StateRunning:     {compareWithFreshRender, keepToTheNamedPlan, takeOverDeadHolder, serveRetryRequest, failWhenCancelled, startForNewInputs, resumeOperation},
	intent.StateInterrupted: {compareWithFreshRender, keepToTheNamedPlan, takeOverDeadHolder, serveRetryRequest, failWhenCancelled, startForNewInputs, keepRecordsTidy, answerFailure},
	intent.StateFailed:      {compareWithFreshRender, keepToTheNamedPlan, takeOverDeadHolder, serveRetryRequest, startForNewInputs, keepRecordsTidy, answerFailure},
	intent.StateHookUnknown: {compareWithFreshRender, keepToTheNamedPlan, takeOverDeadHolder, serveRetryRequest, stallOnUnknownHook},
	intent.StateDeployed:    {compareWithFreshRender, keepToTheNamedPlan, stallOnOvertakenHook, startForNewInputs, keepRecordsTidy, maintainDeployed},
	intent.StateRolledBack:  {startForNewInputs, keepRecordsTidy, maintainRolledBack},
}

// Decide returns the next thing to do.
func Decide(o *Observation) Decision {
	if o.Desired.Deletion != nil {
		return *firstDecision(o, deletionRules)
	}
	if d := firstDecision(o, guards); d != nil {
		return *d
	}
	d := decideByState(o)
	if o.Desired.Rollback.IsPending(o.History) {
		d.Obstacle = o.Refusal
	}
	return *d
}

func decideByState(o *Observation) *Decision {
	if d := firstDecision(o, rulesByState[StateOf(o.History)]); d != nil {
		return d
	}
	// Whatever else the records hold, the way on is a new revision.
	if o.Obstacle == nil {
		return do(ActStart, nil)
	}
	return rest(o.Obstacle.Verdict())
}

// WhyUntouchable returns the verdict on a release that must not be planned for, or nil.
func WhyUntouchable(o *Observation) *intent.Verdict {
	if d := firstDecision(o, []rule{leaveNewerFormat, respectAnotherClaim, adoptOnlyWhenAsked}); d != nil {
		return d.Verdict
	}
	return nil
}

func firstDecision(o *Observation, rules []rule) *Decision {
	for _, rule := range rules {
		if d := rule(o); d != nil {
			return d
		}
	}
	return nil
}

func do(a Act, revision *record.Revision) *Decision { return &Decision{Act: a, Revision: revision} }

// rest decides to do nothing, and to end the step with a verdict.
func rest(v *intent.Verdict) *Decision { return &Decision{Verdict: v} }
