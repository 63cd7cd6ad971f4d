package controller

import (
	"context"
	"errors"
	"time"

	"github.com/go-logr/logr"
	helmrelease "helm.sh/helm/v4/pkg/release/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// Pass is one reconciliation of one object, and what a front end can do in it.
type Pass struct {
	// Object is shared with the cache, and must not be changed.
	Object client.Object
	// Desired comes with its owner, holder, deletion and general remedies filled in.
	Desired intent.Desired
	// Home reads the object's own cluster, and Target acts on the release's.
	// Both use the process's rights until ActAs or UseCluster says otherwise.
	Home, Target *kube.View
	// Preview is set if a command asks what the object would do. The pass must then write nothing.
	Preview *Previewer

	loop  *loop
	state *tracked
	next  time.Duration
	// freeWorker lets the pass go on without its worker. tenant names a cluster while the pass is in that one's lane.
	freeWorker func()
	tenant     bound.Tenant
	// notices are warnings that hold for as long as their cause does; each is announced once.
	notices []intent.Event
	// fetching says that the chart is on its way, and that its arrival wakes the release.
	fetching bool
}

func (l *loop) newPass(state *tracked, object client.Object, freeWorker func()) *Pass {
	view := state.watcher.View(l.Cluster.As(kube.Account{}))
	p := &Pass{Object: object, Home: view, Target: view, loop: l, state: state, freeWorker: freeWorker}
	p.tenant.Namespace = object.GetNamespace()
	p.Desired = intent.Desired{
		Owner:  record.NewOwner(l.front.Kind().GroupKind(), object.GetNamespace(), object.GetName()),
		Holder: record.Holder{ID: string(object.GetUID()), Generation: object.GetGeneration()},
		Remedies: intent.Remedies{
			Retry:           "windvane retry " + p.Subject(),
			Resume:          "windvane resume " + p.Subject(),
			ShowPlan:        "windvane diff " + p.Subject(),
			Approve:         "windvane approve " + p.Subject(),
			SkipDeleteHooks: p.annotateCommand(SkipDeleteHooksAnnotation, true),
			SkipPreflight:   p.annotateCommand(PreflightAnnotation, false),
			GiveUp:          p.annotateCommand(annotationPrefix+ignoreFailureName, true),
		},
	}
	if since := object.GetDeletionTimestamp(); since != nil {
		p.Desired.Deletion = &intent.Deletion{Since: since.Time}
	}
	return p
}

// ActAs makes all further requests for the release, and for its inputs, those
// of a ServiceAccount of the object's namespace.
func (p *Pass) ActAs(serviceAccount string) {
	if p.Preview != nil {
		return
	}
	p.Home = p.state.watcher.View(p.loop.Cluster.As(kube.Account{Namespace: p.Object.GetNamespace(), Name: serviceAccount}))
	p.Target = p.Home
}

// Obstruct keeps a new revision from being started. The first obstacle is the one reported.
func (p *Pass) Obstruct(obstacle *intent.Obstacle) {
	if p.Desired.Obstacle == nil {
		p.Desired.Obstacle = obstacle
	}
}

// Invalid reports a fault in the object itself. Until it is mended, nothing
// counts as deployed from this spec, and drift is left alone.
func (p *Pass) Invalid(err error) {
	p.Desired.Obstacle = &intent.Obstacle{Reason: intent.ReasonInvalidSpec, Message: err.Error() + ".", Stalled: true}
	p.Desired.Values, p.Desired.Drift = nil, intent.IgnoreDrift
}

// Notice announces a warning once, however many passes give it.
func (p *Pass) Notice(reason, message string) {
	p.notices = append(p.notices, intent.Event{Warning: true, Reason: reason, Message: message})
}

// After asks for another pass within wait, if that is not 0.
func (p *Pass) After(wait time.Duration) {
	if wait > 0 && (p.next == 0 || wait < p.next) {
		p.next = wait
	}
}

// Waker returns a function that asks for another pass. It may be called at any time, from any goroutine.
func (p *Pass) Waker() func() { return p.state.wake }

// Log returns a logger that names the object.
func (p *Pass) Log() logr.Logger {
	return p.loop.logAbout(client.ObjectKeyFromObject(p.Object))
}

// Remember returns the front end's own memory of the object, which lasts as long as the process drives it.
func Remember[T any](p *Pass) *T {
	memory, ok := p.state.front.(*T)
	if !ok {
		memory = new(T)
		p.state.front = memory
	}
	return memory
}

// Notes returns the NOTES.txt of an outcome's highest revision, masked. It may cost a request.
func (p *Pass) Notes(ctx context.Context, outcome *intent.Outcome) (string, error) {
	return p.state.driver.Notes(ctx, p.Target, &p.Desired, outcome)
}

// Record returns a revision's whole record, which holds secrets. It costs a request.
func (p *Pass) Record(ctx context.Context, revision *record.Revision) (*helmrelease.Release, error) {
	return record.Store{View: p.Target, Release: p.Desired.Storage()}.ReadWhole(ctx, revision)
}

// step translates the object and has the engine do what can be done.
func (p *Pass) step(ctx context.Context) (intent.Outcome, error) {
	unreachable := p.loop.front.Translate(ctx, p)
	if errors.Is(unreachable, errLaneFull) {
		return intent.Outcome{}, unreachable
	}
	ctx = bound.WithTenant(ctx, p.tenant)
	p.checkTranslation()
	p.Desired.Home = p.Home.Client
	p.sweepInputs()
	p.readAnnotations()
	if p.Desired.Deletion != nil {
		if err := p.guardDeletion(ctx); err != nil {
			if waiting, ok := errors.AsType[*kube.Wait](err); ok {
				verdict := intent.Verdict{Reason: intent.ReasonProgressing, Message: "Waiting for " + waiting.For + ".", Next: waiting.Poll}
				return intent.Outcome{Verdict: verdict, Memo: p.Desired.Memo}, nil
			}
			return intent.Outcome{}, err
		}
	}
	if isPassing(unreachable) {
		return intent.Outcome{}, unreachable
	} else if unreachable != nil {
		return p.withoutCluster(ctx, unreachable), nil
	}
	p.withdrawMissingInput()
	step := func() intent.Outcome { return p.state.driver.Step(ctx, p.Target, &p.Desired) }
	if interceptor, ok := p.loop.front.(Interceptor); ok {
		return interceptor.Step(ctx, p, step), nil
	}
	return step(), nil
}

// checkTranslation refuses what no front end may ask for. A deletion goes on regardless.
func (p *Pass) checkTranslation() {
	if p.Desired.Deletion != nil {
		return
	}
	if err := p.Undecodable(); err != nil {
		p.Invalid(err)
		p.Desired.MaxHistory = 0 // it may be the field that was left out, and records cannot be brought back
	} else if _, err := countValues(p.Desired.Values); err != nil {
		p.Invalid(err)
	}
}

// withoutCluster is the outcome when there is no way to the release's cluster.
func (p *Pass) withoutCluster(ctx context.Context, cause error) intent.Outcome {
	terminating := false
	if p.Desired.Deletion != nil {
		namespace, err := p.own().Look(ctx, kube.NewRef(kube.Namespace, "", p.Object.GetNamespace()))
		terminating = err == nil && namespace != nil && namespace.Deleting
	}
	outcome := rules.Unreachable(&p.Desired, cause, terminating, time.Now())
	outcome.Next = inputRetry
	return outcome
}
