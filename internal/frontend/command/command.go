// Package command is the front end for a person's or a pipeline's command. It runs one operation on a
// release: it waits for its turn, steps the engine until there is an outcome, and leaves no lock.
package command

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/windvane-dev/windvane/internal/engine"
	"github.com/windvane-dev/windvane/internal/engine/intent"
	"github.com/windvane-dev/windvane/internal/engine/rules"
	"github.com/windvane-dev/windvane/internal/frontend/command/queue"
	"github.com/windvane-dev/windvane/internal/kube"
	"github.com/windvane-dev/windvane/internal/record"
)

// tidyTimeout bounds what is done after the end, or an interruption.
const tidyTimeout = 10 * time.Second

// Display tells whoever runs the command how it is going.
type Display interface {
	// Doing names the present work, for when it takes long.
	Doing(work string)
	Status(phase, message string)
	Warn(message string)
	// Step shows what came of a step. last says that the command ends with it.
	Step(outcome *intent.Outcome, last bool)
}

// Operation is what a command wants of a release, and its means.
type Operation struct {
	Desired *intent.Desired
	// Prepare, if set, completes Desired from the history. It is called before
	// each step until the command has a revision of its own.
	Prepare func(context.Context, record.Store, record.History) error

	Driver *engine.Driver
	Client *kube.Client
	// Reconnect returns a Client whose watches last as long as the context. Those of Client end with an interruption.
	Reconnect func(context.Context) (*kube.Client, error)
	Leases    coordinationclient.LeasesGetter
	Display   Display
}

// Run returns the engine's last outcome, which is Ready, Stalled or Gone.
func (o *Operation) Run(ctx context.Context) (intent.Outcome, error) {
	r := &run{Operation: o, woken: make(chan struct{}, 1), check: func() error { return nil }}
	watcher := kube.NewWatcher(r.wake)
	defer watcher.Close()
	r.view = watcher.View(o.Client)
	o.Desired.Holder.ID, o.Desired.Holder.Name = rand.Text(), describeSelf()
	o.Display.Doing("waiting for the API server")
	if err := r.persist(ctx, r.reach); err != nil {
		return intent.Outcome{}, err
	}
	var ticket *queue.Ticket
	err := r.persist(ctx, func(ctx context.Context) (err error) {
		if err = o.Driver.CreateNamespace(ctx, r.view, o.Desired); err == nil {
			ticket, err = r.join(ctx)
		}
		return err
	})
	if err != nil {
		return intent.Outcome{}, err
	}
	if ticket != nil {
		defer r.tidy(ctx, "Could not leave the queue", ticket.Leave)
		if err := ticket.Await(ctx, r.tellQueue); err != nil {
			return intent.Outcome{}, err
		}
		o.Desired.Holder.Lease, r.check = queue.LeaseName(o.Desired.Release.Name), ticket.Check
	}
	outcome, err := r.drive(kube.WithFence(ctx, r.check))
	if err != nil && ctx.Err() != nil && o.Desired.Operation.OnFailure == intent.RollBack {
		r.tidy(ctx, "Could not roll back", func(ctx context.Context) error {
			last, failure := r.rollBack(ctx)
			if failure == nil && last.Reason == intent.ReasonRolledBack {
				outcome, err = last, nil
			}
			return failure
		})
	}
	if err != nil || (outcome.Condition == intent.Stalled && outcome.Observed) {
		r.tidy(ctx, "Could not unlock the release; windvane doctor --fix does that", func(ctx context.Context) error {
			return o.Driver.Leave(ctx, r.view, o.Desired)
		})
	}
	return outcome, err
}

// run is one call of Run.
type run struct {
	*Operation
	view  *kube.View
	woken chan struct{}
	check func() error
	// reached says that the API server has answered this command.
	reached bool
	// own is the number of the command's revision, once it has one.
	own int
}

func (r *run) wake() {
	select {
	case r.woken <- struct{}{}:
	default:
	}
}

