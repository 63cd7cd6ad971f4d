// Package engine decides what happens next to a Helm release, and does it.
//
// A step observes the release's records, decides by pure rules, acts, and
// repeats until there is nothing more to do now. It never waits on the cluster:
// its Outcome says what it waits for, and a watch event or a deadline calls it
// again. All progress is in the cluster, so any process can take the next step.
// The engine knows no custom resource: front ends speak to it in Desired.
package engine

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/windvane-dev/windvane/internal/apply"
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
type Engine struct {
	renderer    render.Renderer
	packer      *record.Packer
	definitions *apply.Definitions
}

// New returns an Engine that renders with renderer.
func New(renderer render.Renderer) *Engine {
	return &Engine{renderer: renderer, packer: record.NewPacker(), definitions: apply.NewDefinitions()}
}

// Driver steps one release for one owner. It is not safe for concurrent use.
// What it remembers only saves work: a new Driver carries on from the cluster.
type Driver struct {
	engine *Engine
	memory memory
}

// NewDriver returns a Driver that remembers nothing.
func (e *Engine) NewDriver() *Driver { return &Driver{engine: e} }

// step is one call of Step.
type step struct {
	*memory
	engine  *Engine
	desired *Desired
	view    *kube.View
	store   record.Store
	target  *apply.Target
	inputs  record.Inputs
	// seen is the latest observation; nil until there is one.
	seen *observation
	// lookedUp is what the latest render looked up.
	lookedUp lookups
	// apis is a digest of the cluster's APIs, if the release follows them.
	apis string
	// comingKinds are those of the CRDs that a preview does not create, and renders as if it had.
	comingKinds []schema.GroupVersionKind
	// reading is how a render reads the chart. Only a comparison sets it.
	reading reading
	// deadline, if set, is the latest that the next step may come.
	deadline time.Duration
	out      Outcome
}

func (d *Driver) newStep(view *kube.View, desired *Desired) *step {
	return &step{
		engine: d.engine, memory: &d.memory, desired: desired, view: view,
		store: record.Store{View: view, Release: desired.Storage()},
		target: &apply.Target{
			View: view, Release: desired.Release, Marks: desired.Marks, Ignore: desired.Ignore, KeepData: desired.KeepData,
			Recreate: desired.OperationFor(record.Upgrade).Recreate,
		},
	}
}

// Step does all that can be done for the release now. It reads through view,
// whose Watcher is then subscribed to what the release waits for.
func (d *Driver) Step(ctx context.Context, view *kube.View, desired *Desired) Outcome {
	s := d.newStep(view, desired)
	var err error
	if s.inputs, err = desired.inputs(); err != nil {
		desired.Obstacle = &Obstacle{Reason: ReasonRenderFailed, Message: err.Error(), Stalled: true}
	}
	s.begin(desired, s.inputs)
	if held, ok := s.trouble.holding(); ok {
		return held
	}
	verdict, err := s.run(ctx)
	if desired.Deletion != nil {
		verdict, err = s.endDeletion(ctx, verdict, err)
	}
	if err != nil {
		verdict = s.explain(err)
	} else {
		s.trouble = trouble{}
		s.limitWait(verdict)
	}
	return s.finish(ctx, verdict)
}

func (s *step) run(ctx context.Context) (*Verdict, error) {
	for range maxActs {
		verdict, err := s.once(ctx)
		if _, waits := errors.AsType[*kube.Wait](err); err != nil && !waits {
			s.dropWorkingCopy() // it may hold what could not be saved
		}
		if errors.Is(err, record.ErrStale) {
			err = s.store.Refresh(ctx)
		}
		if verdict != nil || err != nil {
			return verdict, err
		}
	}
	return nil, errors.New("the release's records keep changing")
}

// once observes, decides and acts. It returns no verdict if there is more to do.
func (s *step) once(ctx context.Context) (*Verdict, error) {
	seen, err := s.observe(ctx)
	if err != nil {
		return nil, err
	}
	s.seen = seen
	d := decide(seen)
	verdict, err := s.act(ctx, d)
	if verdict != nil && d.obstacle != nil {
		// What went on was the former spec's business; the news is why the present one waits.
		next := verdict.Next
		if verdict = d.obstacle.Verdict(); next > 0 {
			verdict.sooner(next)
		}
	}
	return verdict, err
}

// finish turns a verdict into the step's Outcome.
func (s *step) finish(ctx context.Context, verdict *Verdict) Outcome {
	out := &s.out
	out.Verdict, out.Memo = *verdict, s.desired.Memo
	if s.seen != nil {
		out.Observed = true
		if s.seen.mayTouch() {
			out.History, out.Current, out.Memo = s.seen.history, s.seen.current(), s.memo(s.seen.history)
			head := out.History.Head()
			out.HeadPayload, out.HeadContent = s.inHand(head)
			out.Begun = s.seen.made(head) && s.seen.holds(head) && s.seen.comparison != differs
			if head != nil && head.Journal != nil {
				out.HandedOver, out.Kept = describeHandedOver(head.Journal), head.Journal.DescribeKept()
			}
		}
	}
	if s.deadline > 0 {
		out.sooner(s.deadline)
	}
	if wait := s.checker.NextLook(); wait > 0 {
		out.sooner(wait)
	}
	if s.view.Watcher.MustPoll() {
		if out.State == Ready || out.State == Suspended {
			out.sooner(unwatchedIdlePoll)
		} else {
			out.sooner(unwatchedPoll)
		}
	}
	if out.State != Ready || len(out.Events) > 0 || len(out.Drift) > 0 {
		out.Message = s.mask(ctx, out.Message)
		for i := range out.Events {
			out.Events[i].Message = s.mask(ctx, out.Events[i].Message)
		}
		for i := range out.Drift {
			out.Drift[i] = s.mask(ctx, out.Drift[i])
		}
	}
	s.end(out)
	return *out
}

func (s *step) tell(reason, message string) {
	s.out.Events = append(s.out.Events, Event{Reason: reason, Message: message})
}

func (s *step) warn(reason, message string) {
	s.out.Events = append(s.out.Events, Event{Warning: true, Reason: reason, Message: message})
}
