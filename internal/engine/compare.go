package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/render"
)

// comparisonRenders is how many renders are made to learn what varies among
// them: a short random value can come out the same twice.
const comparisonRenders = 4

// comparison says whether the head has to be set beside a fresh render.
func (s *step) comparison(head *record.Revision, now time.Time) comparison {
	if s.desired.Deletion != nil || s.desired.Chart == nil || s.inputs.Config == "" || !s.digestsLeaveOpen(head) {
		return notNeeded
	}
	every := s.desired.RecheckLookups
	switch {
	case s.desired.AlwaysRevise && head.Deployed() && s.head.compared != s.inputs:
		return differs
	case s.head.compared != s.inputs || s.head.comparedAPIs != s.apis:
		return due
	case s.head.differs:
		return differs
	case head.Journal == nil, every > 0 && len(s.head.lookups.answers) > 0 && now.Sub(s.head.lookups.checked) >= every:
		return due
	}
	return notNeeded
}

// digestsLeaveOpen reports whether a record may or may not hold what the desired inputs give. That is so if it has no
// journal, or the output depends on an author's Go code, on the cluster, or on integers that have become floats.
func (s *step) digestsLeaveOpen(head *record.Revision) bool {
	journal, desired := head.Journal, s.desired
	switch {
	case journal == nil:
		return head.Deployed()
	case journal.Inputs.Chart != s.inputs.Chart || !sameConfig(journal.Inputs, s.inputs) || journal.Action == record.Rollback:
		return false
	case desired.isCommand():
		return (head.Deployed() || head.Unfinished()) && !desired.Cancelled
	}
	retyped := journal.Inputs.Integers != s.inputs.Integers
	return head.Deployed() && (len(desired.PostRenderers) > 0 || desired.RecheckLookups > 0 || retyped || (s.apis != "" && s.apis != journal.APIs))
}

// compare finds out whether a record is what the desired inputs give. If so,
// and it is another tool's, it stamps their digests on it: a takeover adds no revision.
func (s *step) compare(ctx context.Context, revision *record.Revision) error {
	journal := revision.Journal
	if journal != nil && s.head.compared == s.inputs && s.head.comparedAPIs == s.apis {
		if changed, err := s.lookupsChanged(ctx); !changed {
			return err
		}
	}
	content, err := s.content(ctx, revision)
	current := s.desired.Adopt.Current
	matches := err == nil && journal == nil && current != nil && current(s.plans[revision.Live.UID].payload)
	if err == nil && !matches {
		matches, err = s.recordSuffices(ctx, revision, content)
	}
	if err != nil && !isUnusable(err) {
		return s.refuse(ctx, err)
	}
	s.head.compared, s.head.comparedAPIs, s.head.differs, s.head.lookups = s.inputs, s.apis, !matches, s.lookedUp
	switch {
	case matches && journal == nil:
		return s.stamp(ctx, revision, content)
	case matches && s.apis != "" && s.apis != journal.APIs:
		journal.APIs = s.apis // so that a restart need not render
		return s.save(ctx, revision)
	}
	return nil
}

// recordSuffices reports whether the desired inputs need no other revision than this one.
func (s *step) recordSuffices(ctx context.Context, revision *record.Revision, content *record.Content) (bool, error) {
	matches, err := s.matchesFreshRender(ctx, revision, content)
	if journal := revision.Journal; !matches && err == nil && s.desired.ReusesValues && journal != nil && journal.Inputs.Integers != s.inputs.Integers {
		// The record has turned the integers of --set into floats, and nobody has asked for that.
		floats := s.desired.Values
		s.desired.Values, _ = withIntegers(floats).(map[string]any)
		matches, err = s.matchesFreshRender(ctx, revision, content)
		s.desired.Values = floats
	}
	if matches || err != nil || !revision.Unfinished() || revision.Journal.Failure != nil {
		return matches, err
	}
	// Its own Jobs may have changed what the chart looks up, and another revision would run them again.
	hasRun := slices.ContainsFunc(revision.Journal.Hooks, func(run record.HookRun) bool { return run.Ref.RunsOnce() && run.UID != "" })
	if hasRun {
		s.warn(ReasonRendersDifferently, fmt.Sprintf(
			"The chart no longer renders as it did for revision %d. That is finished first, since its hooks have begun: deploy again afterwards.", revision.Number))
	}
	return hasRun, nil
}

// renderedAsUpgrade reports what .Release.IsUpgrade was for a revision whose record has been read.
func (s *step) renderedAsUpgrade(revision *record.Revision) bool {
	if revision.Journal != nil {
		return revision.Journal.Action != record.Install && revision.Number > 1
	}
	return revision.Number > 1 && !strings.HasPrefix(s.plans[revision.Live.UID].payload.Info.Description, "Install")
}

