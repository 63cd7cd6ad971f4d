package controller

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/windvane-dev/windvane/internal/bound"
)

// How many passes over releases in other clusters run at once. They hold no worker.
const (
	passesPerCluster   = 8
	passesPerNamespace = 128
	remotePasses       = 512
	// laneRetry is for when the release that was woken for a free place no longer wants it.
	laneRetry = 10 * time.Second
)

// errLaneFull ends a pass that is neither failed nor reported. Its object is woken when there is room.
var errLaneFull = errors.New("too many releases are being worked on in this cluster")

// lanes give each remote cluster its own limit of passes, so that one that is slow or dead holds up only its own releases.
type lanes struct {
	mu          sync.Mutex
	total       int
	byNamespace map[string]int
	byCluster   map[bound.Tenant]int
	waiting     []laneWaiter
}

type laneWaiter struct {
	tenant bound.Tenant
	state  *tracked
}

func newLanes() *lanes {
	return &lanes{byNamespace: map[string]int{}, byCluster: map[bound.Tenant]int{}}
}

func (l *lanes) hasRoom(tenant bound.Tenant) bool {
	return l.total < remotePasses && l.byNamespace[tenant.Namespace] < passesPerNamespace && l.byCluster[tenant] < passesPerCluster
}

// enter takes a place, or else has the object woken when there is one. It never waits.
func (l *lanes) enter(tenant bound.Tenant, state *tracked) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	waiter := laneWaiter{tenant, state}
	if !l.hasRoom(tenant) {
		if !slices.Contains(l.waiting, waiter) {
			l.waiting = append(l.waiting, waiter)
		}
		return false
	}
	l.waiting = slices.DeleteFunc(l.waiting, func(other laneWaiter) bool { return other.state == state })
	l.total++
	l.byNamespace[tenant.Namespace]++
	l.byCluster[tenant]++
	return true
}

func (l *lanes) leave(tenant bound.Tenant) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.total--
	countDown(l.byNamespace, tenant.Namespace)
	countDown(l.byCluster, tenant)
	if i := slices.IndexFunc(l.waiting, func(waiter laneWaiter) bool { return l.hasRoom(waiter.tenant) }); i >= 0 {
		l.waiting[i].state.wake()
		l.waiting = slices.Delete(l.waiting, i, i+1)
	}
}

func countDown[K comparable](counts map[K]int, key K) {
	counts[key]--
	if counts[key] == 0 {
		delete(counts, key)
	}
}
