package kube

import (
	"context"
	"net/http"
)

type fenceKey struct{}

// WithFence returns a context whose writes are sent only while check returns
// nil. A Lease does not stop a process that was frozen past its deadline, so
// its holder checks the deadline itself, as late as it can.
func WithFence(ctx context.Context, check func() error) context.Context {
	return context.WithValue(ctx, fenceKey{}, check)
}

// CheckFence returns the error of the context's fence, if it has one.
func CheckFence(ctx context.Context) error {
	if check, ok := ctx.Value(fenceKey{}).(func() error); ok {
		return check()
	}
	return nil
}

type fencedTransport struct{ next http.RoundTripper }

func (t fencedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method != http.MethodGet {
		if err := CheckFence(req.Context()); err != nil {
			return nil, err
		}
	}
	return t.next.RoundTrip(req)
}
