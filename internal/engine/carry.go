package engine

import (
	"context"
	"slices"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// carriedHooks returns, as runs that have succeeded, the hooks that an
// earlier attempt has finished and that must not run again.
func (s *step) carriedHooks(ctx context.Context, p *proposal) ([]record.HookRun, error) {
	earlier := s.seen.history.Installed().Head()
	if s.seen.rolledBack() && !s.desired.isCommand() && !s.seen.retryAsked(earlier) {
		return earlier.Journal.Answers.Migrations, nil // nobody has asked for those to run again
	}
	if p.action != record.Install || (p.presence == apply.Absent && !hasBegunApplying(earlier)) {
		return nil, nil
	}
	var runs []record.HookRun
	for _, step := range slices.Concat(p.pre, p.post) {
		if !step.CarriesOver() {
			continue
		}
		done, err := s.hookDone(ctx, step, earlier, p.presence)
		if err != nil {
			return nil, err
		} else if done {
			runs = append(runs, record.HookRun{Event: step.Event, Step: step.Index, Ref: step.Object.Ref, State: record.HookSucceeded})
		}
	}
	return runs, nil
}

// isNextTry reports whether a new revision is the retry that was planned when the head rolled the same inputs back.
func (s *step) isNextTry() bool {
	head := s.seen.history.Head()
	return s.seen.rolledBack() && s.desired.RetriesAfter(head.Journal) && !s.seen.askedAfterRollback(head)
}

// lastingMigrations returns the pre-upgrade Jobs and Pods that have succeeded, unless a rollback with these hooks has some of its own to undo them.
func lastingMigrations(failed *record.Journal, hooks []*helmrelease.Hook) (runs []record.HookRun) {
	if slices.ContainsFunc(hooks, func(h *helmrelease.Hook) bool {
		return (h.Kind == kube.Job.Kind || h.Kind == kube.Pod.Kind) &&
			(slices.Contains(h.Events, helmrelease.HookPreRollback) || slices.Contains(h.Events, helmrelease.HookPostRollback))
	}) {
		return nil
	}
	for _, run := range failed.Hooks {
		if isMigration(run) {
			runs = append(runs, record.HookRun{Event: run.Event, Step: run.Step, Ref: run.Ref, State: run.State})
		}
	}
	return runs
}

// hasBegunApplying reports whether an install got past its pre-hooks, or took some over from one that did.
func hasBegunApplying(revision *record.Revision) bool {
	if revision == nil || revision.Journal == nil || revision.Journal.Action != record.Install {
		return false
	}
	return revision.Journal.Phase != record.PreHooks || slices.ContainsFunc(revision.Journal.Hooks, record.HookRun.CarriedOver)
}

func (s *step) hookDone(ctx context.Context, step hook.Step, earlier *record.Revision, presence apply.Presence) (bool, error) {
	if ref := step.Object.Ref; !ref.RunsOnce() {
		// After an uninstall that kept the data, only a Secret may be its key.
		if earlier == nil && !ref.Is(kube.Secret) {
			return false, nil
		}
		live, err := s.view.Look(ctx, ref)
		return live != nil && !live.Deleting, err
	}
	if earlier == nil {
		return false, nil
	}
	content, err := s.content(ctx, earlier)
	var steps []hook.Step
	if err == nil {
		steps, err = hook.Steps(ctx, s.target, content.Hooks, step.Event, nil)
	}
	// Helm applies nothing before all pre-install hooks have succeeded.
	provenByObjects := step.Event == helmrelease.HookPreInstall && presence == apply.Running
	if isUnusable(err) {
		return provenByObjects, nil
	}
	counterpart, found := step.Counterpart(steps)
	if err != nil || !found {
		return false, err
	}
	if journal := earlier.Journal; journal != nil && journal.Action == record.Install {
		return slices.ContainsFunc(journal.Hooks, func(run record.HookRun) bool {
			return run.Event == step.Event && run.Step == counterpart.Index && run.State == record.HookSucceeded
		}), nil
	}
	return provenByObjects || counterpart.Hook.LastRun.Phase == helmrelease.HookPhaseSucceeded, nil
}