// join returns no ticket where there can be no queue. The engine still keeps commands apart there.
func (r *run) join(ctx context.Context) (*queue.Ticket, error) {
	release, holder := r.Desired.Storage(), r.Desired.Holder
	ticket, err := queue.Join(ctx, r.Leases.Leases(release.Namespace), release.Name, queue.Member{ID: holder.ID, Name: holder.Name})
	switch {
	case apierrors.IsNotFound(err) || kube.IsNamespaceTerminating(err): // the chart may hold its namespace
		return nil, nil
	case apierrors.IsForbidden(err):
		r.Display.Warn("With no right to get, create and update Leases, commands take turns in no particular order.")
		return nil, nil
	}
	return ticket, err
}

func (r *run) tellQueue(ahead []queue.Member) {
	news := "Waiting for " + ahead[0].Name
	if len(ahead) > 1 {
		news += fmt.Sprintf(", and %d more ahead", len(ahead)-1)
	}
	r.Display.Status("queued", news+".")
}

// tidy runs also after an interruption.
func (r *run) tidy(ctx context.Context, failure string, do func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
	defer cancel()
	if err := r.persist(ctx, do); err != nil {
		r.Display.Warn(fmt.Sprintf("%s: %v", failure, err))
	}
}

// rollBack answers an interruption as it would a failure. It does not wait for readiness, since a kill may follow in seconds.
func (r *run) rollBack(ctx context.Context) (intent.Outcome, error) {
	client, err := r.Reconnect(ctx)
	if err != nil {
		return intent.Outcome{}, err
	}
	view, desired := r.view.Watcher.View(client), r.Desired
	history, err := record.Store{View: view, Release: desired.Storage()}.History(ctx)
	if err != nil {
		return intent.Outcome{}, err
	}
	inputs, err := desired.Inputs()
	if seen := (rules.Observation{Desired: desired, Inputs: inputs}); err != nil || !seen.BeganFromInputs(history.Head()) || !history.Head().Unfinished() {
		return intent.Outcome{}, err
	}
	defer func(before *kube.View) { r.view = before }(r.view)
	r.view, r.Prepare = view, nil
	desired.Cancelled, desired.Operation.Wait, desired.IgnoreHealth, desired.Drift = true, false, true, intent.IgnoreDrift
	outcome, err := r.drive(kube.WithFence(ctx, r.check))
	if err == nil && outcome.Reason == intent.ReasonCancelled {
		r.Display.Warn(outcome.Message)
	}
	return outcome, err
}

func (r *run) drive(ctx context.Context) (intent.Outcome, error) {
	r.Display.Doing("working on the release")
	for {
		if r.Prepare != nil && r.own == 0 {
			if err := r.persist(ctx, func(ctx context.Context) error { return r.PrepareFrom(ctx, r.view) }); err != nil {
				return intent.Outcome{}, err
			}
		}
		outcome := r.Driver.Step(ctx, r.view, r.Desired)
		r.view.Watcher.Sweep()
		if err := r.check(); errors.Is(err, queue.ErrLost) {
			return outcome, err
		} else if ctx.Err() != nil && outcome.Condition != intent.Ready && outcome.Condition != intent.Gone {
			return outcome, ctx.Err()
		}
		r.own = outcome.OwnRevision
		last := outcome.Condition != intent.Working
		r.Display.Step(&outcome, last)
		if last {
			return outcome, nil
		}
		if err := r.pause(ctx, outcome.Next); err != nil {
			return outcome, err
		}
	}
}

// PrepareFrom calls Prepare with the history as it is now.
func (o *Operation) PrepareFrom(ctx context.Context, view *kube.View) error {
	store := record.Store{View: view, Release: o.Desired.Storage()}
	for {
		history, err := store.History(ctx)
		if err == nil {
			err = o.Prepare(ctx, store, history)
		}
		if !errors.Is(err, record.ErrStale) {
			return err
		}
		if err := store.Refresh(ctx); err != nil {
			return err
		}
	}
}

func (r *run) pause(ctx context.Context, next time.Duration) error {
	var due <-chan time.Time
	if next > 0 {
		due = time.After(next)
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-r.woken:
	case <-due:
	}
	return nil
}
