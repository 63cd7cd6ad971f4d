package controller

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// flakyCluster takes a while to fail when it is down, as a dial does.
type flakyCluster struct{ down atomic.Bool }

func (c *flakyCluster) RoundTrip(req *http.Request) (*http.Response, error) {
	if c.down.Load() {
		time.Sleep(dialTimeout)
		return nil, syscall.ECONNRESET
	}
	return &http.Response{Body: http.NoBody}, req.Context().Err()
}

func send(ctx context.Context, through http.RoundTripper) error {
	resp, err := through.RoundTrip(httptest.NewRequestWithContext(ctx, http.MethodGet, "https://cluster.invalid/api", nil))
	if err != nil {
		return err
	}
	return resp.Body.Close()
}

func TestOnlyTheFirstRequestWaitsForAClusterThatIsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var cluster flakyCluster
		b, start := &breaker{next: &cluster}, time.Now()
		cluster.down.Store(true)
		for i := range 100 {
			if err := send(t.Context(), b); err == nil || (i > 0 && utilnet.IsProbableEOF(err)) {
				t.Fatalf("request %d gave %v, want an error that client-go does not retry", i, err)
			}
		}
		if waited := time.Since(start); waited != dialTimeout {
			t.Errorf("the requests waited %s", waited)
		}

		time.Sleep(time.Minute)
		cluster.down.Store(false)
		if send(t.Context(), b) == nil {
			t.Error("a request was let through before a probe had an answer")
		}
		synctest.Wait()
		if err := send(t.Context(), b); err != nil {
			t.Errorf("the cluster is back, and a request gave %v", err)
		}
	})
}

func TestACancelledRequestIsNoOutage(t *testing.T) {
	b := &breaker{next: &flakyCluster{}}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := send(ctx, b); !errors.Is(err, context.Canceled) || b.outage.Load() != nil {
		t.Errorf("got %v, and the outage %v", err, b.outage.Load())
	}
}
