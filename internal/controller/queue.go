package controller

import (
	"context"
	"maps"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// What is under way is finished first, which is quick and frees memory. Then
// come changes, the newest first, so that one change need not queue behind a
// rollout of a thousand. Last is the review of what was there at the start.
const (
	wakePriority   = math.MaxInt
	reviewPriority = 0
)

func changePriority() int { return int(time.Now().UnixMilli() % (wakePriority - 1)) }

type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// newQueue is called when the controller starts.
func (l *loop) newQueue(name string, limiter workqueue.TypedRateLimiter[reconcile.Request], workers int) queue {
	l.queue.Store(newFairQueue(priorityqueue.New(name, func(o *priorityqueue.Opts[reconcile.Request]) {
		o.Log, o.RateLimiter = l.log, limiter
	}), workers))
	return l.queue.Load()
}

func (l *loop) enqueue(key types.NamespacedName, priority int) {
	if q := l.queue.Load(); q != nil {
		q.AddWithOpts(priorityqueue.AddOpts{Priority: &priority}, reconcile.Request{NamespacedName: key})
	}
}

func (l *loop) wakeAll() {
	for _, key := range l.graph.keys() {
		l.enqueue(key, reviewPriority)
	}
}

// objectEvents is the loop's handler.EventHandler.
type objectEvents struct{ *loop }

func (h objectEvents) Create(_ context.Context, e event.CreateEvent, _ queue) {
	priority := changePriority()
	if e.IsInInitialList {
		priority = reviewPriority
	}
	h.noteEvent(e.Object, priority, false)
}

func (h objectEvents) Update(_ context.Context, e event.UpdateEvent, _ queue) {
	before, after, priority := e.ObjectOld, e.ObjectNew, changePriority()
	if before.GetGeneration() == after.GetGeneration() && maps.Equal(before.GetAnnotations(), after.GetAnnotations()) && maps.Equal(before.GetLabels(), after.GetLabels()) {
		priority = reviewPriority // most likely the loop's own write
	}
	h.noteEvent(after, priority, false)
}

func (h objectEvents) Delete(_ context.Context, e event.DeleteEvent, _ queue) {
	h.noteEvent(e.Object, wakePriority, true)
}

func (h objectEvents) Generic(context.Context, event.GenericEvent, queue) {}

// noteEvent queues an object, and those that it depends on or that depend on it.
func (l *loop) noteEvent(object client.Object, priority int, gone bool) {
	if gone {
		l.orphaning.Delete(object.GetUID())
	} else if isOrphaning(object) {
		l.orphaning.Store(object.GetUID(), true)
	}
	key := client.ObjectKeyFromObject(object)
	var dependencies []types.NamespacedName
	for _, dependency := range l.dependenciesOf(object) {
		dependencies = append(dependencies, dependency.key())
	}
	for _, neighbour := range l.graph.update(key, dependencies, gone) {
		l.enqueue(neighbour, changePriority())
	}
	l.enqueue(key, priority)
}
