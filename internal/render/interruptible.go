package render

import (
	"context"
	"sync"
)

// Interruptible returns a Renderer that returns as soon as its context ends. Templates cannot be stopped, and run on
// in the background, so it is for a process that is then about to exit.
func Interruptible(renderer Renderer) Renderer { return interruptible{renderer} }

type interruptible struct{ renderer Renderer }

func (r interruptible) Render(ctx context.Context, request Request) (*Result, error) {
	// No lookup runs once Render has returned: it may use what the caller goes on to change.
	var lookingUp sync.Mutex
	if lookup := request.Lookup; lookup != nil {
		request.Lookup = func(lookupCtx context.Context, apiVersion, kind, namespace, name string) (map[string]any, error) {
			lookingUp.Lock()
			defer lookingUp.Unlock()
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			return lookup(lookupCtx, apiVersion, kind, namespace, name)
		}
	}
	var result *Result
	ended := make(chan error, 1)
	go func() {
		var err error
		result, err = r.renderer.Render(ctx, request)
		ended <- err
	}()
	select {
	case err := <-ended:
		return result, err
	case <-ctx.Done():
		lookingUp.Lock()
		defer lookingUp.Unlock()
		return nil, ctx.Err()
	}
}
