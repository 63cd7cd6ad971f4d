package kube

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// server answers after a delay, and notes how many requests it has had at once.
type server struct {
	delay          time.Duration
	code           int
	inFlight, peak atomic.Int32
}

func (s *server) RoundTrip(*http.Request) (*http.Response, error) {
	now := s.inFlight.Add(1)
	for peak := s.peak.Load(); now > peak; peak = s.peak.Load() {
		s.peak.CompareAndSwap(peak, now)
	}
	time.Sleep(s.delay)
	s.inFlight.Add(-1)
	return &http.Response{StatusCode: s.code, Body: http.NoBody}, nil
}

// flood sends 200 requests at once, and returns how many the server had in flight at the most.
func flood(t *testing.T, limit *throttle, s *server, url string) int32 {
	t.Helper()
	var all sync.WaitGroup
	for range 200 {
		all.Go(func() {
			resp, err := limit.wrap(s).RoundTrip(httptest.NewRequestWithContext(t.Context(), http.MethodGet, url, nil))
			if err != nil || resp.Body.Close() != nil {
				t.Error("the request failed:", err)
			}
		})
	}
	all.Wait()
	return s.peak.Load()
}

func TestTheThrottleNarrowsWhileTheServerStrugglesAndWidensAfter(t *testing.T) {
	for name, struggling := range map[string]func() *server{
		"slow": func() *server { return &server{delay: 3 * time.Second, code: http.StatusOK} },
		"429":  func() *server { return &server{delay: time.Millisecond, code: http.StatusTooManyRequests} },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				limit := newThrottle()
				peaks := [3]int32{
					flood(t, limit, struggling(), "/api"),
					flood(t, limit, struggling(), "/api"),
					flood(t, limit, &server{delay: time.Millisecond, code: http.StatusOK}, "/api"),
				}
				if want := [3]int32{maxInFlight, minInFlight, maxInFlight}; peaks != want {
					t.Errorf("at most %v requests were in flight, want %v", peaks, want)
				}
				if peak := flood(t, limit, struggling(), "/api?watch=true"); peak != 200 {
					t.Errorf("only %d watches were open at once", peak)
				}
			})
		})
	}
}

func TestAFenceStopsWritesAndNotReads(t *testing.T) {
	lost := errors.New("lost")
	ctx := WithFence(context.Background(), func() error { return lost })
	for method, want := range map[string]error{http.MethodGet: nil, http.MethodPatch: lost, http.MethodPost: lost, http.MethodDelete: lost} {
		_, err := fencedTransport{&server{}}.RoundTrip(httptest.NewRequestWithContext(ctx, method, "/api", nil)) //nolint:bodyclose // it has none
		if !errors.Is(err, want) {
			t.Errorf("%s gives %v, want %v", method, err, want)
		}
	}
}
