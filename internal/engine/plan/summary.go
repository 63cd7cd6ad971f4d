package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/kube"
)

// outline is what a plan does, going by its manifest and the deployed one. Drift has no part in it.
type outline struct {
	created, changed, same []*apply.Object
	hooks                  []hook.Step
	// deployedVersion is that of the deployed revision's chart, if there is one.
	deployedVersion string
}

// Summarize returns a plan's digest, summary and risks, masked.
func (pl *Planner) Summarize(ctx context.Context, p *Plan) (summary intent.PlanSummary, err error) {
	o, err := pl.outline(ctx, p)
	if err != nil {
		return summary, err
	}
	pruned, _, err := pl.wouldPrune(ctx, p)
	if err != nil {
		return summary, err
	}
	recreated, err := pl.wouldRecreate(ctx, p, o.changed)
	return pl.summary(ctx, p, o, pruned, recreated), err
}

// summarizeDiff is Summarize for a plan that has been set beside the cluster already.
func (pl *Planner) summarizeDiff(ctx context.Context, diff *Diff) (intent.PlanSummary, error) {
	if diff.Recorded != nil {
		return intent.PlanSummary{Digest: pl.Seen.DigestOfHead()}, nil
	}
	var recreated []kube.Ref
	for _, applied := range diff.Applied {
		if applied.Recreated {
			recreated = append(recreated, applied.Ref)
		}
	}
	o, err := pl.outline(ctx, diff.Plan)
	return pl.summary(ctx, diff.Plan, o, slices.Clone(diff.Pruned), recreated), err
}

func (pl *Planner) summary(ctx context.Context, p *Plan, o outline, pruned, recreated []kube.Ref) intent.PlanSummary {
	summary := intent.PlanSummary{Digest: pl.digest(p, o), Summary: describe(p, o, len(pruned))}
	for _, risk := range risks(p, o, pruned, recreated) {
		summary.Risks = append(summary.Risks, pl.Masker.Text(ctx, risk))
	}
	return summary
}

func (pl *Planner) outline(ctx context.Context, p *Plan) (o outline, err error) {
	var before []*apply.Object
	if deployed := pl.Seen.History.LastDeployed(); deployed != nil {
		if before, err = pl.Ledger.ManifestObjects(ctx, deployed); err == nil {
			o.deployedVersion, err = pl.Ledger.Cached(deployed).Content.ChartName().Version, pl.Target.Stamp(before)
		}
		if err != nil && !ledger.IsUnusable(err) {
			return o, err
		}
	}
	applied := make(map[kube.ID]string, len(before))
	for _, object := range before {
		applied[object.Ref.ID()] = object.Applied
	}
	for _, object := range p.Record.Objects {
		if digest, existed := applied[object.Ref.ID()]; !existed {
			o.created = append(o.created, object)
		} else if digest != object.Applied {
			o.changed = append(o.changed, object)
		} else {
			o.same = append(o.same, object)
		}
	}
	o.hooks = p.HooksToRun(slices.Concat(p.Pre, p.Post))
	return o, nil
}

// digest leaves out all that may differ between two plans from the same inputs: the objects' content, which may
// hold the date, and so whether they change; and the names of new ones, which may be random.
// The chart's digest stands for its CRDs, so that upgrading them does not void an approval halfway.
func (pl *Planner) digest(p *Plan, o outline) string {
	operation := pl.Desired.OperationFor(p.Action)
	steps := []string{fmt.Sprintln(p.Action, operation.CRDs, operation.Recreate, pl.Desired.PruneData, pl.Desired.Adopt.Objects)}
	for _, object := range o.created {
		steps = append(steps, "create "+object.Ref.GroupKind().String())
	}
	for _, object := range slices.Concat(o.changed, o.same) {
		steps = append(steps, "apply "+object.Ref.String())
	}
	for _, ref := range p.Journal.Leftover {
		steps = append(steps, "prune "+ref.String())
	}
	for _, step := range o.hooks {
		steps = append(steps, string(step.Event)+" "+step.Object.Ref.GroupKind().String())
	}
	slices.Sort(steps)
	return pl.Seen.PlanDigest(steps...)
}

