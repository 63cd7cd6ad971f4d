package plan

import (
	"context"
	"slices"
	"sync"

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
	// Applied is each object of the manifest, changed or not.
	Applied []ObjectDiff
	Pruned  []kube.Ref
	Kept    []apply.Keeping
	// Refusals says, by object or hook, why the API server would refuse it.
	Refusals map[kube.Ref]string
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
	diff := &Diff{Plan: p, Refusals: map[kube.Ref]string{}, NeedsRetry: pl.Seen.RolledBackFromInputs() && !pl.Seen.NeedsNewRevision()}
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
		return diffObjects(ctx, diff, pl.Target.Inspector(objects, diff.Journal.Shared), objects)
	}
	// Adopting another tool's record hands over all that differs, and only makes what is missing.
	err := diffObjects(ctx, diff, pl.Target.Inspector(objects, nil), objects)
	for i := range diff.Applied {
		if object := &diff.Applied[i]; object.Live != nil {
			object.After = object.Before
			delete(diff.Refusals, object.Ref)
		}
	}
	return err
}

func (pl *Planner) diffChanges(ctx context.Context, diff *Diff) error {
	removal, err := pl.Pruning(ctx, diff.Number, diff.Journal, diff.Record.Content.Hooks)
	if err != nil {
		return err
	}
	removal.LookOnly = true
	pl.Target.Remove(ctx, slices.Concat(diff.Journal.Leftover, diff.Journal.Kept), removal)
	for _, doomed := range removal.Blocked {
		if doomed.Err != nil {
			return doomed.Err
		}
		diff.Pruned = append(diff.Pruned, doomed.Ref)
	}
	diff.Kept = removal.Kept
	objects := diff.Record.Objects
	if err := diffObjects(ctx, diff, pl.Target.Previewer(objects, pl.Ledger.Former(diff.Number)), objects); err != nil {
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
	if err == nil {
		err = t.tryAll(ctx)
	}
	if err != nil {
		return err
	}
	for _, refusal := range t.sortedRefusals() {
		if !byRBAC.MatchString(refusal.Error()) {
			diff.Refusals[refusal.Ref] = refusal.Error()
		}
	}
	return nil
}

func diffObjects(ctx context.Context, diff *Diff, inspector apply.Inspector, objects []*apply.Object) error {
	diff.Applied = make([]ObjectDiff, len(objects))
	places := make(map[*apply.Object]int, len(objects))
	for i, object := range objects {
		places[object] = i
	}
	var mu sync.Mutex
	return bound.Each(objects, func(object *apply.Object) error {
		preview, err := inspector.Preview(ctx, object)
		mu.Lock()
		defer mu.Unlock()
		diff.Applied[places[object]] = ObjectDiff{Ref: object.Ref, Preview: preview}
		if !apply.IsRefused(err) {
			return err
		}
		diff.Refusals[object.Ref] = err.Error()
		return nil
	})
}
