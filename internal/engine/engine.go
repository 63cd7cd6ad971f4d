// Package engine takes a Helm release to what is wanted of it.
//
// A step observes the release's records, asks the rules for one act, has the executor do it, and
// repeats until there is nothing more to do now. It never waits on the cluster:
// its Outcome says what it waits for, and a watch event or a deadline calls it
// again. All progress is in the cluster, so any process can take the next step.
// The engine knows no custom resource: front ends speak to it in package intent.
package engine

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/windvane-dev/windvane/internal/apply"
	"github.com/windvane-dev/windvane/internal/engine/claim"
	"github.com/windvane-dev/windvane/internal/engine/drift"
	"github.com/windvane-dev/windvane/internal/engine/execute"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/ledger"
	"github.com/windvane-dev/windvane/internal/engine/mask"
	"github.com/windvane-dev/windvane/internal/engine/plan"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/engine/scope"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
	"github.com/windvane-dev/windvane/internal/render"
)

const (
	// maxActs ends a step that keeps finding more to do, so that other releases get their turn.
	maxActs = 64
	// unwatchedPoll and unwatchedIdlePoll are for an account that may not watch what it waits for.
	unwatchedPoll     = time.Second
	unwatchedIdlePoll = time.Minute
)

// Engine holds what all releases share.
type Engine struct{ tools plan.Tools }

// New returns an Engine that renders with renderer.
func New(renderer render.Renderer) *Engine {
	return &Engine{plan.Tools{Renderer: renderer, Packer: record.NewPacker(), Definitions: apply.NewDefinitions()}}
}

// Driver steps one release, for one owner or one command. It is not safe for concurrent use.
// What it remembers only saves work: a new Driver resumes from what is in the cluster.
type Driver struct {
	scope    scope.Scope
	ledger   ledger.Ledger
	masker   mask.Masker
	finder   claim.Finder
	planner  plan.Planner
	repairer drift.Repairer
	executor execute.Executor
	memory
}

// NewDriver returns a Driver that remembers nothing.
func (e *Engine) NewDriver() *Driver {
	d := &Driver{}
	d.ledger = ledger.Ledger{Scope: &d.scope, OnParse: d.masker.LearnObjects}
	d.masker = mask.Masker{Scope: &d.scope, Ledger: &d.ledger}
	d.finder = claim.Finder{Scope: &d.scope, Ledger: &d.ledger}
	d.planner = plan.Planner{Scope: &d.scope, Tools: &e.tools, Ledger: &d.ledger, Masker: &d.masker}
	d.repairer = drift.Repairer{Scope: &d.scope, Ledger: &d.ledger, Planner: &d.planner}
	d.executor = execute.Executor{Scope: &d.scope, Ledger: &d.ledger, Masker: &d.masker, Planner: &d.planner, Repairer: &d.repairer}
	return d
}

// enter gives the Driver's parts one call's view and desired. leave drops them again, to free the chart and values.
func (d *Driver) enter(view *kube.View, desired *intent.Desired) (leave func()) {
	d.scope = *scope.New(view, desired)
	return func() { d.scope = scope.Scope{} }
}

// Step does all that can be done for the release now. It reads through view,
// whose Watcher is then subscribed to what the release waits for.
func (d *Driver) Step(ctx context.Context, view *kube.View, desired *intent.Desired) intent.Outcome {
	defer d.enter(view, desired)()
	if d.ownRevision > 0 {
		desired.Obstacle = rules.Overtaken(d.ownRevision)
	}
	if err := d.beginStep(); err != nil {
		desired.Obstacle = &intent.Obstacle{Reason: intent.ReasonRenderFailed, Message: err.Error(), Stalled: true}
	}
	if last, ok := d.backoff.paused(); ok {
		return last
	}
	verdict, err := d.run(ctx)
	var askAgain time.Duration
	if desired.Deletion != nil && (err != nil || verdict.Condition != intent.Gone) {
		var ending *rules.Decision
		ending, askAgain = rules.DecideUnfinished(desired, d.unfinishedDeletion(ctx, verdict, err), time.Now())
		if ending != nil {
			verdict, err = d.executor.Do(ctx, *ending)
		}
	}
	if err != nil {
		verdict = d.verdictForError(err)
	} else {
		d.backoff = backoff{}
		d.limitWait(verdict)
	}
	if askAgain > 0 {
		verdict.Sooner(askAgain)
	}
	return d.finish(ctx, verdict)
}

// run does acts until one gives a verdict or an error.
func (d *Driver) run(ctx context.Context) (*intent.Verdict, error) {
	for range maxActs {
		verdict, err := d.decideAndAct(ctx)
		if d.scope.Progressed {
			d.backoff, d.scope.Progressed = backoff{}, false
		}
		d.scope.ErrorsInARow = d.backoff.errors
		if refused, ok := errors.AsType[*plan.RefusedError](err); ok {
			d.noteRejectedPlan(ctx, refused)
			continue
		}
		if waiting, ok := errors.AsType[*plan.WaitingError](err); ok {
			d.noteWaitingPlan(waiting.Plan)
			continue
		}
		if _, waits := errors.AsType[*kube.Wait](err); err != nil && !waits {
			d.ledger.DropWorkingCopy() // it may hold what could not be saved
		}
		if errors.Is(err, record.ErrStale) {
			err = d.scope.Store.Refresh(ctx)
		}
		if verdict != nil || err != nil {
			return verdict, err
		}
	}
	return nil, errors.New("the release's records keep changing")
}

// decideAndAct observes the release and does one act. It returns no verdict if there is more to do.
func (d *Driver) decideAndAct(ctx context.Context) (*intent.Verdict, error) {
	if err := d.observe(ctx); err != nil {
		return nil, err
	}
	decision := rules.Decide(d.scope.Seen)
	verdict, err := d.executor.Do(ctx, decision)
	if verdict == nil || decision.Obstacle == nil {
		return verdict, err
	}
	// The act was for the previous inputs. Report instead why the new ones cannot start.
	blocked := decision.Obstacle.Verdict()
	if decision.Obstacle.Plan != nil && verdict.Condition == intent.Stalled && verdict.Reason != intent.ReasonRolledBack {
		blocked, verdict = verdict, blocked // a plan may wait for days, and must not hide that
	}
	if verdict.Next > 0 {
		blocked.Sooner(verdict.Next)
	}
	return blocked, err
}

// unfinishedDeletion gathers what the rules need to know of a deletion that a step has not ended.
func (d *Driver) unfinishedDeletion(ctx context.Context, verdict *intent.Verdict, err error) rules.UnfinishedDeletion {
	how := rules.UnfinishedDeletion{Seen: d.scope.Seen, Blocked: err == nil && verdict.Condition == intent.Stalled}
	if since := d.backoff.since; err != nil && !since.IsZero() {
		how.Blocked = time.Since(since) >= min(d.ledger.PresentOperation().Timeout, longestBackoff)
	}
	how.Forbidden = apierrors.IsForbidden(err) && !d.scope.Desired.IsCommand()
	how.Stranded = how.Forbidden && d.executor.IsStranded(ctx)
	return how
}
