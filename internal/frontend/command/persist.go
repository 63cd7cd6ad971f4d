package command

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/windvane-dev/windvane/internal/bound"
	"github.com/windvane-dev/windvane/internal/kube"
)

const (
	firstBackoff   = 100 * time.Millisecond
	longestBackoff = 2 * time.Second
)

// persist retries after an API server's transient errors until the timeout, as the engine does in a step.
func (r *run) persist(ctx context.Context, do func(context.Context) error) error {
	begun := time.Now()
	for failures := 1; ; failures++ {
		err := do(ctx)
		if !r.passes(err) || ctx.Err() != nil || time.Since(begun) >= r.Desired.Operation.Timeout {
			return err
		}
		r.Display.Status("", "Retrying after an error: "+err.Error())
		select {
		case <-ctx.Done():
			return err
		case <-time.After(bound.Doubling(firstBackoff, longestBackoff, failures)):
		}
	}
}

// reach makes the command's first request.
func (r *run) reach(ctx context.Context) error {
	_, err := r.Client.Discover(ctx, time.Second)
	r.reached = err == nil
	return err
}

// passes takes an API server that has never answered for a wrong kubeconfig, which should fail at once.
func (r *run) passes(err error) bool {
	if _, answered := errors.AsType[*apierrors.StatusError](err); answered {
		return !kube.IsRefusal(err) && !apierrors.IsUnauthorized(err)
	}
	_, unanswered := errors.AsType[net.Error](err) // also a time-out in the middle of an answer
	return (unanswered || utilnet.IsProbableEOF(err) || errors.Is(err, io.ErrUnexpectedEOF)) && r.reached
}
