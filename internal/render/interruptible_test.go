package render

import (
	"context"
	"errors"
	"testing"
)

type renderFunc func(context.Context, Request) (*Result, error)

func (f renderFunc) Render(ctx context.Context, request Request) (*Result, error) {
	return f(ctx, request)
}

func TestAnInterruptedRenderReturnsAndLooksNothingUp(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	returned, late := make(chan struct{}), make(chan error)
	deaf := renderFunc(func(_ context.Context, request Request) (*Result, error) {
		cancel()
		<-returned
		_, err := request.Lookup(t.Context(), "", "", "", "")
		late <- err
		return &Result{}, nil
	})
	_, err := Interruptible(deaf).Render(ctx, Request{Lookup: func(context.Context, string, string, string, string) (map[string]any, error) {
		return nil, nil
	}})
	close(returned)
	if lookupErr := <-late; !errors.Is(err, context.Canceled) || !errors.Is(lookupErr, context.Canceled) {
		t.Errorf("the render gave %v, and a later lookup %v", err, lookupErr)
	}
	if notes := mustRender(t, Interruptible(NewInProcess()), notesRequest(t, "fine")).Notes; notes != "fine" {
		t.Errorf("got %q", notes)
	}
}
