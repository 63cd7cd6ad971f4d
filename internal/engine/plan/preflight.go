package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/hook"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/redact"
)

// Preflight tries a new plan with dry runs, if a refusal halfway would leave something done that cannot be taken back:
// a Job or Pod that has run, or a CRD that has changed. It returns a *RefusedError that names all that would be refused.
func (pl *Planner) Preflight(ctx context.Context, p *Plan) error {
	jobFirst := slices.ContainsFunc(p.HooksToRun(p.Pre), runsOnce)
	post := p.HooksToRun(p.Post)
	// A Job among the post-hooks runs after all the objects have been accepted, so it puts only later hooks at stake.
	hooksAtStake := len(post) > 1 && slices.ContainsFunc(post[:len(post)-1], runsOnce)
	mayBeAtStake := jobFirst || len(p.CRDs.Outdated) > 0 || slices.ContainsFunc(p.Record.Objects, mayBeIrreversible)
	if pl.Desired.SkipPreflight || (!mayBeAtStake && !hooksAtStake) {
		return nil
	}
	t, err := pl.newTrial(ctx, p)
	if err != nil {
		return err
	}
	switch {
	case jobFirst || len(p.CRDs.Outdated) > 0 || slices.ContainsFunc(t.changes, isIrreversible):
		err = t.tryAll(ctx)
	case hooksAtStake:
		err = t.tryHooks(ctx, post, false)
	}
	if err != nil || len(t.refusals) == 0 {
		return err
	}
	return pl.describeRefusals(ctx, p, t.sortedRefusals())
}

func mayBeIrreversible(object *apply.Object) bool {
	return object.RunsToCompletion() || object.Ref.Is(kube.CRD)
}

// isIrreversible leaves out a new CRD, which harms nothing that is there.
func isIrreversible(change apply.Change) bool {
	return change.Object.RunsToCompletion() || (change.Object.Ref.Is(kube.CRD) && change.Exists)
}

// trial runs the executor's own writes as dry runs, and collects the refusals.
type trial struct {
	*Planner
	plan *Plan
	// dry sends every write as a dry run.
	dry     *apply.Target
	changes []apply.Change
	coming  *coming

	mu       sync.Mutex
	refusals []*apply.RefusedError
}

func (pl *Planner) newTrial(ctx context.Context, p *Plan) (*trial, error) {
	changes, err := pl.Target.Changes(ctx, p.Record.Objects, pl.Ledger.DeployedEntries())
	if err != nil {
		return nil, err
	}
	return &trial{Planner: pl, plan: p, dry: pl.Target.DryRunning(), changes: changes, coming: newComing(p, changes, pl.Desired)}, nil
}

func (t *trial) tryAll(ctx context.Context) error {
	p := t.plan
	for _, crd := range p.CRDs.Outdated {
		if err := t.note(crd.Ref, apply.Explain(crd.Ref, crd.Refusal)); err != nil {
			return err
		}
	}
	pre := p.HooksToRun(p.Pre)
	if err := t.tryHooks(ctx, pre, true); err != nil {
		return err
	}
	replacedByHook := sets.New(apply.Refs(hook.Objects(pre))...)
	try := t.dry.Trier(p.Record.Objects, p.Number, t.Ledger.Former(p.Number))
	err := bound.Each(t.changes, func(change apply.Change) error {
		switch ref := change.Object.Ref; {
		case replacedByHook.Has(ref) || !t.coming.canTry(ref):
			return nil
		case t.remakes(ref):
			_, err := t.dry.TryCreating(ctx, change.Object)
			return t.note(ref, apply.Explain(ref, err))
		default:
			return t.note(ref, try(ctx, change.Object))
		}
	})
	if err == nil {
		err = t.tryQuotas(ctx)
	}
	if err == nil {
		err = t.tryPruning(ctx)
	}
	if err != nil {
		return err
	}
	return t.tryHooks(ctx, p.HooksToRun(p.Post), false)
}

// remakes reports whether a new revision begins by deleting an object, since that has failed the head.
func (pl *Planner) remakes(ref kube.Ref) bool {
	head := pl.Seen.History.Head()
	return head != nil && head.Unfinished() && rules.IsFailedJob(head.Journal, ref)
}

