package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/render"
)

// comparisonRenders is how many renders are made to learn what varies among
// them: a short random value can come out the same twice.
const comparisonRenders = 4

// comparison says whether a deployed head has to be set beside a fresh render.
// Its digests settle the matter unless it has none, or the output depends on
// what they leave open: an author's Go code, what the chart looks up, or integers that have become floats.
func (s *step) comparison(head *record.Revision, now time.Time) comparison {
	if !head.Deployed() || s.desired.Deletion != nil || s.inputs.Chart == "" || s.inputs.Config == "" {
		return notNeeded
	}
	every := s.desired.RecheckLookups
	if journal := head.Journal; journal != nil {
		same := journal.Inputs.Chart == s.inputs.Chart && sameConfig(journal.Inputs, s.inputs) && journal.Action != record.Rollback
		retyped := journal.Inputs.Integers != s.inputs.Integers && !s.desired.ReusesValues
		if !same || (len(s.desired.PostRenderers) == 0 && every == 0 && !retyped) {
			return notNeeded
		}
	}
	switch {
	case s.head.compared != s.inputs:
		return due
	case s.head.differs:
		return differs
	case head.Journal == nil, every > 0 && len(s.head.lookups.answers) > 0 && now.Sub(s.head.lookups.checked) >= every:
		return due
	}
	return notNeeded
}

// compare finds out whether a deployed record is what the desired inputs give.
// If so, it stamps their digests on it: a takeover adds no revision.
func (s *step) compare(ctx context.Context, revision *record.Revision) error {
	if revision.Journal != nil && s.head.compared == s.inputs {
		if changed, err := s.lookupsChanged(ctx); !changed {
			return err
		}
	}
	content, err := s.content(ctx, revision)
	current := s.desired.Adopt.Current
	matches := err == nil && revision.Journal == nil && current != nil && current(s.plans[revision.Live.UID].payload)
	if err == nil && !matches {
		matches, err = s.matchesFreshRender(ctx, revision, content)
	}
	if err != nil && !isUnusable(err) {
		return s.refuse(ctx, err)
	}
	s.head.compared, s.head.differs, s.head.lookups = s.inputs, !matches, s.lookedUp
	if !matches || revision.Journal != nil {
		return nil
	}
	return s.stamp(ctx, revision, content)
}

func (s *step) stamp(ctx context.Context, revision *record.Revision, content *record.Content) error {
	s.vouch(content.Seal())
	objects, err := s.objects(ctx, revision)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if s.desired.Marks.Owner == nil || !s.target.Precious(object.Ref) {
			continue
		}
		live, err := s.view.Confirmed(ctx, object.Ref)
		if err == nil {
			err = s.target.Disown(ctx, object.Ref, live)
		}
		if err != nil {
			return err
		}
	}
	before, err := s.takeStock(ctx, s.seen.history)
	if err != nil {
		return err
	}
	journal := s.newJournal(record.Upgrade, objects, before)
	if len(journal.Leftover) > 0 { // Helm has not pruned what only a failed revision applied
		if err := s.prune(ctx, &record.Revision{Number: revision.Number, Live: revision.Live, Journal: journal}); err != nil {
			return err
		}
	}
	if !s.renderedAsUpgrade(revision) {
		journal.Action = record.Install
	}
	journal.Phase, journal.Seal, journal.Chart, journal.Sensitive = record.Done, content.Seal(), content.ChartName(), len(s.desired.Secrets) > 0
	journal.SecretsRead = s.lookedUp.secrets()
	revision.Journal = journal
	s.head.joined = true
	return s.restamp(ctx, revision)
}

// renderedAsUpgrade reports what .Release.IsUpgrade was for a revision whose record has been read.
func (s *step) renderedAsUpgrade(revision *record.Revision) bool {
	if revision.Journal != nil {
		return revision.Journal.Action != record.Install && revision.Number > 1
	}
	return revision.Number > 1 && !strings.HasPrefix(s.plans[revision.Live.UID].payload.Info.Description, "Install")
}

// matchesFreshRender reports whether a record holds what the desired inputs
// give, apart from what varies between two renders.
func (s *step) matchesFreshRender(ctx context.Context, revision *record.Revision, content *record.Content) (bool, error) {
	if wanted := s.desired.Chart.Helm.Metadata; content.ChartName().Name != wanted.Name || content.ChartName().Version != wanted.Version {
		return false, nil
	}
	if s.desired.isCommand() && !sameValues(content.Config, s.desired.Values) {
		return false, nil // no object holds them, so the next upgrade may take them from the record
	}
	stored, err := s.comparable(content.Manifest, content.Hooks)
	if err != nil {
		return false, err
	}
	matches, err := s.matchesRenders(ctx, revision, stored, func(kube.Ref) bool { return false })
	if matches || err != nil || (revision.Journal != nil && s.desired.RecheckLookups > 0) {
		return matches, err
	}
	// A chart that looks up its own Secret, to keep a password, did not find it when the record was made.
	isOwn := func(ref kube.Ref) bool {
		return slices.ContainsFunc(stored, func(own *apply.Object) bool {
			return own.Ref.GroupKind() == ref.GroupKind() && own.Ref.Name == ref.Name && cmp.Or(own.Ref.Namespace, s.desired.Release.Namespace) == ref.Namespace
		})
	}
	if !slices.ContainsFunc(slices.Collect(maps.Keys(s.lookedUp.answers)), isOwn) {
		return false, nil
	}
	return s.matchesRenders(ctx, revision, stored, isOwn)
}

func (s *step) matchesRenders(ctx context.Context, revision *record.Revision, stored []*apply.Object, hidden func(kube.Ref) bool) (bool, error) {
	var fresh [][]*apply.Object
	for range comparisonRenders {
		result, err := s.renderWithout(ctx, revision.Number, s.renderedAsUpgrade(revision), hidden)
		if _, bad := errors.AsType[*render.Error](err); bad {
			return false, nil // planning says why
		} else if err != nil {
			return false, err
		}
		objects, err := s.comparable(result.Manifest, result.Hooks)
		if err != nil {
			return false, nil //nolint:nilerr // planning says why
		}
		if fresh = append(fresh, objects); apply.Alike(stored, fresh, time.Now()) {
			return true, nil
		}
	}
	return false, nil
}

// sameValues compares as JSON, in which 1 and 1.0 are the same.
func sameValues(a, b map[string]any) bool {
	textA, errA := json.Marshal(a)
	textB, errB := json.Marshal(b)
	return len(a)+len(b) == 0 || (errA == nil && errB == nil && bytes.Equal(textA, textB))
}

// comparable returns a revision's objects and hooks as they would be written.
func (s *step) comparable(manifest string, hooks []*helmrelease.Hook) ([]*apply.Object, error) {
	all, err := apply.Parse(manifest)
	if err != nil {
		return nil, err
	}
	for _, h := range hooks {
		objects, err := apply.Parse(h.Manifest)
		if err != nil {
			return nil, err
		}
		for _, object := range objects {
			// When it runs and is deleted is recorded beside its manifest, and could be changed there alone.
			object.Set(fmt.Sprint(h.Events, h.Weight, slices.Contains(h.DeletePolicies, helmrelease.HookSucceeded), slices.Contains(h.DeletePolicies, helmrelease.HookFailed)), "hook")
		}
		all = append(all, objects...)
	}
	s.secrets.learnObjects(all)
	for _, object := range all {
		s.target.Unmark(object)
	}
	return all, nil
}
