package plan

import (
	"context"
	"fmt"
	"slices"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/render"
)

// FromInputs plans the install or upgrade that leads to the desired inputs.
func (pl *Planner) FromInputs(ctx context.Context) (*Plan, error) {
	history := pl.Seen.History
	before, err := pl.Ledger.CollectInventory(ctx, history)
	if err != nil {
		return nil, err
	}
	p := &Plan{Action: rules.NextAction(history), Number: pl.nextNumber(), Model: history.Installed().Head()}
	if p.CRDs, err = pl.SurveyCRDs(ctx, p.Action); err != nil {
		return nil, err
	}
	// A CRD that has only just been created is not among the APIs yet.
	if err := p.CRDs.AwaitServed(ctx, pl.View.Cluster); err != nil {
		return nil, err
	}
	p.CRDs.TryUpgrades(ctx, pl.Target)
	rendered, err := pl.renderInto(ctx, p)
	if err == nil && p.Action == record.Install && pl.runsWithoutRecords(p.presence) {
		p.Action = record.Upgrade // its install hooks must not run again
		rendered, err = pl.renderInto(ctx, p)
	}
	if err == nil {
		err = pl.pack(ctx, p, rendered)
	}
	if err == nil {
		p.Journal, err = pl.firstJournal(ctx, p, before)
	}
	return p, err
}

func (pl *Planner) nextNumber() int {
	number := max(pl.Ledger.NextNumber, 1)
	if head := pl.Seen.History.Head(); head != nil {
		number = max(number, head.Number+1)
	}
	return number
}

// SurveyCRDs finds which files of the chart's crds/ an action has to create or upgrade.
func (pl *Planner) SurveyCRDs(ctx context.Context, action record.Action) (*apply.Survey, error) {
	policy := pl.Desired.OperationFor(action).CRDs
	if policy == intent.SkipCRDs {
		return &apply.Survey{}, nil
	}
	files, err := render.CRDs(pl.Desired.Chart, pl.Desired.Values)
	if err != nil {
		return nil, err
	}
	survey, err := pl.Definitions.Survey(ctx, pl.Target, files)
	if err == nil && policy != intent.UpgradeCRDs {
		survey.Outdated = nil
	}
	return survey, err
}

// runsWithoutRecords reports whether the release is in the cluster, though the records that showed that are lost.
func (pl *Planner) runsWithoutRecords(presence apply.Presence) bool {
	// An uninstall can leave data behind too, but then the owner's status would list no objects.
	runs := presence == apply.Running || (presence == apply.SomeData && len(pl.Desired.Memo.Inventory) > 0)
	return runs && !neverDeployed(pl.Seen.History)
}

// neverDeployed reports whether a history with no sign of a deployment is whole enough to prove that there was none.
func neverDeployed(history record.History) bool {
	installed := history.Installed()
	return len(installed) > 0 && (installed[0].Number == 1 || len(installed) < len(history) ||
		installed.Last(func(r *record.Revision) bool { return r.Journal != nil && r.Journal.Action == record.Install }) != nil)
}

// renderInto gives a plan its objects and hooks, and checks that they can be the release's.
func (pl *Planner) renderInto(ctx context.Context, p *Plan) (*render.Result, error) {
	rendered, err := pl.render(ctx, renderOptions{revision: p.Number, isUpgrade: p.Action == record.Upgrade, coming: p.CRDs})
	if err != nil {
		return nil, err
	}
	if err := hook.CheckLimits(rendered.Hooks); err != nil {
		return nil, err
	}
	p.Warnings, p.lookups = rendered.Warnings, pl.lookedUp
	p.Record = &ledger.Stored{Content: &record.Content{Config: pl.Desired.Values, Manifest: rendered.Manifest, Hooks: rendered.Hooks}}
	unserved, err := pl.unpack(ctx, p)
	if err != nil {
		return nil, err
	}
	return rendered, pl.checkObjects(ctx, p, unserved)
}

// checkObjects refuses a plan with an object that is another's, or whose kind will not be served.
func (pl *Planner) checkObjects(ctx context.Context, p *Plan, unserved []*apply.Object) (err error) {
	if p.presence, err = pl.checkOwnership(ctx, p.Record.Objects); err != nil {
		return err
	}
	ceasing := p.CRDs.Ceasing()
	for _, object := range p.Record.Objects {
		if slices.Contains(ceasing, object.Ref.GVK()) {
			unserved = append(unserved, object)
		}
	}
	if len(unserved) > 0 {
		return fmt.Errorf("%s: %w", unserved[0].Ref, &kube.NotServedError{Kind: unserved[0].Ref.GVK()})
	}
	return nil
}

// unpack parses a plan's manifest and hooks. It returns the objects whose kind neither is served nor comes before them.
func (pl *Planner) unpack(ctx context.Context, p *Plan) (unserved []*apply.Object, err error) {
	content, definitions := p.Record.Content, p.CRDs.Outlines()
	pre, post := hook.Events(p.Action)
	if p.Pre, err = pl.HookSteps(ctx, p.Action, content.Hooks, pre, definitions); err != nil {
		return nil, err
	}
	definitions = append(definitions, hook.Objects(p.Pre)...)
	objects, unserved, err := pl.Ledger.Parse(ctx, content.Manifest, p.Number, definitions)
	if err != nil {
		return nil, err
	}
	if p.Post, err = pl.HookSteps(ctx, p.Action, content.Hooks, post, append(definitions, objects...)); err != nil {
		return nil, err
	}
	p.Record.Objects = objects
	return unserved, pl.Target.Stamp(objects)
}

// checkOwnership refuses objects that exist and are not the release's to take.
func (pl *Planner) checkOwnership(ctx context.Context, objects []*apply.Object) (apply.Presence, error) {
	var deployed apply.Applied
	if last := pl.Seen.History.LastDeployed(); last != nil && last.HasInventory() {
		deployed = apply.NewApplied(last.Journal.Inventory)
	}
	wasHook := pl.Ledger.WasHook()
	return pl.Target.Check(ctx, objects, func(ref kube.Ref, live *kube.Live) (bool, error) {
		_, wasDeployed := deployed[ref.ID()]
		// A Namespace that was made only to hold the release is the chart's to take.
		madeForRelease := pl.Desired.CreateNamespace && ref.Is(kube.Namespace) && ref.Name == pl.Desired.Release.Namespace
		if allowed := pl.Desired.Adopt.Objects || wasDeployed || madeForRelease; allowed || !pl.Target.IsHookCopy(live) {
			return allowed, nil
		}
		return wasHook(ctx, ref)
	})
}

// HookSteps returns the hooks that an action runs at an event. The CRDs among definitions count as served.
func (pl *Planner) HookSteps(ctx context.Context, action record.Action, hooks []*helmrelease.Hook, event helmrelease.HookEvent, definitions []*apply.Object) ([]hook.Step, error) {
	if pl.Desired.OperationFor(action).SkipHooks && event != helmrelease.HookTest {
		return nil, nil
	}
	steps, err := hook.Steps(ctx, pl.Target, pl.Desired.WithoutSkippedTests(hooks, event), event, definitions)
	pl.Masker.LearnObjects(hook.Objects(steps))
	return steps, err
}