// tryHooks also judges what has a hook's name now, if the hooks come first. Later, the revision may have replaced that.
func (t *trial) tryHooks(ctx context.Context, steps []hook.Step, comeFirst bool) error {
	return bound.Each(steps, func(step hook.Step) error {
		ref := step.Object.Ref
		if !t.coming.canTry(ref) {
			return nil
		}
		err := hook.Try(ctx, t.dry, step, comeFirst)
		if !comeFirst && kube.IsGone(err) {
			return nil // the release's own programs may make its namespace, or its kind
		}
		return t.note(ref, err)
	})
}

// tryQuotas adds up the new objects that have passed their own dry runs.
func (t *trial) tryQuotas(ctx context.Context) error {
	if t.coming.kinds.Has("ResourceQuota") {
		return nil
	}
	refused := sets.New[kube.Ref]()
	for _, refusal := range t.refusals {
		refused.Insert(refusal.Ref)
	}
	var created []*apply.Object
	for _, change := range t.changes {
		if ref := change.Object.Ref; !change.Exists && !refused.Has(ref) && t.coming.canTry(ref) {
			created = append(created, change.Object)
		}
	}
	refusals, err := t.Target.BeyondQuota(ctx, created)
	t.refusals = append(t.refusals, refusals...)
	return err
}

func (t *trial) tryPruning(ctx context.Context) error {
	journal := t.plan.Journal
	stale := slices.Concat(journal.Leftover, journal.Kept)
	if len(stale) == 0 {
		return nil
	}
	removal, err := t.Pruning(ctx, t.plan.Number, journal, t.plan.Record.Content.Hooks)
	if err != nil {
		return err
	}
	t.dry.Remove(ctx, stale, removal)
	for _, blocker := range removal.Blocked {
		if err := t.note(blocker.Ref, apply.Explain(blocker.Ref, blocker.Err)); err != nil {
			return err
		}
	}
	return nil
}

// note takes the result of one dry run. It returns only an error that may pass, after which the plan is tried anew.
func (t *trial) note(ref kube.Ref, err error) error {
	refusal, refused := errors.AsType[*apply.RefusedError](err)
	switch {
	case err == nil || t.coming.leavesOpen(ref, err):
		return nil
	case !refused:
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.refusals = append(t.refusals, refusal)
	return nil
}

// sortedRefusals returns each refusal once, in an order that keeps a status message still.
func (t *trial) sortedRefusals() []*apply.RefusedError {
	slices.SortFunc(t.refusals, func(a, b *apply.RefusedError) int { return strings.Compare(a.Error(), b.Error()) })
	return slices.CompactFunc(t.refusals, func(a, b *apply.RefusedError) bool { return a.Error() == b.Error() })
}

const (
	// refusalsRoom is how much of a message the refusals may take. The rest is for the ways to go on.
	refusalsRoom      = 1200
	mostRefusalsNamed = 8
)

func (pl *Planner) describeRefusals(ctx context.Context, p *Plan, refusals []*apply.RefusedError) *RefusedError {
	verdict := intent.NewStalled(intent.ReasonObjectRefused, fmt.Sprintf("Nothing was changed, since a dry run of the %s failed.", p.Action))
	named := refusals[:min(len(refusals), mostRefusalsNamed)]
	for _, refusal := range named {
		// It is masked before it is cut, or half of a secret could be left.
		verdict.Message += " " + redact.Shorten(pl.Masker.Text(ctx, refusal.Error()), refusalsRoom/len(named)) + "."
	}
	if more := len(refusals) - len(named); more > 0 {
		verdict.Message += fmt.Sprintf(" So were %d more, which windvane diff lists.", more)
	}
	if slices.ContainsFunc(refusals, func(refusal *apply.RefusedError) bool { return refusal.Immutable }) {
		verdict.Reason = intent.ReasonImmutableField
		pl.Desired.SuggestRecreating(verdict)
	}
	if i := slices.IndexFunc(refusals, func(refusal *apply.RefusedError) bool { return errors.Is(refusal, hook.ErrAlreadyRan) }); i >= 0 {
		pl.Desired.SuggestRerunning(verdict, refusals[i].Ref)
	}
	verdict.Suggest("to go on regardless, as when a hook removes the obstacle", pl.Desired.Remedies.SkipPreflight)
	return &RefusedError{Reason: verdict.Reason, Message: verdict.Message, LongestPause: replanCluster}
}
