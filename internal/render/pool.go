package render

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/windvane-dev/windvane/internal/bound"
)

var (
	errClosed    = errors.New("the renderer is closed")
	errNoAnswer  = errors.New("the render process did not answer in time")
	errChartBusy = errors.New("the chart is taking long to render for another release")
)

// pool hands out render children. Renders take turns at one child; a render that turns out slow gives up its turn
// and keeps its child, so the next one starts another. A namespace has one place in the line for the turn, and never
// all the children.
type pool struct {
	options IsolatedOptions
	all     *share
	// rendering holds the tenants' charts that have a child.
	rendering sync.Map

	mu          sync.Mutex
	byNamespace map[string]*share
	// spare is the one child that is kept between renders.
	spare     *process
	idleTimer *time.Timer
	busy      []*process
	closed    bool
}

// share is a right to children.
type share struct {
	// turn is held by the one render that is not yet slow; slots by every render.
	turn, slots chan struct{}
	users       int
}

func newShare(children int) *share {
	return &share{turn: make(chan struct{}, 1), slots: make(chan struct{}, children)}
}

func newPool(options IsolatedOptions) *pool {
	return &pool{options: options, all: newShare(options.MaxChildren), byNamespace: map[string]*share{}}
}

func (p *pool) shareOf(namespace string) (own *share, done func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byNamespace[namespace] == nil {
		p.byNamespace[namespace] = newShare(max(p.options.MaxChildren-1, 1))
	}
	own = p.byNamespace[namespace]
	own.users++
	return own, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		own.users--
		if own.users == 0 {
			delete(p.byNamespace, namespace)
		}
	}
}

type tenantChart struct {
	tenant bound.Tenant
	chart  string
}

// with runs use with a child of its own, which is stopped if ctx ends. A child that use stops is not used again.
// A tenant's chart gets one child at a time: a bad one that many releases use would otherwise hold them all.
func (p *pool) with(ctx context.Context, chart string, use func(context.Context, *process)) error {
	key := tenantChart{bound.TenantOf(ctx), chart}
	own, done := p.shareOf(key.tenant.Namespace)
	defer done()
	passOwnTurn, err := acquire(ctx, own.turn)
	if err != nil {
		return err
	}
	defer passOwnTurn()
	if _, slow := p.rendering.LoadOrStore(key, true); slow {
		return errChartBusy
	}
	defer p.rendering.Delete(key)
	leaveOwnSlot, err := acquire(ctx, own.slots)
	if err != nil {
		return err
	}
	defer leaveOwnSlot()
	return p.inTurn(ctx, func(ctx context.Context, child *process) {
		defer time.AfterFunc(p.options.SlowAfter, passOwnTurn).Stop()
		use(ctx, child)
	})
}

// inTurn is with, among namespaces. They wait for one another half as long as a namespace's renders do.
func (p *pool) inTurn(ctx context.Context, use func(context.Context, *process)) error {
	passTurn, err := acquire(ctx, p.all.turn)
	if err != nil {
		return err
	}
	defer passTurn()
	leaveSlot, err := acquire(ctx, p.all.slots)
	if err != nil {
		return err
	}
	defer leaveSlot()
	child, err := p.take(ctx)
	if err != nil {
		return err
	}
	defer p.giveBack(child)
	defer time.AfterFunc(p.options.SlowAfter/2, passTurn).Stop()
	// The child enforces its own limits. This is for one that gets no processor time, or no answer to a lookup.
	const patience, leastPatience = 15, time.Minute
	ctx, cancel := context.WithTimeoutCause(ctx, max(patience*p.options.Timeout, leastPatience), errNoAnswer)
	defer cancel()
	keep := context.AfterFunc(ctx, child.stop)
	use(ctx, child)
	if !keep() {
		child.stop()
		return context.Cause(ctx)
	}
	return nil
}

// acquire returns a release that may be called more than once.
func acquire(ctx context.Context, semaphore chan struct{}) (release func(), err error) {
	select {
	case semaphore <- struct{}{}:
		return sync.OnceFunc(func() { <-semaphore }), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (p *pool) take(ctx context.Context) (child *process, err error) {
	p.mu.Lock()
	child, closed := p.takeSpare(), p.closed
	p.mu.Unlock()
	if closed {
		return nil, errClosed
	}
	if child != nil && child.hasExited() {
		child.stop()
		child = nil
	}
	if child == nil {
		if child, err = startProcess(ctx, limits{cpu: p.options.Timeout, memory: p.options.MemoryBytes}); err != nil {
			return nil, err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		child.stop()
		return nil, errClosed
	}
	p.busy = append(p.busy, child)
	return child, nil
}

func (p *pool) takeSpare() *process {
	child := p.spare
	if child != nil {
		p.idleTimer.Stop()
		p.spare = nil
	}
	return child
}

func (p *pool) giveBack(child *process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.busy = slices.DeleteFunc(p.busy, func(other *process) bool { return other == child })
	if p.closed || p.spare != nil || child.hasExited() {
		child.stop()
		return
	}
	p.spare = child
	p.idleTimer = time.AfterFunc(p.options.IdleAfter, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.spare == child {
			p.takeSpare().stop()
		}
	})
}

func (p *pool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	if child := p.takeSpare(); child != nil {
		child.stop()
	}
	for _, child := range p.busy {
		child.stop()
	}
}

func (p *pool) isClosed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.closed
}
