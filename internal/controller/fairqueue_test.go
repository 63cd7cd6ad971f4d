package controller

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func request(namespace string, name any) reconcile.Request {
	return reconcile.Request{NamespacedName: types.NamespacedName{Namespace: namespace, Name: fmt.Sprint(name)}}
}

// drain returns a queue, and a function that checks what it has handed out since the last call.
func drain(t *testing.T, workers int) (*fairQueue, func(want ...reconcile.Request)) {
	q, handed := newFairQueue(priorityqueue.New[reconcile.Request](""), workers), make(chan reconcile.Request, 100)
	t.Cleanup(q.ShutDown)
	go func() {
		for req, _, shutdown := q.GetWithPriority(); !shutdown; req, _, shutdown = q.GetWithPriority() {
			handed <- req
		}
	}()
	return q, func(want ...reconcile.Request) {
		t.Helper()
		synctest.Wait()
		var got []reconcile.Request
		for len(handed) > 0 {
			got = append(got, <-handed)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("handed out %v, want %v", got, want)
		}
	}
}

func TestABusyNamespaceLeavesAWorkerForOthersAndKeepsItsOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, wantHanded := drain(t, 4)
		for i := range 6 {
			q.Add(request("busy", i))
		}
		wantHanded(request("busy", 0), request("busy", 1), request("busy", 2))
		q.Add(request("other", 0))
		q.Add(request("other", 1))
		wantHanded(request("other", 0))
		q.Done(request("other", 0))
		wantHanded(request("other", 1))
		q.Done(request("other", 1))
		q.AddWithOpts(priorityqueue.AddOpts{Priority: new(1)}, request("busy", 5))
		wantHanded()
		for i, next := range []int{5, 3, 4} {
			q.Done(request("busy", i))
			wantHanded(request("busy", next))
		}
	})
}

func TestARequestThatHasLeftItsWorkerIsNotHandedOutTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, wantHanded := drain(t, 1)
		away := request("a", "away")
		q.Add(away)
		wantHanded(away)
		release := q.hold(away)
		q.Done(away)
		q.Add(away)
		q.Add(request("a", "next"))
		wantHanded(request("a", "next"))
		q.Done(request("a", "next"))
		wantHanded()
		release()
		wantHanded(away)
	})
}
