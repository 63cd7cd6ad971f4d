package execute

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/engine/claim"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// resume takes an install, upgrade or rollback through its present phase.
func (e *Executor) resume(ctx context.Context, revision *record.Revision) (*intent.Verdict, error) {
	e.announceResumption(revision)
	err := e.Ledger.RebuildInventory(ctx, revision)
	var verdict *intent.Verdict
	if err == nil {
		verdict, err = e.runPhase(ctx, revision)
	}
	if ledger.IsUnusable(err) {
		e.Ledger.Head.Unusable = true
		return nil, nil
	}
	return e.handlePhaseResult(ctx, revision, verdict, err)
}

func (e *Executor) runPhase(ctx context.Context, revision *record.Revision) (*intent.Verdict, error) {
	pre, post := hook.Events(revision.Journal.Action)
	switch revision.Journal.Phase {
	case record.PreHooks:
		return nil, e.runEvent(ctx, revision, pre)
	case record.Apply:
		return nil, e.applyAndPrune(ctx, revision)
	case record.Wait:
		return e.awaitRollout(ctx, revision)
	case record.PostHooks:
		if err := e.restoreTTLs(ctx, revision); err != nil {
			return nil, err
		}
		return nil, e.runEvent(ctx, revision, post)
	case record.Tests:
		return nil, e.runTests(ctx, revision)
	default:
		if verdict, err := e.soak(ctx, revision); verdict != nil || err != nil || !revision.Busy() {
			return verdict, err
		}
		return nil, e.commit(ctx, revision)
	}
}

func (e *Executor) announceResumption(revision *record.Revision) {
	if !e.head().announced {
		e.head().announced = true
		e.Tell(intent.ReasonResumed, fmt.Sprintf("Resumed the %s of revision %d at its %s phase.", revision.Journal.Action, revision.Number, revision.Journal.ShownPhase()))
	}
}

// nextPhase moves the journal on. The write can wait, since a successor that repeats a phase finds its work done.
func (e *Executor) nextPhase(revision *record.Revision) {
	journal, memory, now := revision.Journal, e.head(), time.Now()
	phases := journal.Action.Phases()
	next := slices.Index(phases, journal.Phase) + 1
	// After an error, unsaved phases are passed again. That is no progress, and must not end the backoff.
	if next > memory.furthest {
		if !memory.phaseSince.IsZero() {
			e.Out.Phases = append(e.Out.Phases, intent.PhaseTime{Action: journal.Action, Phase: journal.Phase, Took: now.Sub(memory.phaseSince)})
		}
		memory.furthest, memory.phaseSince = next, now
		e.Progressed = true
	}
	journal.Phase, journal.Rollout = phases[next], record.Rollout{Since: now.UTC()}
	e.Ledger.Head.UnsavedSince = cmp.Or(e.Ledger.Head.UnsavedSince, now)
}

// checkpointAfter is how long a journal may run ahead of its record. Most rollouts end sooner, and save a write.
const checkpointAfter = 5 * time.Second

// handlePhaseResult records a phase's failure, or keeps the journal of a waiting operation fresh.
func (e *Executor) handlePhaseResult(ctx context.Context, revision *record.Revision, verdict *intent.Verdict, err error) (*intent.Verdict, error) {
	if running, ok := errors.AsType[*hook.RunningError](err); ok {
		verdict, err = e.hookVerdict(ctx, revision, running), nil
	}
	if reason, failed := failureReason(err); failed {
		return nil, e.fail(ctx, revision, failureOf(reason, err))
	}
	waiting, waits := errors.AsType[*kube.Wait](err)
	if verdict == nil && !waits {
		return nil, err
	}
	var due time.Time
	if since := e.Ledger.Head.UnsavedSince; !since.IsZero() {
		due = since.Add(checkpointAfter)
	}
	if beat := revision.Journal.Holder.Heartbeat; !beat.IsZero() {
		due = beat.Add(claim.HeartbeatEvery)
	}
	switch left := time.Until(due); {
	case due.IsZero() || revision.Live == nil:
	case left <= 0:
		// This is a long wait. Only the revision's own record is sure to be needed at its end, and worth its memory.
		e.Ledger.ForgetAll(revision)
		return nil, e.Ledger.Save(ctx, revision)
	case waits:
		waiting.Poll = min(cmp.Or(waiting.Poll, left), left)
	default:
		verdict.Sooner(left)
	}
	return verdict, err
}

// commit marks the revision deployed. The one before it is superseded afterwards.
func (e *Executor) commit(ctx context.Context, revision *record.Revision) error {
	journal := revision.Journal
	stored, err := e.Ledger.Read(ctx, revision)
	if err != nil {
		return err
	}
	read := e.View.Object
	if slices.ContainsFunc(journal.Hooks, ranAfterApplying) {
		read = e.View.Fresh // the watches may show that a Job has ended before they show what it changed
	}
	if err := e.Repairer.HandOverChanges(ctx, revision, read); err != nil {
		return err
	}
	description := journal.Action.Title() + " complete"
	var reason, verb string
	switch journal.Action {
	case record.Install:
		reason, verb = intent.ReasonInstalled, "Installed"
	case record.Rollback:
		description, reason, verb = fmt.Sprintf("Rollback to %d", stored.Payload.Info.RollbackRevision), intent.ReasonRolledBack, "Rolled back to"
	default:
		reason, verb = intent.ReasonUpgraded, "Upgraded to"
	}
	if err := e.Ledger.NoteLastRuns(ctx, revision); err != nil {
		return err
	}
	journal.Hooks = slices.DeleteFunc(journal.Hooks, func(run record.HookRun) bool { return run.Event != helmrelease.HookTest })
	journal.Rollout, journal.Soak, journal.Migrated = record.Rollout{}, record.Soak{}, false
	if err := e.Ledger.SetStatus(ctx, revision, common.StatusDeployed, cmp.Or(e.Desired.OperationFor(journal.Action).Description, description)); err != nil {
		return err
	}
	e.Tell(reason, fmt.Sprintf("%s %s %s, as revision %d.", verb, journal.Chart.Name, journal.Chart.Version, revision.Number))
	return nil
}

func ranAfterApplying(run record.HookRun) bool {
	return run.Ref.RunsOnce() && !strings.HasPrefix(string(run.Event), "pre-")
}
