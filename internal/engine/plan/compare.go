package plan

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
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/render"
)

// comparisonRenders is how many renders are made to learn what varies among
// them: a short random value can come out the same twice.
const comparisonRenders = 4

// Comparison says whether the head has to be compared with a fresh render, or that it was and differs.
func (pl *Planner) Comparison(o *rules.Observation) rules.Comparison {
	last := pl.head().compared
	if lookups := pl.head().lookups; len(lookups.answers) > 0 {
		last.LookedUp = lookups.checked
	}
	return o.NeedsComparison(last, pl.apis)
}

// ForgetComparison has the head compared again.
func (pl *Planner) ForgetComparison() { pl.head().compared.Inputs = record.Inputs{} }

// APIs returns the digest of the cluster's APIs, if the release follows them.
func (pl *Planner) APIs() string { return pl.apis }

// Compare finds out whether the head's record matches a render of the desired inputs, and remembers that.
func (pl *Planner) Compare(ctx context.Context, head *record.Revision) (matches bool, err error) {
	last := &pl.head().compared
	if head.Journal != nil && last.Inputs == pl.Inputs && last.APIs == pl.apis {
		// Only what the chart looks up can have changed, and reading that is far less work than rendering.
		if changed, err := pl.lookupsChanged(ctx); !changed {
			return err == nil, err
		}
	}
	pl.lookedUp = lookups{}
	_, err = pl.Ledger.Content(ctx, head)
	if madeFromInputs := pl.Desired.Adopt.MadeFromInputs; err == nil && head.Journal == nil && madeFromInputs != nil {
		matches = madeFromInputs(pl.Ledger.Cached(head).Payload)
	}
	if err == nil && !matches {
		matches, err = pl.recordSuffices(ctx, head)
	}
	if err != nil && !ledger.IsUnusable(err) {
		return false, pl.AsRefusal(err)
	}
	*last, pl.head().lookups = rules.LastComparison{Inputs: pl.Inputs, APIs: pl.apis, Differs: !matches}, pl.lookedUp
	return matches, nil
}

// recordSuffices reports whether the desired inputs need no other revision than this one.
func (pl *Planner) recordSuffices(ctx context.Context, revision *record.Revision) (bool, error) {
	content, err := pl.Ledger.Content(ctx, revision)
	if err != nil {
		return false, err
	}
	matches, err := pl.matchesFreshRender(ctx, revision, content, pl.Desired.Values)
	if journal := revision.Journal; !matches && err == nil && pl.Desired.ReusesValues && journal != nil && journal.Inputs.Integers != pl.Inputs.Integers {
		// The record has turned the integers of --set into floats, and nobody has asked for that.
		values, _ := intent.WithIntegers(pl.Desired.Values).(map[string]any)
		matches, err = pl.matchesFreshRender(ctx, revision, content, values)
	}
	if matches || err != nil || !revision.Unfinished() || revision.Journal.Failure != nil {
		return matches, err
	}
	// Its own Jobs may have changed what the chart looks up, and another revision would run them again.
	hasRun := slices.ContainsFunc(revision.Journal.Hooks, func(run record.HookRun) bool { return run.Ref.RunsOnce() && run.UID != "" })
	if hasRun {
		pl.Warn(intent.ReasonRendersDifferently, fmt.Sprintf(
			"The chart no longer renders as it did for revision %d. That is finished first, since its hooks have begun: deploy again afterwards.", revision.Number))
	}
	return hasRun, nil
}

// renderedAsUpgrade reports what .Release.IsUpgrade was for a revision whose record has been read.
func (pl *Planner) renderedAsUpgrade(revision *record.Revision) bool {
	if revision.Journal != nil {
		return revision.Journal.Action != record.Install && revision.Number > 1
	}
	return revision.Number > 1 && !strings.HasPrefix(pl.Ledger.Cached(revision).Payload.Info.Description, "Install")
}

// reading is one of the ways in which versions of Helm read a chart.
type reading struct {
	nulls render.Nulls
	// otherHelm inverts Desired.FollowsHelm4.
	otherHelm bool
	// postRendered passes the objects through a post-renderer, as helm-controller always does. In Helm 4 that
	// takes the last line end from a block of text, if the template has none after it.
	postRendered bool
}

