// Package queue makes the commands that want one release take turns, in order of arrival.
//
// The queue is a list in an annotation of one Lease, whose holder is the first
// in the list. Every member renews its own entry and drops those that have
// fallen silent, so any number of killed members cost one lifetime together.
package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
)

const (
	membersAnnotation = "windvane.dev/queue"

	// lifetime is how long a member may be silent.
	lifetime   = 15 * time.Second
	renewEvery = 2 * time.Second
	// writeDeadline is how long after a renewal the holder may write.
	writeDeadline = 10 * time.Second
	shortestWatch = 2*renewEvery + time.Second
	lookEvery     = 250 * time.Millisecond
	// patience is how long a waiter bears with an API server that does not answer.
	patience = 5 * time.Minute
)

// ErrLost says that the holder was silent for so long that the others went on without it.
var ErrLost = errors.New("this command was silent for too long, and has lost its turn")

// LeaseName names the Lease of a release's queue.
func LeaseName(release string) string { return "windvane.deploy." + release }

// Ticket is a place in a queue. It is kept until Leave.
type Ticket struct {
	leases coordinationclient.LeaseInterface
	lease  string
	line   line
	stop   func()
	moved  chan struct{}

	mu sync.Mutex
	// ahead are the members before this one, as of the renewal at renewed.
	ahead   []Member
	renewed time.Time
	// renewErr is why the last renewal failed. ErrLost is final.
	renewErr error
}

// Join takes the last place in a release's queue.
func Join(ctx context.Context, leases coordinationclient.LeaseInterface, release string, self Member) (*Ticket, error) {
	t := &Ticket{leases: leases, lease: LeaseName(release), line: line{self, map[string]sighting{}}, moved: make(chan struct{}, 1)}
	if err := untilUncontended(func() error { return t.renew(ctx) }); err != nil {
		return nil, fmt.Errorf("queueing on the Lease %s: %w", t.lease, err)
	}
	// The place is kept through an interruption, while the command tidies up.
	keeping, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var keeper sync.WaitGroup
	keeper.Go(func() { t.keep(keeping) })
	t.stop = func() { cancel(); keeper.Wait() }
	return t, nil
}

// untilUncontended repeats a write for as long as others get in first.
func untilUncontended(write func() error) error {
	for {
		if err := write(); !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
}

func (t *Ticket) keep(ctx context.Context) {
	for pause, err := lookEvery, error(nil); !errors.Is(err, ErrLost); {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		err = untilUncontended(func() error { return t.renew(ctx) })
		t.mu.Lock()
		t.renewErr, pause = err, lookEvery
		if err == nil && len(t.ahead) == 0 {
			pause = max(time.Until(t.renewed.Add(renewEvery)), lookEvery)
		}
		t.mu.Unlock()
		select {
		case t.moved <- struct{}{}:
		default:
		}
	}
}

func (t *Ticket) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, writeDeadline)
	defer cancel()
	lease, before, err := t.read(ctx)
	if err != nil {
		return err
	}
	holds := !t.renewed.IsZero() && len(t.ahead) == 0 // only this goroutine writes them
	if holds && len(before) > 0 && t.line.place(before) != 0 {
		return ErrLost
	}
	now := time.Now()
	members := t.line.advance(before, now)
	if !slices.Equal(members, before) {
		if err := t.write(ctx, lease, members); err != nil {
			return err
		}
	}
	place := t.line.place(members)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.ahead, t.renewed = members[:place], now.Add(-now.Sub(members[place].Renewed)) // on the monotonic clock
	return nil
}

// read returns a Lease with no resourceVersion if there is none.
func (t *Ticket) read(ctx context.Context) (*coordinationv1.Lease, []Member, error) {
	lease, err := t.leases.Get(ctx, t.lease, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: t.lease}}, nil, nil
	} else if err != nil {
		return nil, nil, err
	}
	var members []Member
	if json.Unmarshal([]byte(lease.Annotations[membersAnnotation]), &members) != nil {
		members = nil // a damaged list must block nobody; the living join again
	}
	return lease, members, nil
}

func (t *Ticket) write(ctx context.Context, lease *coordinationv1.Lease, members []Member) error {
	text, err := json.Marshal(members)
	if err != nil {
		return err
	}
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, membersAnnotation, string(text))
	lease.Spec = coordinationv1.LeaseSpec{}
	if len(members) > 0 {
		lease.Spec.HolderIdentity, lease.Spec.RenewTime = &members[0].ID, &metav1.MicroTime{Time: members[0].Renewed}
		lease.Spec.LeaseDurationSeconds = new(int32(lifetime / time.Second))
	}
	if lease.ResourceVersion == "" {
		_, err = t.leases.Create(ctx, lease, metav1.CreateOptions{})
		return err
	}
	_, err = t.leases.Update(ctx, lease, metav1.UpdateOptions{})
	return err
}

// Await returns when it is this ticket's turn. Until then it calls waiting, often, with the members ahead.
func (t *Ticket) Await(ctx context.Context, waiting func(ahead []Member)) error {
	for {
		t.mu.Lock()
		ahead, renewErr, renewed := t.ahead, t.renewErr, t.renewed
		t.mu.Unlock()
		switch {
		case len(ahead) == 0:
			return nil
		case renewErr != nil && time.Since(renewed) > patience:
			return fmt.Errorf("queueing on the Lease %s: %w", t.lease, renewErr)
		}
		waiting(ahead)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-t.moved:
		}
	}
}

// Check returns nil while the holder may write. It suits kube.WithFence.
func (t *Ticket) Check() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case errors.Is(t.renewErr, ErrLost):
		return ErrLost
	case time.Since(t.renewed) > writeDeadline:
		return errors.Join(fmt.Errorf("the Lease %s has not been renewed in time", t.lease), t.renewErr)
	}
	return nil
}

// Leave gives the place up. The last to leave deletes the Lease.
func (t *Ticket) Leave(ctx context.Context) error {
	t.stop()
	return untilUncontended(func() error {
		lease, members, err := t.read(ctx)
		place := t.line.place(members)
		if err != nil || place < 0 {
			return err
		}
		if len(members) == 1 {
			err := t.leases.Delete(ctx, t.lease, metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &lease.ResourceVersion}})
			if !apierrors.IsForbidden(err) {
				return err
			}
		}
		return t.write(ctx, lease, slices.Delete(members, place, place+1))
	})
}
