package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/engine"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/kube"
)

const (
	firstBackoff   = 50 * time.Millisecond
	longestBackoff = 10 * time.Second
)

// loop reconciles the objects of one kind.
type loop struct {
	*Runtime
	front    FrontEnd
	selector labels.Selector
	// countRemote is that of Options.
	countRemote bool
	log         logr.Logger
	graph       *graph
	queue       atomic.Pointer[fairQueue]
	// orphaning holds the UIDs of objects deleted with --cascade=orphan. The garbage
	// collector takes that finalizer off at once, so only the event is sure to show it.
	orphaning  sync.Map
	definition definitionCheck

	mu      sync.Mutex
	tracked map[types.NamespacedName]*tracked
}

// tracked is what the loop remembers of an object. The queue hands an object to one worker at a time.
type tracked struct {
	uid types.UID
	// term is the leadership that all this was learnt under.
	term    *term
	driver  *engine.Driver
	watcher *kube.Watcher
	wake    func()
	// written is the object after the loop's last write, until the cache has caught up.
	written client.Object
	// finished says that the finalizer has been removed.
	finished bool
	// orphaned says that the deletion was never meant to uninstall; definitionChecked, that its CRD has been asked.
	orphaned, definitionChecked bool

	generation      int64
	generationSince time.Time
	inputs          map[kube.Ref]*input
	status          statusMemory
	failures        int
	// mayRead holds when the account was last found to be allowed to read a dependency in another namespace.
	mayRead map[types.NamespacedName]time.Time
	// front is the front end's own.
	front any
}

// Reconcile takes one step for an object. It schedules its own retries, so it returns no error.
// A step that turns to another cluster goes on without its worker.
func (l *loop) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx)) // the worker's may end with this call
	stop, release := context.AfterFunc(l.lifetime, cancel), l.queue.Load().hold(req)
	free := make(chan struct{})
	freeWorker := sync.OnceFunc(func() { close(free) })
	go func() {
		if next := l.visit(ctx, req.NamespacedName, freeWorker); next > 0 {
			l.queue.Load().AddWithOpts(priorityqueue.AddOpts{After: next, Priority: new(wakePriority)}, req)
		}
		stop()
		cancel()
		release()
		freeWorker()
	}()
	<-free
	return reconcile.Result{}, nil
}

// visit makes one pass over an object, and returns when the next is due; 0 is when something wakes it.
func (l *loop) visit(ctx context.Context, key types.NamespacedName, freeWorker func()) (next time.Duration) {
	defer func() {
		if cause := recover(); cause != nil {
			l.logAbout(key).Error(fmt.Errorf("panic: %v", cause), "Will try again", "stack", string(debug.Stack()))
			next = longestBackoff
		}
	}()
	l.passes.RLock()
	defer l.passes.RUnlock()
	if l.lifetime.Err() != nil {
		return 0
	}
	object, leading := l.front.NewObject(), l.election.current()
	err := l.Manager.GetCache().Get(ctx, key, object, client.UnsafeDisableDeepCopy)
	if client.IgnoreNotFound(err) != nil {
		l.logAbout(key).Error(err, "Will try again")
		return longestBackoff
	}
	if err != nil || leading == nil || !l.selector.Matches(labels.Set(object.GetLabels())) {
		l.forget(key)
		return 0
	}
	ctx, done := leading.enter(ctx)
	defer done()
	state := l.track(key, object, leading)
	pass := l.newPass(state, state.newest(object), freeWorker)
	defer pass.leaveLane()
	next, err = l.reconcile(ctx, pass)
	if errors.Is(err, errLaneFull) {
		return wait.Jitter(laneRetry, 0.5) // with its subscriptions as they were
	}
	state.watcher.Sweep()
	if err == nil {
		state.failures = 0
	} else if ctx.Err() == nil {
		if state.failures++; state.failures > 1 && !apierrors.IsConflict(err) {
			l.logAbout(key).Error(err, "Will try again")
		}
		next = wait.Jitter(bound.Doubling(firstBackoff, longestBackoff, state.failures+1), 0.5)
	}
	return next
}

func (l *loop) reconcile(ctx context.Context, pass *Pass) (next time.Duration, err error) {
	held := slices.ContainsFunc(pass.Object.GetFinalizers(), l.isOurFinalizer)
	deleting := pass.Object.GetDeletionTimestamp() != nil
	if pass.state.finished || (deleting && !held) {
		return 0, nil
	}
	if !held {
		if err := pass.setFinalizers(ctx, append(slices.Clone(pass.Object.GetFinalizers()), l.front.Finalizers()[0])); err != nil {
			return 0, err
		}
	}
	outcome, err := pass.step(ctx)
	if err != nil || ctx.Err() != nil {
		return 0, err // a process that stands down has nothing to report
	}
	if pass.fetching && outcome.Condition == intent.Ready && saysPlanWaits(pass.Object) {
		return pass.next, nil // after a restart, a range's newer version is not known until the source has answered
	}
	l.measure(pass, &outcome)
	if outcome.Condition == intent.Gone {
		pass.announce(ctx, &outcome)
		err := pass.setFinalizers(ctx, slices.DeleteFunc(slices.Clone(pass.Object.GetFinalizers()), l.isOurFinalizer))
		if pass.state.finished = err == nil; pass.state.finished {
			pass.notifyOfEnd(&outcome)
		}
		return 0, err
	}
	err = pass.writeStatus(ctx, &outcome)
	pass.announce(ctx, &outcome)
	pass.After(outcome.Next)
	if err == nil {
		err = cmp.Or(pass.noteRollback(ctx, &outcome), pass.notify(ctx, &outcome))
	}
	return pass.next, err
}

func (l *loop) isOurFinalizer(name string) bool { return slices.Contains(l.front.Finalizers(), name) }

func (l *loop) track(key types.NamespacedName, object client.Object, leading *term) *tracked {
	l.mu.Lock()
	state := l.tracked[key]
	l.mu.Unlock()
	if state == nil || state.uid != object.GetUID() || state.term != leading {
		l.forget(key)
		wake := func() { l.enqueue(key, wakePriority) }
		state = &tracked{uid: object.GetUID(), term: leading, driver: l.engine.NewDriver(), watcher: kube.NewWatcher(wake), wake: wake}
		state.status.foundReady = l.webhook != nil && IsReady(conditionsOf(object), object.GetGeneration())
		l.mu.Lock()
		l.tracked[key] = state
		l.mu.Unlock()
	}
	if state.generation != object.GetGeneration() {
		state.generation, state.generationSince = object.GetGeneration(), time.Now()
	}
	return state
}

func (l *loop) forget(key types.NamespacedName) {
	l.mu.Lock()
	state := l.tracked[key]
	delete(l.tracked, key)
	l.mu.Unlock()
	if state != nil {
		state.watcher.Close()
		l.unmeasure(key, state)
	}
}

// newest returns the cached object, unless the loop has written a later one.
func (t *tracked) newest(cached client.Object) client.Object {
	if t.written != nil && !kube.NotNewer(t.written.GetResourceVersion(), cached.GetResourceVersion()) {
		return t.written
	}
	t.written = nil
	return cached
}

// logAbout names an object by controller-runtime's keys, on which `flux logs` and log pipelines filter.
func (l *loop) logAbout(object types.NamespacedName) logr.Logger {
	return l.log.WithValues("namespace", object.Namespace, "name", object.Name)
}
