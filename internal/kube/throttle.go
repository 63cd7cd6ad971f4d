package kube

import (
	"context"
	"net/http"
	"sync"
	"time"
)

const (
	maxInFlight = 32
	minInFlight = 2
	// slowRequest is the latency from which the API server counts as struggling.
	slowRequest = 2 * time.Second
)

// throttle bounds the requests that a process has in flight to one API server. The bound halves
// while the API server is slow or answers 429, and grows back by one with each
// prompt answer. Watches are not counted. client-go honours Retry-After.
type throttle struct {
	mu       sync.Mutex
	limit    int
	inFlight int
	shrunk   time.Time
	waiting  []chan struct{}
}

func newThrottle() *throttle { return &throttle{limit: maxInFlight} }

func (t *throttle) wrap(next http.RoundTripper) http.RoundTripper {
	return throttledTransport{t, next}
}

func (t *throttle) acquire(ctx context.Context) error {
	turn := make(chan struct{})
	t.mu.Lock()
	t.waiting = append(t.waiting, turn)
	t.admit()
	t.mu.Unlock()
	select {
	case <-turn:
		return nil
	case <-ctx.Done():
		go func() { <-turn; t.release(func() {}) }()
		return ctx.Err()
	}
}

func (t *throttle) admit() {
	for len(t.waiting) > 0 && t.inFlight < t.limit {
		t.inFlight++
		close(t.waiting[0])
		t.waiting = t.waiting[1:]
	}
}

func (t *throttle) release(adjust func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inFlight--
	adjust()
	t.admit()
}

type throttledTransport struct {
	throttle *throttle
	next     http.RoundTripper
}

func (tt throttledTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if isWatch(req) {
		return tt.next.RoundTrip(req)
	}
	t := tt.throttle
	if err := t.acquire(req.Context()); err != nil {
		return nil, err
	}
	sent := time.Now()
	resp, err := tt.next.RoundTrip(req)
	struggling := time.Since(sent) > slowRequest || (err == nil && resp.StatusCode == http.StatusTooManyRequests)
	t.release(func() {
		switch {
		case struggling && sent.After(t.shrunk): // once for all requests that were in flight together
			t.limit, t.shrunk = max(t.limit/2, minInFlight), time.Now()
		case !struggling && err == nil:
			t.limit = min(t.limit+1, maxInFlight)
		}
	})
	return resp, err
}
