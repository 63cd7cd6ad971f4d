package controller

import (
	"cmp"
	"slices"
	"sync"

	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// fairQueue keeps the last quarter of the workers for namespaces that have none, so that
// no amount of slow work in one namespace makes another wait for a worker.
type fairQueue struct {
	priorityqueue.PriorityQueue[reconcile.Request]
	// shared is how many workers any namespace may take.
	shared int

	mu          sync.Mutex
	busy        int
	byNamespace map[string]int
	// parked wait for a worker that they may take. The next in line is last.
	parked   []parkedRequest
	isParked map[reconcile.Request]bool
	// held are those that are not handed out again even when their worker is done.
	held map[reconcile.Request]bool
}

type parkedRequest struct {
	reconcile.Request
	priority int
}

func newFairQueue(inner priorityqueue.PriorityQueue[reconcile.Request], workers int) *fairQueue {
	return &fairQueue{
		PriorityQueue: inner, shared: workers - workers/4,
		byNamespace: map[string]int{}, isParked: map[reconcile.Request]bool{}, held: map[reconcile.Request]bool{},
	}
}

// GetWithPriority is how the controller's workers take their next request.
func (q *fairQueue) GetWithPriority() (req reconcile.Request, priority int, shutdown bool) {
	for {
		if req, priority, shutdown = q.PriorityQueue.GetWithPriority(); shutdown || q.admit(req, priority) {
			return req, priority, shutdown
		}
		q.PriorityQueue.Done(req)
	}
}

// admit gives a request a worker, or parks it.
func (q *fairQueue) admit(req reconcile.Request, priority int) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.isParked[req] {
		priority = max(priority, q.takeParked(func(other reconcile.Request) bool { return other == req }).priority)
	}
	if q.busy >= q.shared && q.byNamespace[req.Namespace] > 0 {
		i, _ := slices.BinarySearchFunc(q.parked, priority, func(p parkedRequest, priority int) int { return cmp.Compare(p.priority, priority) })
		q.parked, q.isParked[req] = slices.Insert(q.parked, i, parkedRequest{req, priority}), true
		return false
	}
	q.busy++
	q.byNamespace[req.Namespace]++
	q.fillSharedWorkers()
	return true
}

// takeParked removes the next in line of those that match. It returns nil if none does.
func (q *fairQueue) takeParked(matches func(reconcile.Request) bool) *parkedRequest {
	for i, parked := range slices.Backward(q.parked) {
		if matches(parked.Request) {
			q.parked = slices.Delete(q.parked, i, i+1)
			delete(q.isParked, parked.Request)
			return &parked
		}
	}
	return nil
}

func (q *fairQueue) unpark(matches func(reconcile.Request) bool) {
	if next := q.takeParked(matches); next != nil {
		q.AddWithOpts(priorityqueue.AddOpts{Priority: &next.priority}, next.Request)
	}
}

// fillSharedWorkers sends one request back to the queue. When that is admitted, it sends the next.
func (q *fairQueue) fillSharedWorkers() {
	if q.busy < q.shared {
		q.unpark(func(reconcile.Request) bool { return true })
	}
}

// Done frees a request's worker.
func (q *fairQueue) Done(req reconcile.Request) {
	q.mu.Lock()
	q.busy--
	countDown(q.byNamespace, req.Namespace)
	if q.byNamespace[req.Namespace] == 0 {
		q.unpark(func(other reconcile.Request) bool { return other.Namespace == req.Namespace })
	}
	q.fillSharedWorkers()
	q.mu.Unlock()
	q.finish(req)
}

// hold keeps a request from being handed out again until both its worker is done and release is called.
func (q *fairQueue) hold(req reconcile.Request) (release func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.held[req] = true
	return func() { q.finish(req) }
}

func (q *fairQueue) finish(req reconcile.Request) {
	q.mu.Lock()
	held := q.held[req]
	delete(q.held, req)
	q.mu.Unlock()
	if !held {
		q.PriorityQueue.Done(req)
	}
}
