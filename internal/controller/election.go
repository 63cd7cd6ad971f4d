package controller

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/windvane-dev/windvane/internal/kube"
)

// ElectionOptions say which Lease the replicas compete for, and how.
type ElectionOptions struct {
	Namespace, Name                           string
	LeaseDuration, RenewDeadline, RetryPeriod time.Duration
}

// The default timings. A standby asks often enough to follow a leader that steps down within two seconds.
const (
	DefaultLeaseDuration = 15 * time.Second
	DefaultRenewDeadline = 10 * time.Second
	DefaultRetryPeriod   = 750 * time.Millisecond
)

var errNotLeading = errors.New("this process no longer holds the Lease")

// election campaigns for as long as the process lives. controller-runtime's
// own ends the process when the Lease is lost, as it is whenever the API server is away.
type election struct {
	config leaderelection.LeaderElectionConfig
	lock   *timedLock
	log    logr.Logger
	term   atomic.Pointer[term]

	mu        sync.Mutex
	listeners []func()
}

// term is one stretch of leadership.
type term struct {
	ctx   context.Context //nolint:containedctx // it is what a term is
	check func() error
}

// unelected is the endless term of a process that holds no election.
var unelected = &term{}

func newElection(config *rest.Config, opts ElectionOptions, log logr.Logger) (*election, error) {
	// A client of its own, so that renewals never queue behind other requests.
	config = rest.CopyConfig(config)
	config.Timeout = max(opts.RenewDeadline/2, time.Second)
	leases, err := coordinationv1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	e := &election{log: log, lock: &timedLock{Interface: &resourcelock.LeaseLock{
		LeaseMeta: metav1.ObjectMeta{Namespace: opts.Namespace, Name: opts.Name}, Client: leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())},
	}}}
	e.config = leaderelection.LeaderElectionConfig{
		Lock: e.lock, LeaseDuration: opts.LeaseDuration, RenewDeadline: opts.RenewDeadline, RetryPeriod: opts.RetryPeriod, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: e.lead, OnStoppedLeading: func() {}},
	}
	if _, err := leaderelection.NewLeaderElector(e.config); err != nil {
		return nil, fmt.Errorf("the Lease's timings: %w", err)
	}
	return e, nil
}

func (e *election) campaign(ctx context.Context) error {
	for ctx.Err() == nil {
		leader.WithLabelValues(e.lock.Describe()).Set(0)
		elector, err := leaderelection.NewLeaderElector(e.config)
		if err != nil {
			return err
		}
		elector.Run(logr.NewContext(ctx, e.log.V(1)))
	}
	return nil
}

func (e *election) lead(ctx context.Context) {
	leading := &term{ctx: ctx, check: func() error {
		// A process that was frozen may get here before its context is cancelled, so the clock is checked too.
		if ctx.Err() != nil || time.Since(*e.lock.renewed.Load()) > e.config.RenewDeadline {
			return errNotLeading
		}
		return nil
	}}
	e.log.Info("Leading", "lease", e.lock.Describe())
	leader.WithLabelValues(e.lock.Describe()).Set(1)
	e.term.Store(leading)
	e.changed()
	<-ctx.Done()
	e.log.Info("Standing by", "lease", e.lock.Describe())
	e.term.CompareAndSwap(leading, nil)
	e.changed()
}

func (e *election) onChange(listener func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.listeners = append(e.listeners, listener)
}

func (e *election) changed() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, listener := range e.listeners {
		listener()
	}
}

// current returns the term that the process leads in, or nil on a standby.
func (e *election) current() *term {
	if e == nil {
		return unelected
	}
	return e.term.Load()
}

// enter returns a context that ends with the term, and whose writes are fenced by it.
func (t *term) enter(ctx context.Context) (_ context.Context, done func()) {
	if t == unelected {
		return ctx, func() {}
	}
	ctx, cancel := context.WithCancel(kube.WithFence(ctx, t.check))
	stop := context.AfterFunc(t.ctx, cancel)
	return ctx, func() { stop(); cancel() }
}

// timedLock notes when the last successful renewal was sent.
type timedLock struct {
	resourcelock.Interface
	renewed atomic.Pointer[time.Time]
}

func (l *timedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.timed(func() error { return l.Interface.Create(ctx, record) })
}

func (l *timedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.timed(func() error { return l.Interface.Update(ctx, record) })
}

func (l *timedLock) timed(write func() error) error {
	sent := time.Now()
	err := write()
	if err == nil {
		l.renewed.Store(&sent)
	}
	return err
}
