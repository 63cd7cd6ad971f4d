package engine

import (
	"context"
	"maps"
	"slices"
	"strings"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// prune deletes what earlier revisions had and this one has not.
func (s *step) prune(ctx context.Context, revision *record.Revision, hooks []*helmrelease.Hook) error {
	journal := revision.Journal
	stale := slices.Concat(journal.Leftover, journal.Kept)
	if len(stale) == 0 {
		return nil
	}
	// A higher revision may want these objects.
	if err := s.confirmHead(ctx, revision); err != nil {
		return err
	}
	removal, err := s.newPruning(ctx, revision.Number, journal, hooks)
	if err != nil {
		return err
	}
	s.target.Remove(ctx, stale, removal)
	for _, set := range removal.ClaimsKept {
		s.tell(ReasonKept, "No longer in the chart, and kept: the claims of "+set.String()+" (they may hold data).")
	}
	for _, blocker := range removal.Blocked {
		if blocker.Err != nil {
			return apply.Explain(blocker.Ref, blocker.Err)
		}
	}
	before := sets.New(journal.Kept...)
	journal.Leftover, journal.Kept, journal.WhyKept = nil, nil, nil
	removal.NoteKept(journal)
	var newly []string
	for i, line := range journal.DescribeKept() {
		if !before.Has(journal.Kept[i]) {
			newly = append(newly, line)
		}
	}
	if len(newly) > 0 {
		s.tell(ReasonKept, "No longer in the chart, and kept: "+strings.Join(newly, ", ")+".")
	}
	return nil
}

// newPruning says what a revision keeps of the objects that have left its chart.
func (s *step) newPruning(ctx context.Context, number int, journal *record.Journal, hooks []*helmrelease.Hook) (*apply.Removal, error) {
	all, lasting := sets.New[kube.ID](), sets.New[kube.ID]()
	for _, h := range hooks {
		objects, _, err := s.parse(ctx, h.Manifest, 0, nil)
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
		case s.desired.PruneData:
		case apply.HoldsData(ref):
			return apply.WhyHoldsData
		case keys.Has(ref):
			return "it may be the key to claims that are kept"
		}
		return ""
	}
	return &apply.Removal{Spare: spare, Hooks: all, Staying: append(record.Refs(journal.Inventory), s.store.Ref(number))}, nil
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
func (s *step) dataKeys(ctx context.Context, number int, objects []*apply.Object, before stock) (map[kube.Ref][]kube.Ref, error) {
	keys, formerOf, inChart := maps.Collect(maps.All(before.dataKeys)), s.former(number), apply.Refs(objects)
	for _, ref := range without(before.refs, inChart) {
		if !apply.IsWorkload(ref) {
			continue
		}
		versions, err := formerOf(ctx, ref)
		if len(versions) == 0 && err == nil { // its record is lost
			live := &apply.Object{Ref: ref}
			versions = append(versions, live)
			_, err = s.view.Get(ctx, ref, &live.Body)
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
	own, present := sets.New(slices.Concat(before.refs, before.kept)...), sets.New(inChart...)
	for workload, secrets := range keys {
		keys[workload] = slices.DeleteFunc(without(secrets, nil), func(secret kube.Ref) bool { return !own.Has(secret) || present.HasAll(workload, secret) })
	}
	maps.DeleteFunc(keys, func(_ kube.Ref, secrets []kube.Ref) bool { return len(secrets) == 0 })
	return keys, nil
}
