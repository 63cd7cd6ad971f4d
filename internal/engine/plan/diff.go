package plan

import (
	"context"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/redact"
)

// Diff is a plan set beside the cluster, object by object. Only its refusals are masked.
type Diff struct {
	*Plan
	// Summary holds only the digest if no new revision would be made.
	Summary intent.PlanSummary
	// Applied is each object of the manifest, changed or not.
	Applied []ObjectDiff
	Pruned  []kube.Ref
	Kept    []apply.Keeping
	// Refusals says, by object or hook, why the API server would refuse it.
	Refusals map[kube.Ref]string
	// Untried are the objects and hooks that the account may not dry-run.
	Untried sets.Set[kube.Ref]
	// NeedsRetry says that the release was rolled back from these inputs, and that only a retry would do this.
	NeedsRetry bool
	// Secrets holds all that is known to be secret, of these inputs and of the revisions before.
	Secrets *redact.Set
	// Values are those of these inputs and of the revisions before.
	Values []map[string]any
}

// ObjectDiff is an object as it is, and as it would be. After is nil if it would be refused.
type ObjectDiff struct {
	Ref kube.Ref
	apply.Preview
}

// Diff asks the API server what a plan would change.
func (pl *Planner) Diff(ctx context.Context, p *Plan) (_ *Diff, err error) {
	diff := &Diff{Plan: p, Refusals: map[kube.Ref]string{}, Untried: sets.New[kube.Ref](), NeedsRetry: pl.Seen.RolledBackFromInputs() && !pl.Seen.NeedsNewRevision()}
	if diff.Values, err = pl.learnHistory(ctx); err != nil {
		return nil, err
	}
	if p.Action == "" {
		err = pl.diffDrift(ctx, diff)
	} else {
		err = pl.diffChanges(ctx, diff)
	}
	for _, applied := range diff.Applied {
		pl.Masker.LearnObjects([]*apply.Object{{Ref: applied.Ref, Body: applied.Before}})
	}
	for ref, refusal := range diff.Refusals {
		diff.Refusals[ref] = pl.Masker.Text(ctx, refusal)
	}
	if err == nil {
		diff.Summary, err = pl.summarizeDiff(ctx, diff)
	}
	diff.Secrets = pl.Masker.Set()
	return diff, err
}

// learnHistory learns the secrets of the revisions whose objects may be live. It returns their values, after the desired ones.
func (pl *Planner) learnHistory(ctx context.Context) ([]map[string]any, error) {
	history, values := pl.Seen.History, []map[string]any{pl.Desired.Values}
	for _, revision := range slices.Concat(history.InEffect(), record.History{history.LastDeployed()}) {
		if revision == nil {
			continue
		}
		if err := pl.Masker.LearnRecord(ctx, revision); ledger.IsUnusable(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		values = append(values, pl.Ledger.Cached(revision).Content.Config)
	}
	return values, nil
}

// diffDrift is for a deployed revision, of which only what has drifted would be written.
func (pl *Planner) diffDrift(ctx context.Context, diff *Diff) error {
	if pl.Desired.Drift != intent.CorrectDrift {
		return nil
	}
	// A Job that has run and gone is not made again.
	objects := slices.DeleteFunc(slices.Clone(diff.Record.Objects), (*apply.Object).RunsToCompletion)
	if diff.Journal != nil {
		return pl.diffObjects(ctx, diff, pl.Target.Inspector(objects, diff.Journal.Shared), objects)
	}
	// Adopting another tool's record hands over all that differs, and only makes what is missing.
	err := pl.diffObjects(ctx, diff, pl.Target.Inspector(objects, nil), objects)
	for i := range diff.Applied {
		if object := &diff.Applied[i]; object.Live != nil {
			object.After = object.Before
			delete(diff.Refusals, object.Ref)
		}
	}
	return err
}

func (pl *Planner) diffChanges(ctx context.Context, diff *Diff) (err error) {
	if diff.Pruned, diff.Kept, err = pl.wouldPrune(ctx, diff.Plan); err != nil {
		return err
	}
	objects := diff.Record.Objects
	if err := pl.diffObjects(ctx, diff, pl.Target.Previewer(objects, pl.Ledger.Former(diff.Number)), objects); err != nil {
		return err
	}
	for i, object := range objects {
		if applied := &diff.Applied[i]; applied.Live != nil && pl.remakes(object.Ref) {
			applied.Preview = applied.AsRecreated(object)
			delete(diff.Refusals, object.Ref)
		}
	}
	if diff.Recorded != nil || pl.Desired.SkipPreflight {
		return nil
	}
	return pl.addPreflight(ctx, diff)
}

// addPreflight adds all that preflight would refuse, but for missing rights: who looks at a diff is often not who deploys.
func (pl *Planner) addPreflight(ctx context.Context, diff *Diff) error {
	t, err := pl.newTrial(ctx, diff.Plan)
	if err != nil {
		return err
	}
	settled := sets.New[kube.Ref]()
	for _, applied := range diff.Applied {
		// A Job that has run, and what is on its way out, would be made anew, which the preview has not tried.
		passed := applied.Live != nil && !applied.Live.Deleting && !applied.Recreated && !applied.Ref.RunsOnce() && diff.Refusals[applied.Ref] == ""
		if passed || applied.Estimated {
			settled.Insert(applied.Ref)
		}
	}
	t.changes = slices.DeleteFunc(t.changes, func(change apply.Change) bool { return change.Exists && settled.Has(change.Object.Ref) })
	if err := t.tryAll(ctx); err != nil {
		return err
	}
	for _, refusal := range t.sortedRefusals() {
		if byRBAC.MatchString(refusal.Error()) {
			diff.Untried.Insert(refusal.Ref)
		} else {
			diff.Refusals[refusal.Ref] = refusal.Error()
		}
	}
	return nil
}

func (pl *Planner) diffObjects(ctx context.Context, diff *Diff, inspector apply.Inspector, objects []*apply.Object) (err error) {
	var mu sync.Mutex
	diff.Applied, err = bound.Map(objects, func(object *apply.Object) (ObjectDiff, error) {
		preview, err := pl.previewOrEstimate(ctx, inspector, object)
		mu.Lock()
		defer mu.Unlock()
		if preview.Estimated && preview.Live != nil {
			diff.Untried.Insert(object.Ref)
		}
		if apply.IsRefused(err) {
			diff.Refusals[object.Ref], err = err.Error(), nil
		}
		return ObjectDiff{Ref: object.Ref, Preview: preview}, err
	})
	return err
}

// previewOrEstimate asks for the right first: the answer serves a whole kind, where each denied dry run takes several requests.
func (pl *Planner) previewOrEstimate(ctx context.Context, inspector apply.Inspector, object *apply.Object) (apply.Preview, error) {
	if allowed, err := pl.View.MayChange(ctx, object.Ref); err == nil && !allowed {
		return inspector.Estimate(ctx, object)
	}
	preview, err := inspector.Preview(ctx, object)
	if apierrors.IsForbidden(err) && byRBAC.MatchString(err.Error()) {
		return inspector.Estimate(ctx, object)
	}
	return preview, err
}