// readingsOf returns the readings that could have given a record, the likeliest first.
func (pl *Planner) readingsOf(content *record.Content) (readings []reading) {
	endings, postRendering := []bool{false}, []bool{false}
	if render.KeepsBlankLines(content.Manifest) || slices.ContainsFunc(content.Hooks, func(h *helmrelease.Hook) bool { return render.KeepsBlankLines(h.Manifest) }) {
		endings = append(endings, true)
	}
	if strings.Contains(content.Manifest, kube.FluxNameLabel) {
		postRendering = append(postRendering, true)
	}
	for _, postRendered := range postRendering {
		for _, otherHelm := range endings {
			for _, nulls := range render.ReadingsOf(pl.Desired.Chart.Helm) {
				readings = append(readings, reading{nulls, otherHelm, postRendered})
			}
		}
	}
	return readings
}

// matchesFreshRender reports whether a record holds what the desired chart gives with these values,
// apart from what varies between two renders. Any version of Helm may have made it.
func (pl *Planner) matchesFreshRender(ctx context.Context, revision *record.Revision, content *record.Content, values map[string]any) (bool, error) {
	how := renderOptions{revision: revision.Number, isUpgrade: pl.renderedAsUpgrade(revision), values: values}
	for _, how.reading = range pl.readingsOf(content) {
		if matches, err := pl.matchesReading(ctx, revision, content, how); matches || err != nil {
			return matches, err
		}
	}
	return false, nil
}

func (pl *Planner) matchesReading(ctx context.Context, revision *record.Revision, content *record.Content, how renderOptions) (bool, error) {
	if wanted := pl.Desired.Chart.Helm.Metadata; content.ChartName().Name != wanted.Name || content.ChartName().Version != wanted.Version {
		return false, nil
	}
	if pl.Desired.IsCommand() && !sameValues(content.Config, how.values) {
		return false, nil // a command's values live only in the record, from which the next upgrade may reuse them
	}
	stored, err := pl.comparable(content.Manifest, content.Hooks)
	if err != nil {
		return false, err
	}
	fresh, matches, err := pl.renderUntilAlike(ctx, how, stored)
	if len(fresh) == 0 {
		return false, err
	}
	if pl.Desired.IsCommand() && revision.Deployed() {
		other := fresh[len(fresh)-1]
		if matches {
			other = stored
		}
		if apply.AsksForNewPods(fresh[0], other, func(object *apply.Object) bool { return object.Field(hookField) != nil }) {
			return false, nil
		}
	}
	how.hidden = pl.seenSinceApplied(revision, stored)
	if matches || len(how.hidden.objects)+len(how.hidden.kinds) == 0 {
		return matches, nil
	}
	alike := [][]*apply.Object{stored}
	if pl.Desired.IsCommand() && revision.Journal != nil {
		alike = append(alike, fresh[0]) // finding its own objects may only have settled what was random
	}
	_, matches, err = pl.renderUntilAlike(ctx, how, alike...)
	return matches, err
}

// seenSinceApplied returns what the latest render saw only because the revision has been applied. A chart
// that looks up its own Secret, to keep a password, did not find it when the record was made.
func (pl *Planner) seenSinceApplied(revision *record.Revision, stored []*apply.Object) hiding {
	own, asked := hiding{objects: sets.New[kube.ID]()}, sets.New[kube.ID]()
	if revision.Journal == nil || pl.Desired.RecheckLookups == 0 {
		for ref := range pl.lookedUp.answers {
			asked.Insert(ref.ID())
		}
	}
	for _, object := range stored {
		placed := object.Ref
		placed.Namespace = cmp.Or(placed.Namespace, pl.Desired.Release.Namespace)
		for _, id := range []kube.ID{object.Ref.ID(), placed.ID()} {
			if asked.Has(id) {
				own.objects.Insert(id)
			}
		}
		if pl.FollowsAPIs() || revision.Unfinished() {
			own.kinds = append(own.kinds, apply.ServedKinds(object)...)
		}
	}
	return own
}

// renderUntilAlike renders until each of samples could have been one of the renders, or it is clear that it could not.
// It returns no renders if the chart is bad: planning says why.
func (pl *Planner) renderUntilAlike(ctx context.Context, how renderOptions, samples ...[]*apply.Object) (fresh [][]*apply.Object, alike bool, _ error) {
	for len(fresh) < comparisonRenders && !alike {
		result, err := pl.render(ctx, how)
		if _, bad := errors.AsType[*render.Error](err); bad {
			return nil, false, nil
		} else if err != nil {
			return nil, false, err
		}
		objects, err := pl.comparable(result.Manifest, result.Hooks)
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
func (pl *Planner) comparable(manifest string, hooks []*helmrelease.Hook) ([]*apply.Object, error) {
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
	pl.Masker.LearnObjects(all)
	for _, object := range all {
		pl.Target.Unmark(object)
	}
	return all, nil
}
