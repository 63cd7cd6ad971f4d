package source

import (
	"fmt"
	"net/http"
	"strconv"
	"time"

	"oras.land/oras-go/v2/registry/remote/retry"

	"github.com/windvane-dev/windvane/internal/source/lru"
)

const (
	// longestWait is the longest Retry-After that a fetch sits out. It fails in the face of a longer one.
	longestWait = 10 * time.Second
	// longestPause bounds how long one answer can keep a host from being asked.
	longestPause = 15 * time.Minute
)

// paced repeats a request that is answered with 408, 429 or 5xx, as Helm does for registries, and honours Retry-After.
func paced(next http.RoundTripper) http.RoundTripper {
	const hosts, retries = 64, 3
	policy := &retry.GenericPolicy{
		Backoff: retry.DefaultBackoff, MaxWait: time.Second, MaxRetry: retries,
		Retryable: func(response *http.Response, err error) (bool, error) {
			if err != nil {
				return false, err // a time-out has taken long enough
			}
			return retry.DefaultPredicate(response, nil)
		},
	}
	return &retry.Transport{Base: &pacer{next, lru.New[string, time.Time](hosts)}, Policy: func() retry.Policy { return policy }}
}

// pacer sends a host nothing for as long as it has asked, whichever release the request is for.
type pacer struct {
	next        http.RoundTripper
	pausedUntil *lru.Cache[string, time.Time]
}

func (p *pacer) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := p.await(request); err != nil {
		if request.Body != nil {
			_ = request.Body.Close() // a RoundTripper must; it is in memory
		}
		return nil, err
	}
	response, err := p.next.RoundTrip(request)
	if err == nil && (response.StatusCode == http.StatusTooManyRequests || response.StatusCode == http.StatusServiceUnavailable) {
		if pause := retryAfter(response.Header); pause > 0 {
			p.pausedUntil.Add(originOf(request.URL), time.Now().Add(pause), 1)
		}
	}
	return response, err
}

func (p *pacer) await(request *http.Request) error {
	until, paused := p.pausedUntil.Get(originOf(request.URL))
	if !paused {
		return nil
	}
	if time.Until(until) > longestWait {
		return fmt.Errorf("the server is busy or limits requests, and is not asked again before %s", until.UTC().Format(time.RFC3339))
	}
	select {
	case <-time.After(time.Until(until)):
		return nil
	case <-request.Context().Done():
		return request.Context().Err()
	}
}

// retryAfter reads seconds or a date, the latter by the server's own clock. It is not positive for anything else.
func retryAfter(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, longestPause)
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return min(until.Sub(now), longestPause)
}
