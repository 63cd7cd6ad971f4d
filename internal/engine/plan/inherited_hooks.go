package plan

import (
	"context"
	"slices"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// inheritedHooks returns, as runs that have succeeded, the hooks that an
// earlier attempt has finished and that must not run again.
func (pl *Planner) inheritedHooks(ctx context.Context, p *Plan) ([]record.HookRun, error) {
	earlier := pl.Seen.History.Installed().Head()
	if pl.Seen.RolledBackFromInputs() && !pl.Desired.IsCommand() && !pl.Seen.RetryAsked(earlier) {
		return earlier.Journal.Answers.Migrations, nil // nobody has asked for those to run again
	}
	if pl.Seen.BuiltFromInputs(earlier) && !earlier.Deployed() && earlier.Journal.Action == record.Upgrade {
		// The new revision only stands in for a record that is corrupt. Its journal still tells which migrations have run.
		if _, err := pl.Ledger.Content(ctx, earlier); ledger.IsUnusable(err) {
			return lastingMigrations(earlier.Journal, nil), nil
		} else if err != nil {
			return nil, err
		}
	}
	if p.Action != record.Install || (p.presence == apply.Absent && !rules.HasBegunApplying(earlier)) {
		return nil, nil
	}
	var runs []record.HookRun
	for _, step := range slices.Concat(p.Pre, p.Post) {
		if !step.CarriesOver() {
			continue
		}
		done, err := pl.hookDone(ctx, step, earlier, p.presence)
		if err != nil {
			return nil, err
		} else if done {
			runs = append(runs, record.HookRun{Event: step.Event, Step: step.Index, Ref: step.Object.Ref, State: record.HookSucceeded})
		}
	}
	return runs, nil
}

// lastingMigrations returns the pre-upgrade Jobs and Pods that have succeeded, unless a rollback with these hooks has some of its own to undo them.
func lastingMigrations(failed *record.Journal, hooks []*helmrelease.Hook) (runs []record.HookRun) {
	if slices.ContainsFunc(hooks, func(h *helmrelease.Hook) bool {
		return isJobOrPod(h) &&
			(slices.Contains(h.Events, helmrelease.HookPreRollback) || slices.Contains(h.Events, helmrelease.HookPostRollback))
	}) {
		return nil
	}
	for _, run := range failed.Hooks {
		if rules.IsMigration(run) {
			runs = append(runs, record.HookRun{Event: run.Event, Step: run.Step, Ref: run.Ref, State: run.State})
		}
	}
	return runs
}

func (pl *Planner) hookDone(ctx context.Context, step hook.Step, earlier *record.Revision, presence apply.Presence) (bool, error) {
	if ref := step.Object.Ref; !ref.RunsOnce() {
		// After an uninstall that kept the data, only a Secret may be its key.
		if earlier == nil && !ref.Is(kube.Secret) {
			return false, nil
		}
		live, err := pl.View.Look(ctx, ref)
		return live != nil && !live.Deleting, err
	}
	if earlier == nil {
		return false, nil
	}
	content, err := pl.Ledger.Content(ctx, earlier)
	var steps []hook.Step
	if err == nil {
		steps, err = hook.Steps(ctx, pl.Target, content.Hooks, step.Event, nil)
	}
	// Helm applies nothing before all pre-install hooks have succeeded.
	provenByObjects := step.Event == helmrelease.HookPreInstall && presence == apply.Running
	if ledger.IsUnusable(err) {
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
