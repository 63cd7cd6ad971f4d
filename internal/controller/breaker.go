package controller

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

const probeTimeout = 15 * time.Second

// breaker fails requests at once while another cluster gives no answer, and looks for its return in the background.
// Each of its releases would otherwise wait out time-outs and client-go's retries before it could say what is wrong.
type breaker struct {
	next    http.RoundTripper
	outage  atomic.Pointer[error]
	probing atomic.Bool
}

func (b *breaker) RoundTrip(req *http.Request) (*http.Response, error) {
	if outage := b.outage.Load(); outage != nil {
		b.probe(req.URL)
		if req.Body != nil {
			return nil, errors.Join(*outage, req.Body.Close())
		}
		return nil, *outage
	}
	resp, err := b.next.RoundTrip(req)
	if err != nil && !errors.Is(req.Context().Err(), context.Canceled) {
		b.trip(err)
		b.probe(req.URL)
	}
	return resp, err
}

func (b *breaker) trip(cause error) {
	if utilnet.IsProbableEOF(cause) || utilnet.IsConnectionReset(cause) || utilnet.IsHTTP2ConnectionLost(cause) {
		cause = errors.New("it drops connections") // client-go knows these by their text, and would retry for ten seconds
	}
	b.outage.Store(new(fmt.Errorf("the cluster does not answer: %w", cause)))
}

// probe ends the outage on any answer at all, so it needs no credentials. It does not ask for /version, which a proxy
// may serve with no cluster behind it.
func (b *breaker) probe(server *url.URL) {
	if !b.probing.CompareAndSwap(false, true) {
		return
	}
	req := &http.Request{Method: http.MethodGet, URL: &url.URL{Scheme: server.Scheme, Host: server.Host, Path: "/api"}, Header: http.Header{}}
	go func() {
		defer b.probing.Store(false)
		ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
		defer cancel()
		resp, err := b.next.RoundTrip(req.WithContext(ctx))
		if err != nil {
			b.trip(err)
			return
		}
		defer resp.Body.Close()
		b.outage.Store(nil)
	}()
}
