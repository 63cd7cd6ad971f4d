package plan

import (
	"context"
	"maps"
	"slices"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// Pruning says what a revision keeps of the objects that have left its chart.
func (pl *Planner) Pruning(ctx context.Context, number int, journal *record.Journal, hooks []*helmrelease.Hook) (*apply.Removal, error) {
	all, lasting := sets.New[kube.ID](), sets.New[kube.ID]()
	for _, h := range hooks {
		objects, _, err := pl.Ledger.Parse(ctx, h.Manifest, 0, nil)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			all.Insert(object.Ref.ID())
			if outlivesItsManifest(h, object) {
				lasting.Insert(object.Ref.ID())
			}
		}
	}
	keys := sets.New(slices.Concat(slices.Collect(maps.Values(journal.DataKeys))...)...)
	spare := func(ref kube.Ref) string {
		switch {
		case lasting.Has(ref.ID()):
			return "the chart has it as a hook"
		case pl.Desired.PruneData:
		case apply.HoldsData(ref):
			return apply.WhyHoldsData
		case keys.Has(ref):
			return "it may be the key to claims that are kept"
		}
		return ""
	}
	return &apply.Removal{Spare: spare, Hooks: all, Staying: append(record.Refs(journal.Inventory), pl.Store.Ref(number))}, nil
}

// wouldPrune looks at the objects that have left the chart, and says which a plan would delete and which it would keep.
func (pl *Planner) wouldPrune(ctx context.Context, p *Plan) (pruned []kube.Ref, kept []apply.Keeping, _ error) {
	removal, err := pl.Pruning(ctx, p.Number, p.Journal, p.Record.Content.Hooks)
	if err != nil {
		return nil, nil, err
	}
	removal.LookOnly = true
	pl.Target.Remove(ctx, slices.Concat(p.Journal.Leftover, p.Journal.Kept), removal)
	for _, doomed := range removal.Blocked {
		if doomed.Err != nil {
			return nil, nil, doomed.Err
		}
		pruned = append(pruned, doomed.Ref)
	}
	return pruned, removal.Kept, nil
}

// outlivesItsManifest reports whether an object that has become a hook is to stay: the
// hook is marked keep, or running it would leave it there and no upgrade replaces it.
func outlivesItsManifest(h *helmrelease.Hook, object *apply.Object) bool {
	policy, _ := object.Field("metadata", "annotations", kube.PolicyAnnotation).(string)
	runsAt := func(events ...helmrelease.HookEvent) bool {
		return slices.ContainsFunc(events, func(event helmrelease.HookEvent) bool { return slices.Contains(h.Events, event) })
	}
	atInstall, atUpgrade := runsAt(helmrelease.HookPreInstall, helmrelease.HookPostInstall), runsAt(helmrelease.HookPreUpgrade, helmrelease.HookPostUpgrade)
	switch {
	case kube.IsKept(policy):
		return true
	case object.RunsToCompletion():
		return false
	case atUpgrade:
		return hook.Step{Hook: h, Object: object}.ForbidsReplacing()
	}
	return atInstall && !slices.Contains(h.DeletePolicies, helmrelease.HookSucceeded)
}

// dataKeys returns the Secrets that a new revision must not prune, by the workload that used them with its claims
// before it left the chart, now or earlier. A Secret is an ordinary one again once both are back.
func (pl *Planner) dataKeys(ctx context.Context, number int, objects []*apply.Object, before ledger.Inventory) (map[kube.Ref][]kube.Ref, error) {
	keys, formerOf, inChart := maps.Collect(maps.All(before.DataKeys)), pl.Ledger.Former(number), apply.Refs(objects)
	for _, ref := range ledger.Without(before.Refs, inChart) {
		if !apply.IsWorkload(ref) {
			continue
		}
		versions, err := formerOf(ctx, ref)
		if len(versions) == 0 && err == nil { // its record is lost
			live := &apply.Object{Ref: ref}
			versions = append(versions, live)
			_, err = pl.View.Get(ctx, ref, &live.Body)
		}
		if err != nil {
			return nil, err
		}
		for _, version := range versions {
			keys[ref] = slices.Concat(keys[ref], apply.DataKeys(version))
		}
	}
	if len(keys) == 0 {
		return nil, nil
	}
	own, present := sets.New(slices.Concat(before.Refs, before.Kept)...), sets.New(inChart...)
	for workload, secrets := range keys {
		keys[workload] = slices.DeleteFunc(ledger.Without(secrets, nil), func(secret kube.Ref) bool { return !own.Has(secret) || present.HasAll(workload, secret) })
	}
	maps.DeleteFunc(keys, func(_ kube.Ref, secrets []kube.Ref) bool { return len(secrets) == 0 })
	return keys, nil
}
