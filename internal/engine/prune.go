package engine

import (
	"context"
	"slices"
	"strings"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/windvane-dev/windvane/internal/apply"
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
	spare := func(ref kube.Ref) string {
		switch {
		case lasting.Has(ref.ID()):
			return "the chart has it as a hook"
		case s.desired.PruneData:
		case apply.HoldsData(ref):
			return apply.WhyHoldsData
		case slices.Contains(journal.DataKeys, ref):
			return "it may be the key to claims that are kept"
		}
		return ""
	}
	return &apply.Removal{Spare: spare, Hooks: all, Staying: append(record.Refs(journal.Inventory), s.store.Ref(number))}, nil
}

// outlivesItsManifest reports whether an object that has become a hook is to stay: the
// hook is marked keep, or an install would leave it there and no upgrade makes it again.
func outlivesItsManifest(h *helmrelease.Hook, object *apply.Object) bool {
	policy, _ := object.Field("metadata", "annotations", kube.PolicyAnnotation).(string)
	runsAt := func(events ...helmrelease.HookEvent) bool {
		return slices.ContainsFunc(events, func(event helmrelease.HookEvent) bool { return slices.Contains(h.Events, event) })
	}
	installOnly := runsAt(helmrelease.HookPreInstall, helmrelease.HookPostInstall) && !runsAt(helmrelease.HookPreUpgrade, helmrelease.HookPostUpgrade)
	return kube.IsKept(policy) || (installOnly && !object.RunsToCompletion() && !slices.Contains(h.DeletePolicies, helmrelease.HookSucceeded))
}

// dataKeys returns the Secrets that a new revision must not prune: those that workloads which
// have left the chart, now or earlier, used with their claims, unless such a workload is back.
func (s *step) dataKeys(ctx context.Context, number int, objects []*apply.Object, before stock) ([]kube.Ref, error) {
	keys, formerOf := slices.Clone(before.dataKeys), s.former(number)
	for _, ref := range without(before.refs, apply.Refs(objects)) {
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
			keys = append(keys, apply.DataKeys(version)...)
		}
	}
	var inUse []kube.Ref
	for _, object := range objects {
		if len(keys) > 0 {
			inUse = append(inUse, apply.DataKeys(object)...)
		}
	}
	// A Secret that the chart lacks but a workload that is back still uses has to stay too.
	inChart := apply.Refs(objects)
	inUse = slices.DeleteFunc(inUse, func(ref kube.Ref) bool { return !slices.Contains(inChart, ref) })
	theirs := without(keys, slices.Concat(before.refs, before.kept))
	return without(keys, slices.Concat(inUse, theirs)), nil
}
