package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// carryOn takes an install, upgrade or rollback through its present phase.
func (s *step) carryOn(ctx context.Context, revision *record.Revision) (*Verdict, error) {
	s.announceResumption(revision)
	err := s.restock(ctx, revision)
	var verdict *Verdict
	if err == nil {
		verdict, err = s.runPhase(ctx, revision)
	}
	if isUnusable(err) {
		return nil, s.noteUnusable(err)
	}
	return s.conclude(ctx, revision, verdict, err)
}

func (s *step) runPhase(ctx context.Context, revision *record.Revision) (*Verdict, error) {
	pre, post := hook.Events(revision.Journal.Action)
	switch revision.Journal.Phase {
	case record.PreHooks:
		return nil, s.runEvent(ctx, revision, pre)
	case record.Apply:
		return nil, s.applyAndPrune(ctx, revision)
	case record.Wait:
		return s.awaitRollout(ctx, revision)
	case record.PostHooks:
		if err := s.restoreTTLs(ctx, revision); err != nil {
			return nil, err
		}
		return nil, s.runEvent(ctx, revision, post)
	case record.Tests:
		return nil, s.runTests(ctx, revision)
	default:
		return nil, s.commit(ctx, revision)
	}
}

func (s *step) announceResumption(revision *record.Revision) {
	if !s.head.joined {
		s.head.joined = true
		s.tell(ReasonResumed, fmt.Sprintf("Resumed the %s of revision %d at its %s phase.", revision.Journal.Action, revision.Number, revision.Journal.Phase))
	}
}

// nextPhase moves the journal on. The write can wait, since a successor that
// repeats a phase finds its work done.
func (s *step) nextPhase(revision *record.Revision) {
	journal, now := revision.Journal, time.Now()
	phases := journal.Action.Phases()
	next := slices.Index(phases, journal.Phase) + 1
	// After an error, unsaved phases are passed again. That is no progress, and must not end the backoff.
	if next > s.head.furthest {
		if !s.head.phaseSince.IsZero() {
			s.out.Phases = append(s.out.Phases, PhaseTime{journal.Action, journal.Phase, now.Sub(s.head.phaseSince)})
		}
		s.head.furthest, s.head.phaseSince, s.trouble = next, now, trouble{}
	}
	journal.Phase, journal.Rollout, s.head.unsavedSince = phases[next], record.Rollout{Since: now.UTC()}, cmp.Or(s.head.unsavedSince, now)
}

// checkpointAfter is how long a journal may run ahead of its record. Most rollouts end sooner, and save a write.
const checkpointAfter = 5 * time.Second

// conclude records a phase's failure, or keeps the journal of a waiting operation fresh.
func (s *step) conclude(ctx context.Context, revision *record.Revision, verdict *Verdict, err error) (*Verdict, error) {
	if running, ok := errors.AsType[*hook.RunningError](err); ok {
		verdict, err = s.hookVerdict(ctx, revision, running), nil
	}
	if reason, failed := failureReason(err); failed {
		return nil, s.fail(ctx, revision, failureOf(reason, err))
	}
	waiting, waits := errors.AsType[*kube.Wait](err)
	if verdict == nil && !waits {
		return nil, err
	}
	var due time.Time
	if since := s.head.unsavedSince; !since.IsZero() {
		due = since.Add(checkpointAfter)
	}
	if beat := revision.Journal.Holder.Heartbeat; !beat.IsZero() {
		due = beat.Add(heartbeatEvery)
	}
	switch left := time.Until(due); {
	case due.IsZero() || revision.Live == nil:
	case left <= 0:
		// This is a long wait. Only the revision's own plan is sure to be needed at its end, and worth its memory.
		maps.DeleteFunc(s.plans, func(uid types.UID, _ *plan) bool { return uid != revision.Live.UID })
		return nil, s.save(ctx, revision)
	case waits:
		waiting.Poll = min(cmp.Or(waiting.Poll, left), left)
	default:
		verdict.sooner(left)
	}
	return verdict, err
}

// commit marks the revision deployed. The one before it is superseded afterwards.
func (s *step) commit(ctx context.Context, revision *record.Revision) error {
	journal := revision.Journal
	p, err := s.plan(ctx, revision)
	if err != nil {
		return err
	}
	read := s.view.Object
	if slices.ContainsFunc(journal.Hooks, ranAfterApplying) {
		read = s.view.Fresh // the watch that told of a Job's end may be ahead of those that tell of its work
	}
	if err := s.handOverChanges(ctx, revision, read); err != nil {
		return err
	}
	description := title(journal.Action) + " complete"
	var reason, verb string
	switch journal.Action {
	case record.Install:
		reason, verb = ReasonInstalled, "Installed"
	case record.Rollback:
		description, reason, verb = fmt.Sprintf("Rollback to %d", p.payload.Info.RollbackRevision), ReasonRolledBack, "Rolled back to"
	default:
		reason, verb = ReasonUpgraded, "Upgraded to"
	}
	if err := s.noteLastRuns(ctx, revision); err != nil {
		return err
	}
	journal.Hooks = slices.DeleteFunc(journal.Hooks, func(run record.HookRun) bool { return run.Event != helmrelease.HookTest })
	journal.Rollout, journal.Migrated = record.Rollout{}, false
	if err := s.setStatus(ctx, revision, common.StatusDeployed, cmp.Or(s.desired.OperationFor(journal.Action).Description, description)); err != nil {
		return err
	}
	s.tell(reason, fmt.Sprintf("%s %s %s, as revision %d.", verb, journal.Chart.Name, journal.Chart.Version, revision.Number))
	return nil
}

func ranAfterApplying(run record.HookRun) bool {
	return run.Ref.RunsOnce() && !strings.HasPrefix(string(run.Event), "pre-")
}