func describe(p *Plan, o outline, pruned int) string {
	counts := []string{}
	for _, count := range []struct {
		n    int
		what string
	}{{len(o.created) + len(p.CRDs.Missing), "to create"}, {len(o.changed) + len(p.CRDs.Outdated), "to change"}, {pruned, "to delete"}, {len(o.hooks), "to run as hooks"}} {
		if count.n > 0 {
			counts = append(counts, fmt.Sprint(count.n, " ", count.what))
		}
	}
	chart := p.Journal.Chart
	return fmt.Sprintf("%s of %.100s %.100s as revision %d, with %s", p.Action, chart.Name, chart.Version, p.Number, cmp.Or(strings.Join(counts, ", "), "no change to any object"))
}

// wouldRecreate returns the objects that would be deleted and made again, which only a dry run can tell.
func (pl *Planner) wouldRecreate(ctx context.Context, p *Plan, changed []*apply.Object) ([]kube.Ref, error) {
	if !pl.Target.Recreate {
		changed = slices.DeleteFunc(slices.Clone(changed), func(object *apply.Object) bool { return !object.Ref.RunsOnce() })
	}
	previewer := pl.Target.Previewer(p.Record.Objects, pl.Ledger.Former(p.Number))
	refs, err := bound.Map(changed, func(object *apply.Object) (kube.Ref, error) {
		if preview, err := previewer.Preview(ctx, object); err != nil && !apply.IsRefused(err) {
			return kube.Ref{}, err
		} else if preview.Recreated {
			return object.Ref, nil
		}
		return kube.Ref{}, nil
	})
	return slices.DeleteFunc(refs, func(ref kube.Ref) bool { return ref.Name == "" }), err
}

// risks names what a rollback could not undo, or what often breaks.
func risks(p *Plan, o outline, pruned, recreated []kube.Ref) (lines []string) {
	var definitions []kube.Ref
	migrations := map[helmrelease.HookEvent][]kube.Ref{}
	for _, step := range o.hooks {
		if mayMigrate(step.Event) && runsOnce(step) {
			migrations[step.Event] = append(migrations[step.Event], step.Object.Ref)
		}
	}
	for _, crd := range p.CRDs.Outdated {
		definitions = append(definitions, crd.Ref)
	}
	for _, object := range o.changed {
		if object.Ref.Is(kube.CRD) {
			definitions = append(definitions, object.Ref)
		}
	}
	for _, risk := range []struct {
		verb string
		refs []kube.Ref
	}{
		{"first runs", migrations[helmrelease.HookPreUpgrade]}, {"afterwards runs", migrations[helmrelease.HookPostUpgrade]},
		{"deletes", pruned}, {"recreates", recreated}, {"changes", definitions},
	} {
		if len(risk.refs) > 0 {
			lines = append(lines, "it "+risk.verb+" "+nameSome(risk.refs))
		}
	}
	from, fromErr := semver.NewVersion(o.deployedVersion)
	to, toErr := semver.NewVersion(p.Journal.Chart.Version)
	if fromErr == nil && toErr == nil && from.Major() != to.Major() {
		lines = append(lines, fmt.Sprintf("the chart's major version goes from %d to %d", from.Major(), to.Major()))
	}
	return lines
}

// nameSome names the first few objects, in an order that keeps a status message still.
func nameSome(refs []kube.Ref) string {
	const named = 3
	slices.SortFunc(refs, func(a, b kube.Ref) int { return strings.Compare(a.String(), b.String()) })
	if len(refs) > named {
		return fmt.Sprintf("%s and %d more", intent.JoinNames(refs[:named]), len(refs)-named)
	}
	return intent.JoinNames(refs)
}