// reading is one of the ways in which versions of Helm read a chart.
type reading struct {
	nulls render.Nulls
	// otherHelm ends documents as the version of Helm does that the release does not follow.
	otherHelm bool
}

// matchesFreshRender reports whether a record holds what the desired inputs give,
// apart from what varies between two renders. Any version of Helm may have made it.
func (s *step) matchesFreshRender(ctx context.Context, revision *record.Revision, content *record.Content) (bool, error) {
	defer func() { s.reading = reading{} }()
	endings := []bool{false}
	if render.KeepsBlankLines(content.Manifest) || slices.ContainsFunc(content.Hooks, func(h *helmrelease.Hook) bool { return render.KeepsBlankLines(h.Manifest) }) {
		endings = append(endings, true)
	}
	for _, otherHelm := range endings {
		for _, nulls := range render.ReadingsOf(s.desired.Chart.Helm) {
			s.reading = reading{nulls, otherHelm}
			if matches, err := s.matchesReading(ctx, revision, content); matches || err != nil {
				return matches, err
			}
		}
	}
	return false, nil
}

func (s *step) matchesReading(ctx context.Context, revision *record.Revision, content *record.Content) (bool, error) {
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
	fresh, matches, err := s.renderUntilAlike(ctx, revision, hiding{}, stored)
	if len(fresh) == 0 {
		return false, err
	}
	if s.desired.isCommand() && revision.Deployed() {
		other := fresh[len(fresh)-1]
		if matches {
			other = stored
		}
		if apply.AsksForNewPods(fresh[0], other, func(object *apply.Object) bool { return object.Field(hookField) != nil }) {
			return false, nil
		}
	}
	own := s.ownDoing(revision, stored)
	if matches || len(own.objects)+len(own.kinds) == 0 {
		return matches, nil
	}
	alike := [][]*apply.Object{stored}
	if s.desired.isCommand() && revision.Journal != nil {
		alike = append(alike, fresh[0]) // finding its own objects may only have settled what was random
	}
	_, matches, err = s.renderUntilAlike(ctx, revision, own, alike...)
	return matches, err
}

// ownDoing returns what the latest render saw only because the revision has been applied. A chart
// that looks up its own Secret, to keep a password, did not find it when the record was made.
func (s *step) ownDoing(revision *record.Revision, stored []*apply.Object) hiding {
	own, asked := hiding{objects: sets.New[kube.ID]()}, sets.New[kube.ID]()
	if revision.Journal == nil || s.desired.RecheckLookups == 0 {
		for ref := range s.lookedUp.answers {
			asked.Insert(ref.ID())
		}
	}
	for _, object := range stored {
		placed := object.Ref
		placed.Namespace = cmp.Or(placed.Namespace, s.desired.Release.Namespace)
		for _, id := range []kube.ID{object.Ref.ID(), placed.ID()} {
			if asked.Has(id) {
				own.objects.Insert(id)
			}
		}
		if s.followsAPIs() || revision.Unfinished() {
			own.kinds = append(own.kinds, apply.ServedKinds(object)...)
		}
	}
	return own
}

// renderUntilAlike renders until each of samples could have been one of the renders, or it is clear that it could not.
// It returns no renders if the chart is bad: planning says why.
func (s *step) renderUntilAlike(ctx context.Context, revision *record.Revision, hidden hiding, samples ...[]*apply.Object) (fresh [][]*apply.Object, alike bool, _ error) {
	for len(fresh) < comparisonRenders && !alike {
		result, err := s.renderWithout(ctx, revision.Number, s.renderedAsUpgrade(revision), hidden)
		if _, bad := errors.AsType[*render.Error](err); bad {
			return nil, false, nil
		} else if err != nil {
			return nil, false, err
		}
		objects, err := s.comparable(result.Manifest, result.Hooks)
		if err != nil {
			return nil, false, nil //nolint:nilerr // planning says why
		}
		fresh = append(fresh, objects)
		alike = !slices.ContainsFunc(samples, func(sample []*apply.Object) bool { return !apply.Alike(sample, fresh, time.Now()) })
	}
	return fresh, alike, nil
}

// sameValues compares as JSON, in which 1 and 1.0 are the same.
func sameValues(a, b map[string]any) bool {
	textA, errA := json.Marshal(a)
	textB, errB := json.Marshal(b)
	return len(a)+len(b) == 0 || (errA == nil && errB == nil && bytes.Equal(textA, textB))
}

// hookField is added to a hook that is compared.
const hookField = "hook"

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
			object.Set(fmt.Sprint(h.Events, h.Weight, slices.Contains(h.DeletePolicies, helmrelease.HookSucceeded), slices.Contains(h.DeletePolicies, helmrelease.HookFailed)), hookField)
		}
		all = append(all, objects...)
	}
	s.secrets.learnObjects(all)
	for _, object := range all {
		s.target.Unmark(object)
	}
	return all, nil
}
